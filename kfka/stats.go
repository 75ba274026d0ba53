package kfka

import (
	"context"
	"errors"
	"fmt"

	"github.com/kfka-go/eventlog/predicate"
)

// Stats describes the messages that have not expired.
type Stats struct {
	Count int64 `json:"count"`
	// Bytes totals their IDs, topics, keys, types, properties and payloads, as stored.
	Bytes int64 `json:"bytes"`
	// FirstSeq is the oldest message's Seq, or 0 if there is none.
	FirstSeq int64 `json:"first_seq"`
	// LastSeq is the Seq of the last message, even if the message has expired.
	LastSeq int64 `json:"last_seq"`
}

// Stats returns exact figures. Its cost does not grow with the log.
func (m *Manager) Stats(ctx context.Context) (Stats, error) {
	for {
		stats, err := m.stats(ctx)
		if errors.Is(err, ErrHistoryLost) {
			continue // all that it counted expired meanwhile
		}
		if err != nil {
			return Stats{}, fmt.Errorf("kfka: stats: %w", err)
		}
		return stats, nil
	}
}

func (m *Manager) stats(ctx context.Context) (Stats, error) {
	scan, err := m.reader.Start(ctx, predicate.All().FromStart())
	if err != nil {
		return Stats{}, err
	}
	st, first, err := scan.Totals(ctx)
	return Stats{Count: st.Count(), Bytes: st.Bytes(), FirstSeq: first, LastSeq: st.Settled.Seq}, err
}
