package kfka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/internal/base/names"
	"github.com/kfka-go/eventlog/internal/core/read"
	"github.com/kfka-go/eventlog/internal/core/topics"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

const (
	defaultTopicsPage = 100
	maxTopicsPage     = 10_000
)

// TopicQuery asks for a page of topics. The zero value asks for the first 100.
type TopicQuery struct {
	// Filter is the messages that count. If it tests more than topics, all its matches are read.
	Filter predicate.Predicate
	// Contains is a part of the name, in any letter case.
	Contains string
	// After is the last name of the page before.
	After string
	Limit int // up to 10,000
	// Exact counts every message, however long that takes.
	Exact bool
}

// TopicInfo describes the messages of one topic that have not expired.
type TopicInfo struct {
	Name string
	// Count and Bytes are as in [Stats]. Estimated says that they come from a sample.
	Count, Bytes int64
	Estimated    bool
	// LastSeq and LastTime are those of its last message.
	LastSeq  int64
	LastTime time.Time
	// MaxAge is how long the log keeps its messages, or 0 for no limit of age.
	MaxAge    time.Duration
	Compacted bool
}

// Topics returns the topics that have a message, in the order of their names' bytes.
// A page that is shorter than the limit is the last.
func (m *Manager) Topics(ctx context.Context, q TopicQuery) ([]TopicInfo, error) {
	q.Limit = cmp.Or(q.Limit, defaultTopicsPage)
	if err := q.check(); err != nil {
		return nil, fmt.Errorf("kfka: list topics: %w", err)
	}
	for {
		infos, err := read.Until(ctx, m.serving, func(ctx context.Context) ([]TopicInfo, error) { return m.topics(ctx, q) })
		if errors.Is(err, ErrHistoryLost) {
			continue // some of what it counted expired meanwhile
		}
		if err != nil {
			return nil, fmt.Errorf("kfka: list topics: %w", err)
		}
		return infos, nil
	}
}

func (q TopicQuery) check() error {
	switch {
	case q.Filter.Start().Kind != predicate.Live:
		return fmt.Errorf("%w: a start position has no meaning here", predicate.ErrInvalid)
	case q.Limit < 1 || q.Limit > maxTopicsPage:
		return fmt.Errorf("limit is %d, outside 1 to %d", q.Limit, maxTopicsPage)
	case q.After == "":
		return nil
	}
	if err := names.Require("topic to go on after", q.After); err != nil {
		return fmt.Errorf("%w: %w", predicate.ErrInvalid, err)
	}
	return nil
}

func (m *Manager) topics(ctx context.Context, q TopicQuery) ([]TopicInfo, error) {
	scan, err := m.reader.Start(ctx, q.Filter.FromStart())
	if err != nil {
		return nil, err
	}
	found, err := topics.List(ctx, m.store, scan, topics.Query(q))
	if err != nil {
		return nil, err
	}
	policy, err := m.evictor.Policy(ctx)
	if err != nil {
		return nil, err
	}
	times, err := m.timesOfLast(ctx, found)
	infos := make([]TopicInfo, len(found))
	for i, t := range found {
		infos[i] = TopicInfo{
			Name: t.Name, Count: t.Count, Bytes: t.Bytes, Estimated: t.Estimated, LastSeq: t.LastSeq, LastTime: times[t.LastSeq],
			MaxAge: policy.MaxAgeOf(t.Name), Compacted: slices.Contains(policy.Compact, t.Name),
		}
	}
	return infos, err
}

// timesOfLast returns the Time of each topic's last message, by Seq. It leaves out a message
// that has gone since it was counted.
func (m *Manager) timesOfLast(ctx context.Context, found []topics.Topic) (map[int64]time.Time, error) {
	q := contract.Query{MaxRecords: len(found), MaxBytes: read.PageBytes, NoPayload: true}
	for _, t := range found {
		q.Seqs = append(q.Seqs, t.LastSeq)
		q.Through = max(q.Through, t.LastSeq)
	}
	slices.Sort(q.Seqs)
	times := map[int64]time.Time{}
	for !q.Done() {
		page, err := m.store.Read(ctx, q)
		if err != nil {
			return nil, err
		}
		for i := range page.Records {
			times[page.Records[i].Seq] = page.Records[i].Time
		}
		q = page.Rest
	}
	return times, nil
}
