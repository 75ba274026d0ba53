package kfka

import (
	"context"
	"fmt"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/core/read"
)

// Retention returns the log's policy. A log that has none keeps everything, as the zero policy does.
func (m *Manager) Retention(ctx context.Context) (evict.Policy, error) {
	policy, err := read.Until(ctx, m.serving, m.evictor.Policy)
	if err != nil {
		return policy, fmt.Errorf("kfka: read the retention policy: %w", err)
	}
	return policy, nil
}

// SetRetention replaces the log's policy. Every Manager's reads follow it at once, and
// their sweeps from the next one on.
func (m *Manager) SetRetention(ctx context.Context, policy evict.Policy) error {
	if err := m.while(ctx, func(ctx context.Context) error { return m.evictor.SetPolicy(ctx, policy) }); err != nil {
		return fmt.Errorf("kfka: set the retention policy: %w", err)
	}
	return nil
}

// Evict runs one retention sweep now, as the ticker does, and returns the number
// of messages that it deleted, by compaction too.
func (m *Manager) Evict(ctx context.Context) (int64, error) {
	n, err := read.Until(ctx, m.serving, m.evictor.Sweep)
	m.swept(n, err)
	if err != nil {
		return n, fmt.Errorf("kfka: evict: %w", err)
	}
	return n, nil
}

// Clear evicts every message, also those of transactions that have just committed.
// Seqs and keys' versions go on from where they were, and scheduled messages stay.
func (m *Manager) Clear(ctx context.Context) error {
	n, err := read.Until(ctx, m.serving, func(ctx context.Context) (int64, error) {
		if _, err := m.writer.AfterStaged(ctx, m.store.State); err != nil {
			return 0, err
		}
		return m.evictor.Clear(ctx)
	})
	m.swept(n, err)
	if err != nil {
		return fmt.Errorf("kfka: clear: %w", err)
	}
	return nil
}

func (m *Manager) swept(deleted int64, err error) {
	if m.cfg.hooks.Evict != nil {
		m.cfg.hooks.Evict(deleted, err)
	}
}

func (m *Manager) reportSweep(deleted int64, err error) {
	m.swept(deleted, err)
	if err != nil {
		m.cfg.logger.Warn("kfka: eviction failed, and runs again at the next tick", "error", err)
	} else if deleted > 0 {
		m.cfg.logger.Debug("kfka: evicted messages", "count", deleted)
	}
}
