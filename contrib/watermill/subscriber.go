package watermill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

const (
	defaultResendInterval = time.Second
	defaultCloseTimeout   = 30 * time.Second
)

// SubscriberConfig configures a [Subscriber].
type SubscriberConfig struct {
	// ConsumerGroup names a position in each topic, which starts at the oldest
	// message. A group's subscriptions on one Manager take turns, and those of
	// other Managers stand by. The empty name is a group like any other.
	ConsumerGroup string
	// ResendInterval is the pause after a Nack; a second if zero.
	ResendInterval time.Duration
	// CloseTimeout is how long a subscription that is ending waits for the Ack of a
	// message that is being handled, before another subscriber may get it. It is at
	// most, and by default, 30 seconds.
	CloseTimeout time.Duration
}

// Subscriber is a [message.Subscriber]. It delivers a topic in order and at least
// once, each message after the Ack of the one before.
type Subscriber struct {
	m      *kfka.Manager
	config SubscriberConfig
	open   context.Context
	end    context.CancelFunc

	running sync.WaitGroup
	mu      sync.Mutex
	err     error // the failures of the subscriptions that have ended
}

// NewSubscriber returns a Subscriber. Close it before the Manager.
func NewSubscriber(m *kfka.Manager, config SubscriberConfig) *Subscriber {
	config.ResendInterval = cmp.Or(config.ResendInterval, defaultResendInterval)
	config.CloseTimeout = cmp.Or(config.CloseTimeout, defaultCloseTimeout)
	s := &Subscriber{m: m, config: config}
	s.open, s.end = context.WithCancel(context.Background())
	return s
}

// SubscribeInitialize creates the group's consumer, named watermill/GROUP/TOPIC.
func (s *Subscriber) SubscribeInitialize(topic string) error {
	c, err := s.consumer(s.open, topic)
	if err != nil {
		return err
	}
	return c.Close(s.open)
}

func (s *Subscriber) consumer(ctx context.Context, topic string) (*consumer.Consumer, error) {
	return consumer.Open(ctx, s.m, s.consumerName(topic), predicate.Topic(topic))
}

func (s *Subscriber) consumerName(topic string) string {
	return "watermill/" + url.PathEscape(s.config.ConsumerGroup) + "/" + topic
}

// Subscribe returns a channel that is closed when ctx ends, the Subscriber is
// closed, or the consumer fails. A failure is logged, and returned by Close.
func (s *Subscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	errClosed := fmt.Errorf("watermill: subscribe: %w", kfka.ErrClosed)
	if s.open.Err() != nil { // opening would leave a durable consumer behind
		return nil, errClosed
	}
	c, err := s.consumer(ctx, topic)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open.Err() != nil {
		return nil, errors.Join(errClosed, c.Close(ctx))
	}
	out := make(chan *message.Message)
	s.running.Go(func() {
		defer close(out)
		if err := s.run(ctx, c, topic, out); err != nil {
			s.m.Logger().Error("kfka: a Watermill subscription has stopped", "topic", topic, "error", err)
			s.mu.Lock()
			defer s.mu.Unlock()
			s.err = errors.Join(s.err, err)
		}
	})
	return out, nil
}

func (s *Subscriber) run(ctx context.Context, c *consumer.Consumer, topic string, out chan<- *message.Message) error {
	team, leave := joinTeam(s.m, s.consumerName(topic))
	defer leave()
	var taking sync.WaitGroup
	defer taking.Wait()
	ctx, cancel := either(ctx, s.open)
	defer cancel()
	taking.Go(func() {
		team.takeTurns(ctx, func(held context.Context, msg kfka.Message) error { return s.offer(held, ctx, out, msg) })
	})
	err := c.Run(ctx, consumer.Each(func(held context.Context, msg kfka.Message) error {
		return team.pass(held, ctx, msg)
	}), consumer.Options{
		MinBackoff: s.config.ResendInterval, MaxBackoff: s.config.ResendInterval,
		OnError: func(consumer.Failure) {}, // whoever sent the Nack knows why
	})
	return cmp.Or(err, c.Close(context.WithoutCancel(ctx)))
}

var errNacked = errors.New("the message was not acknowledged")

// offer sends a copy of msg, and waits for its Ack. held ends when the consumer
// has lost its lease, and subscribed when the subscription is to end.
func (s *Subscriber) offer(held, subscribed context.Context, out chan<- *message.Message, msg kfka.Message) error {
	ctx, cancel := either(context.WithValue(held, originalKey{}, msg), subscribed)
	defer cancel()
	offered := fromLog(msg)
	if s.m.Hooks().Handle != nil { // the context has the trace, so a forwarded message gets a new one
		delete(offered.Metadata, kfka.TraceProperty)
		delete(offered.Metadata, kfka.TraceStateProperty)
	}
	offered.SetContext(ctx)
	select {
	case out <- offered:
	case <-ctx.Done():
		return ctx.Err()
	}
	var closeTimeout <-chan time.Time
	for ending := subscribed.Done(); ; {
		select {
		case <-ending:
			ending = nil
			closeTimeout = time.After(s.config.CloseTimeout)
			continue
		case <-offered.Acked():
		case <-offered.Nacked():
		case <-held.Done():
		case <-closeTimeout:
			s.m.Logger().Warn("kfka: a Watermill message got no Ack within CloseTimeout, and will come again",
				"topic", msg.Topic, "seq", msg.Seq)
		}
		if offered.Nack() { // Nack fails only after an Ack, and makes a later Ack fail
			return errNacked
		}
		return nil
	}
}

type originalKey struct{}

// Original returns what a received message is in the log, with its Seq, type and
// time. Do not change it.
func Original(msg *message.Message) (original kfka.Message, ok bool) {
	original, ok = msg.Context().Value(originalKey{}).(kfka.Message)
	return original, ok
}

// either has the values of a, and ends with a or b.
func either(a, b context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(a)
	stop := context.AfterFunc(b, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// Close ends the subscriptions, and waits until their acknowledgements are stored.
func (s *Subscriber) Close() error {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.running.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}
