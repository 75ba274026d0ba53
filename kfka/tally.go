package kfka

import (
	"context"
	"sync"
)

// tally is a WaitGroup whose wait can be given up without leaving a goroutine behind.
type tally struct {
	mu    sync.Mutex
	count int
	zero  chan struct{}
}

func (t *tally) add(n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.count == 0 {
		t.zero = make(chan struct{})
	}
	t.count += n
	if t.count == 0 {
		close(t.zero)
	}
}

func (t *tally) wait(ctx context.Context) error {
	t.mu.Lock()
	count, zero := t.count, t.zero
	t.mu.Unlock()
	if count == 0 {
		return nil
	}
	select {
	case <-zero:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
