package kfka

import (
	"context"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/internal/core/erase"
	"github.com/kfka-go/eventlog/internal/core/read"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// Erase removes every message that matches the filter and was committed before the call:
// from the log, from transactions, from the schedule, from the rejected, and from dead letters.
// It returns their number. Within a second no process delivers one of them from memory.
//
// Only a message's ID and Seq stay, so that readers can go on from it, and publishing it again
// is a duplicate. The filter must leave something out, and may not have a start position.
//
// It works in short steps. After an error it has removed what it returns; call it again.
func (m *Manager) Erase(ctx context.Context, filter predicate.Predicate) (int64, error) {
	n, err := read.Until(ctx, m.serving, func(ctx context.Context) (int64, error) { return m.eraser().Erase(ctx, filter) })
	if err != nil {
		return n, fmt.Errorf("kfka: erase: %w", err)
	}
	return n, nil
}

// eraser shows each state to the read side. An erasure reads the state again after it has
// removed messages from the log, so this process delivers none of them from then on.
func (m *Manager) eraser() erase.Eraser {
	state := func(ctx context.Context) (contract.State, error) {
		asked := time.Now()
		st, err := m.settled(ctx)
		if err == nil {
			m.reader.Observe(st, asked)
		}
		return st, err
	}
	return erase.Eraser{Store: m.store, State: state, Unpack: m.cfg.unpack}
}
