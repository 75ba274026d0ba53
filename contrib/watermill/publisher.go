// Package watermill is a Watermill Publisher and Subscriber on a kfka log.
//
// A message's metadata are its properties. Its UUID is the property
// [UUIDProperty], since Watermill lets UUIDs repeat and a log's IDs cannot.
package watermill

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/kfka-go/eventlog/kfka"
)

// Publisher is a [message.Publisher].
type Publisher struct {
	m       *kfka.Manager
	publish func(context.Context, []kfka.Message) error
	closed  atomic.Bool
}

// NewPublisher returns a Publisher whose every call is one durable commit.
func NewPublisher(m *kfka.Manager) *Publisher {
	return &Publisher{m: m, publish: func(ctx context.Context, msgs []kfka.Message) error {
		_, err := m.PublishAll(ctx, msgs)
		return err
	}}
}

// NewTxPublisher returns a Publisher whose messages exist if, and only if, tx commits.
func NewTxPublisher(m *kfka.Manager, tx kfka.Tx) *Publisher {
	return &Publisher{m: m, publish: func(ctx context.Context, msgs []kfka.Message) error {
		return m.PublishTx(ctx, tx, msgs...)
	}}
}

// Publish publishes all of the messages or none. The first message's context lends its
// values, but cannot cancel the call: the context of a received message ends with its Ack.
func (p *Publisher) Publish(topic string, messages ...*message.Message) error {
	if p.closed.Load() {
		return fmt.Errorf("watermill: publish: %w", kfka.ErrClosed)
	}
	if len(messages) == 0 {
		return nil
	}
	msgs := make([]kfka.Message, len(messages))
	for i, msg := range messages {
		converted, err := toLog(p.m, topic, msg)
		if err != nil {
			return fmt.Errorf("watermill: publish: %w", err)
		}
		msgs[i] = converted
	}
	return p.publish(context.WithoutCancel(messages[0].Context()), msgs)
}

// Close refuses further calls. The Manager stays open.
func (p *Publisher) Close() error {
	p.closed.Store(true)
	return nil
}
