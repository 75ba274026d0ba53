package kfka

import (
	"context"
	"maps"
	"strings"
)

// These properties hold a message's W3C trace context. A retry under the same ID
// may differ in them.
const (
	TraceProperty      = "traceparent"
	TraceStateProperty = "tracestate"
)

// Hooks watch a Manager, and the consumers and producers on it; package kfkaotel
// makes them for OpenTelemetry. Any hook may be nil, or return a nil function.
// They are called concurrently, must be quick, and must neither change nor keep
// the messages.
type Hooks struct {
	// Start is called at the end of New, and stop during Close.
	Start func(m *Manager) (stop func())
	// Publish is called as a publish begins, and done as it returns. A trace that is not
	// empty becomes the [TraceProperty] of each message that lacks the property and
	// has room for it. A second line in the trace likewise becomes the [TraceStateProperty].
	Publish func(ctx context.Context, msgs []Message) (trace string, done func(error))
	// Buffer is Publish for a producer's Send, which only accepts a message. If it
	// is nil, Publish is called.
	Buffer func(ctx context.Context, msgs []Message) (trace string, done func(error))
	// Commit is told how many messages a commit has added to the log.
	Commit func(messages int)
	// Handle is called before a handler, which gets the context that it returns.
	// For a listener, consumer is empty.
	Handle func(ctx context.Context, consumer string, msgs []Message) (_ context.Context, done func(error))
	// Evict is called after each sweep.
	Evict func(deleted int64, err error)
	// DeadLetter is called when a consumer has given a message up.
	DeadLetter func(consumer string)
	// Deliver is told how many accepted messages a producer has got into the log.
	Deliver func(messages int64)
	// Drop is told how many accepted messages a producer has given up.
	Drop func(messages int64)
}

// WithHooks sets the hooks. By default there are none.
func WithHooks(hooks Hooks) Option {
	return func(c *config) error {
		c.hooks = hooks
		return nil
	}
}

// Hooks returns what [WithHooks] has set.
func (m *Manager) Hooks() Hooks { return m.cfg.hooks }

// publishHook is the type of [Hooks.Publish] and [Hooks.Buffer].
type publishHook = func(context.Context, []Message) (trace string, done func(error))

// traced runs publish inside a hook. It sets the trace in msgs, but not in the maps that they came with.
func traced(ctx context.Context, hook publishHook, msgs []Message, publish func() error) (err error) {
	if hook == nil || len(msgs) == 0 {
		return publish()
	}
	trace, done := hook(ctx, msgs)
	if done != nil {
		defer func() { done(err) }()
	}
	parent, state, _ := strings.Cut(trace, "\n")
	for i := range msgs {
		if msgs[i].addProperty(TraceProperty, parent) { // a state means nothing beside another parent
			msgs[i].addProperty(TraceStateProperty, state)
		}
	}
	return publish()
}

// addProperty sets a property in a copy of the map. It reports false if the value is
// empty, or the message has the property already or has no room for it.
func (msg *Message) addProperty(name, value string) bool {
	if value == "" || msg.Properties[name] != "" {
		return false
	}
	extended := *msg
	extended.Properties = map[string]string{}
	maps.Copy(extended.Properties, msg.Properties)
	extended.Properties[name] = value
	if _, err := extended.check(payloadCeiling); err != nil {
		return false
	}
	*msg = extended
	return true
}

// observed puts a listener's handler inside the Handle hook.
func (c *config) observed(handler Handler) Handler {
	if c.hooks.Handle == nil {
		return handler
	}
	return func(ctx context.Context, msg Message) error {
		return c.Handling(ctx, "", []Message{msg}, func(ctx context.Context) error { return handler(ctx, msg) })
	}
}

// Backlog returns the number of this Manager's listeners and subscriptions, and
// how many Seqs lie between the slowest one and its last match. It reads no database.
func (m *Manager) Backlog() (subscriptions int, lag int64) { return m.reader.Backlog() }
