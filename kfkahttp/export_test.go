package kfkahttp

import (
	"context"
	"errors"
	"time"
)

// WithClientTimeout spares the tests a wait of 30 seconds.
func WithClientTimeout(d time.Duration) Option { return func(h *Handler) { h.clientTimeout = d } }

// WithMemoryWait sets how long a request waits for room in the budget.
func WithMemoryWait(d time.Duration) Option { return func(h *Handler) { h.memoryWait = d } }

// WithStallTimeout sets how long a stalled client may keep memory that others wait for.
func WithStallTimeout(d time.Duration) Option { return func(h *Handler) { h.stallTimeout = d } }

// FillBudget takes all the memory that waits for clients, as stalled clients would.
func (h *Handler) FillBudget(ctx context.Context) error {
	return errors.Join(h.budget.uploads.free.Acquire(ctx, h.budget.uploads.size), h.budget.output.free.Acquire(ctx, h.budget.output.size))
}

// AwaitIdleBudget returns once nothing of the budget is held.
func (h *Handler) AwaitIdleBudget(ctx context.Context) error {
	for _, s := range []*share{h.budget.uploads, h.budget.publishing, h.budget.output, h.budget.reading} {
		if err := s.free.Acquire(ctx, s.size); err != nil {
			return err
		}
		s.free.Release(s.size)
	}
	return nil
}

// HoldsAWholeShare reports whether uploads or output have no room left.
func (h *Handler) HoldsAWholeShare() bool {
	for _, s := range []*share{h.budget.uploads, h.budget.output} {
		if !s.free.TryAcquire(1) {
			return true
		}
		s.free.Release(1)
	}
	return false
}
