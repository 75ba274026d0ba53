// Package kfkatest helps to test code that publishes or listens.
package kfkatest

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/internal/base/watermark"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/memory"
)

const patience = 30 * time.Second

// New returns a Manager on an empty memory store, and closes it after the test.
func New(t testing.TB, opts ...kfka.Option) *kfka.Manager {
	t.Helper()
	return NewOn(t, memory.New(), opts...)
}

// NewOn is [New] on a store of yours.
func NewOn(t testing.TB, store kfka.MessageStore, opts ...kfka.Option) *kfka.Manager {
	t.Helper()
	m, err := kfka.New(t.Context(), store, opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if err := m.Close(ctx); err != nil {
			t.Error(err)
		}
	})
	return m
}

// Collector is a listener that keeps what it gets. Call its methods from the
// test's goroutine. They fail the test if they wait for more than Patience.
type Collector struct {
	*kfka.Listener
	Patience time.Duration // 30 seconds at first

	t     testing.TB
	count watermark.Mark
	mu    sync.Mutex
	msgs  []kfka.Message
}

// Collect listens to p until the test ends.
func Collect(t testing.TB, m *kfka.Manager, p predicate.Predicate) *Collector {
	t.Helper()
	c := &Collector{t: t, Patience: patience}
	listener, err := m.AddListener(t.Context(), p, c.add)
	if err != nil {
		t.Fatal(err)
	}
	c.Listener = listener
	return c
}

func (c *Collector) add(_ context.Context, msg kfka.Message) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.msgs = append(c.msgs, msg)
	c.count.Store(int64(len(c.msgs)))
	return nil
}

// Wait returns the first n messages, once there are that many.
func (c *Collector) Wait(n int) []kfka.Message {
	c.t.Helper()
	return c.after(func(ctx context.Context) error { return c.count.Wait(ctx, int64(n)) })[:n]
}

// All returns every match that was committed before the call, so it can also
// show that nothing was published.
func (c *Collector) All() []kfka.Message {
	c.t.Helper()
	return c.after(c.WaitCaughtUp)
}

// after returns the messages once wait has succeeded. It fails the test if Patience runs out or the listener ends first.
func (c *Collector) after(wait func(context.Context) error) []kfka.Message {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), c.Patience)
	defer cancel()
	go func() {
		select {
		case <-c.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	err := wait(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		c.t.Fatalf("kfkatest: gave up with %d messages: %v (the listener's error: %v)", len(c.msgs), err, c.Err())
	}
	return slices.Clone(c.msgs)
}
