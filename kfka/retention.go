package kfka

import (
	"context"
	"fmt"

	"github.com/kfka-go/eventlog/evict"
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

// Clear evicts every message. Seqs go on from where they were.
func (m *Manager) Clear(ctx context.Context) error {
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

// state returns the log's state with retention applied, so that no read shows a
// message that has expired since the last sweep, and with committed transactions
// sequenced, so that a read sees them.
func (m *Manager) state(ctx context.Context) (evict.State, error) {
	st, err := m.evictor.Expire(ctx)
	if err == nil && st.Staged && m.sequencer.catchUp(ctx) {
		st, err = m.evictor.Expire(ctx)
	}
	if err != nil && ctx.Err() == nil && st.LogID != "" {
		// A database that takes no writes can still be read.
		m.logger.Warn("kfka: could not apply retention before a read", "error", err)
		return st, nil
	}
	return st, err
}
