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
	// Bytes totals their IDs, topics, types, properties and payloads, as stored.
	Bytes int64 `json:"bytes"`
	// FirstSeq is the oldest one's Seq, or 0 if there is none.
	FirstSeq int64 `json:"first_seq"`
	// LastSeq is the last Seq given out, even if that message has expired.
	LastSeq int64 `json:"last_seq"`
}

// Stats returns exact figures. Its cost does not grow with the log.
func (m *Manager) Stats(ctx context.Context) (Stats, error) {
	for {
		stats, err := m.stats(ctx)
		if errors.Is(err, ErrHistoryLost) && !errors.Is(err, errRowsMissing) {
			continue // all that it counted expired meanwhile
		}
		if err != nil {
			return Stats{}, fmt.Errorf("kfka: stats: %w", err)
		}
		return stats, nil
	}
}

func (m *Manager) stats(ctx context.Context) (Stats, error) {
	s, err := m.startScan(ctx, predicate.All().FromStart())
	if err != nil {
		return Stats{}, err
	}
	stats := Stats{Count: s.opened.Count(), Bytes: s.opened.Bytes(), LastSeq: s.opened.Head}
	s.noPayload, s.limit = true, 1
	for stats.Count > 0 && stats.FirstSeq == 0 && s.seq < stats.LastSeq {
		s.forgiven = stats.LastSeq
		recs, err := s.next(ctx, stats.LastSeq)
		if err != nil {
			return Stats{}, err
		}
		if len(recs) > 0 {
			stats.FirstSeq = recs[0].Seq
		}
	}
	return stats, nil
}
