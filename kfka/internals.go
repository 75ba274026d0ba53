package kfka

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/core/erase"
	"github.com/kfka-go/eventlog/internal/core/read"
	"github.com/kfka-go/eventlog/internal/core/retention"
	"github.com/kfka-go/eventlog/internal/core/write"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// internals is what this module's other packages get from hidden.In(manager). They
// cannot name its type, nor that of config, but can call the exported methods of both.
type internals struct{ m *Manager }

type hiddenInternals = hidden.Value[internals]

// Config returns the Manager's options, which prepare messages without a database.
func (in internals) Config() *config { return in.m.cfg } //nolint:revive // unexported on purpose

// Writer returns the Manager's write side.
func (in internals) Writer() *write.Writer { return in.m.writer }

// State returns the log's state, settled past every publish and transaction that has
// committed. It has the stored horizon, which may lag behind what has expired.
func (in internals) State(ctx context.Context) (contract.State, error) {
	return read.Until(ctx, in.m.serving, in.m.settled)
}

// Open returns a context that ends when the Manager begins to close.
func (in internals) Open() context.Context { return in.m.open }

// Reader returns the Manager's read side.
func (in internals) Reader() *read.Reader { return in.m.reader }

// Evictor returns what keeps the log within its policy.
func (in internals) Evictor() *retention.Evictor { return in.m.evictor }

// Eraser returns what Erase works with.
func (in internals) Eraser() erase.Eraser { return in.m.eraser() }

// EachScheduled is Scheduled from a place on, which yields each message's place too.
func (in internals) EachScheduled(ctx context.Context, filter predicate.Predicate, after contract.Place,
	yield func(ScheduledMessage, contract.Place) bool,
) error {
	return in.m.eachScheduled(ctx, filter, after, yield)
}

// ScheduledAs says, for each of the IDs that is scheduled, whether its message matches the filter.
func (in internals) ScheduledAs(ctx context.Context, ids []string, filter predicate.Predicate) (map[string]bool, error) {
	matches := map[string]bool{}
	scheduler := in.m.store.Abilities().Scheduler
	if scheduler == nil || len(ids) == 0 {
		return matches, nil
	}
	_, err := scheduler.LookupScheduled(ctx, nil, ids, func(rec contract.Record) {
		if rec.Seq == 0 && !rec.IsStub() {
			matches[rec.ID] = rec.Matches(filter)
		}
	})
	return matches, err
}

// Import is PublishAll for messages of another log, whose versions need only rise.
func (in internals) Import(ctx context.Context, msgs []Message) ([]Message, error) {
	msgs = slices.Clone(msgs)
	return msgs, in.m.publish(ctx, msgs, rules{maxPayload: in.m.cfg.maxPayload, versions: write.Rising})
}

// Relay publishes messages that the log has already held, such as dead letters, in tx unless tx
// is nil. The Manager's limit on payloads does not apply: the first publisher's may be higher.
func (in internals) Relay(ctx context.Context, tx Tx, msgs ...Message) error {
	msgs = slices.Clone(msgs)
	if tx != nil {
		return in.m.publishTx(ctx, tx, msgs, payloadCeiling)
	}
	return in.m.publish(ctx, msgs, rules{maxPayload: payloadCeiling})
}

// Logger returns what [WithLogger] has set.
func (c *config) Logger() *slog.Logger { return c.logger }

// Hooks returns what [WithHooks] has set.
func (c *config) Hooks() Hooks { return c.hooks }

// Prepare checks msg, gives it its ID and time, and copies or compresses it.
func (c *config) Prepare(msg Message) (write.Prepared, error) {
	if _, err := msg.check(c.maxPayload); err != nil {
		return write.Prepared{}, fmt.Errorf("%w: %w", ErrInvalidMessage, err)
	}
	if err := msg.refuseVersion("a producer"); err != nil {
		return write.Prepared{}, err
	}
	source := write.Given
	if msg.ID == "" && c.ownIDs {
		source = write.UsersGenerator
	} else if msg.ID == "" {
		source = write.NewUUID
	}
	rec, err := c.encode(&msg, time.Now())
	return write.Prepare(rec, source), err
}

// Message returns a copy of what was prepared.
func (c *config) Message(p write.Prepared) (Message, error) {
	rec := p.Record()
	return c.decode(&rec, true)
}

// Decode returns a record as a message that shares no memory with it.
func (c *config) Decode(r *contract.Record) (Message, error) { return c.decode(r, true) }

// Record returns a message that has been read as it would be stored.
func (c *config) Record(msg Message) (contract.Record, error) {
	seq := msg.Seq
	rec, err := c.encode(&msg, msg.Time)
	rec.Seq = seq
	return rec, err
}

// Buffering runs accept inside the Buffer hook, and sets the trace in msgs.
func (c *config) Buffering(ctx context.Context, msgs []Message, accept func() error) error {
	if c.hooks.Buffer == nil {
		return traced(ctx, c.hooks.Publish, msgs, accept)
	}
	return traced(ctx, c.hooks.Buffer, msgs, accept)
}

// Handling runs handle inside the Handle hook.
func (c *config) Handling(ctx context.Context, consumer string, msgs []Message, handle func(context.Context) error) error {
	if c.hooks.Handle == nil {
		return handle(ctx)
	}
	ctx, done := c.hooks.Handle(ctx, consumer, msgs)
	err := errHandlerLeft
	if done != nil {
		defer func() { done(err) }()
	}
	err = handle(ctx)
	return err
}
