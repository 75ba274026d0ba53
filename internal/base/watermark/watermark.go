// Package watermark is a number that goroutines can wait on.
package watermark

import (
	"context"
	"sync"
	"sync/atomic"
)

// Mark is ready to use at zero.
type Mark struct {
	value   atomic.Int64
	mu      sync.Mutex
	changed chan struct{} // nil while nobody waits
}

// Load returns the current value.
func (m *Mark) Load() int64 { return m.value.Load() }

// Store sets the value and wakes the waiters.
func (m *Mark) Store(v int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.value.Store(v)
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

// Wait returns once the value is at least v, or with the cause of the context's end.
func (m *Mark) Wait(ctx context.Context, v int64) error {
	for {
		m.mu.Lock()
		if m.value.Load() >= v {
			m.mu.Unlock()
			return nil
		}
		if m.changed == nil {
			m.changed = make(chan struct{})
		}
		changed := m.changed
		m.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			if m.value.Load() >= v {
				return nil
			}
			return context.Cause(ctx)
		}
	}
}
