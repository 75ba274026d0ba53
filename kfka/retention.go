package kfka

import (
	"context"
	"fmt"
)

// Evict runs one retention sweep now, as the ticker does, and returns the number
// of rows that it deleted.
func (m *Manager) Evict(ctx context.Context) (int64, error) {
	n, err := until(ctx, m.serving, m.evictor.Sweep)
	if m.swept(n, err); err != nil {
		return n, fmt.Errorf("kfka: evict: %w", err)
	}
	return n, nil
}

// Clear evicts every message, those of committed transactions too. Seqs go on from where they were.
func (m *Manager) Clear(ctx context.Context) error {
	if _, err := until(ctx, m.serving, m.state); err != nil {
		return fmt.Errorf("kfka: clear: %w", err)
	}
	n, err := until(ctx, m.serving, m.evictor.Clear)
	if m.swept(n, err); err != nil {
		return fmt.Errorf("kfka: clear: %w", err)
	}
	return nil
}

func (m *Manager) swept(deleted int64, err error) {
	if m.hooks.Evict != nil {
		m.hooks.Evict(deleted, err)
	}
}

func (m *Manager) reportSweep(deleted int64, err error) {
	if m.swept(deleted, err); err != nil {
		m.logger.Warn("kfka: eviction failed, and runs again at the next tick", "error", err)
	} else if deleted > 0 {
		m.logger.Debug("kfka: evicted messages", "count", deleted)
	}
}
