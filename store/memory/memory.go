// Package memory keeps a log in memory, for tests and for a queue inside one
// process. It keeps every promise of the SQL stores but durability.
package memory

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/kfka"
)

// scanRows bounds how long one read holds the lock.
const scanRows = 20_000

// Store is a kfka.MessageStore. Several Managers may share one.
type Store struct {
	mu      sync.RWMutex
	state   evict.State
	rows    []*row // by Seq
	deleted int    // how many of rows are
	byID    map[string]*row

	staged     []kfka.Record
	lastStaged int64
	rejected   []kfka.Rejection
	groups     map[string]*group
}

type row struct {
	kfka.Record
	appended time.Time
	deleted  bool
}

var _ kfka.MessageStore = (*Store)(nil)

// New returns an empty log.
func New() *Store {
	return &Store{state: evict.State{LogID: rand.Text()}, byID: map[string]*row{}, groups: map[string]*group{}}
}

// Close does nothing. It lets a Store stand in for one that must be closed.
func (s *Store) Close() error { return nil }

func now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

// Append implements [kfka.MessageStore].
func (s *Store) Append(ctx context.Context, recs []kfka.Record) (int64, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	rows := newRows(recs)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.add(rows)
}

func newRows(recs []kfka.Record) []*row {
	rows := make([]*row, len(recs))
	for i := range recs {
		rows[i] = &row{Record: copyOf(&recs[i])}
	}
	return rows
}

func (s *Store) add(rows []*row) (int64, error) {
	tip := s.state.Tip
	if t := now(); t.After(tip.Appended) {
		tip.Appended = t
	}
	for i, r := range rows {
		if s.byID[r.ID] != nil {
			for _, added := range rows[:i] {
				delete(s.byID, added.ID)
			}
			return 0, fmt.Errorf("%w: %q", kfka.ErrDuplicateID, r.ID)
		}
		tip.Head, tip.Total = tip.Head+1, tip.Total+int64(r.Size())
		r.Seq, r.appended, s.byID[r.ID] = tip.Head, tip.Appended, r
	}
	first := s.state.Head + 1
	s.rows, s.state.Tip = append(s.rows, rows...), tip
	return first, nil
}

func copyOf(r *kfka.Record) kfka.Record {
	c := *r
	c.Payload = bytes.Clone(r.Payload)
	return c
}

// between returns the rows with after < Seq <= through, deleted ones included.
func (s *Store) between(after, through int64) []*row {
	above := func(seq int64) int {
		i, _ := slices.BinarySearchFunc(s.rows, seq+1, func(r *row, seq int64) int { return cmp.Compare(r.Seq, seq) })
		return i
	}
	return s.rows[above(after):above(max(after, through))]
}

// Read implements [kfka.MessageStore].
func (s *Store) Read(ctx context.Context, q kfka.Query) (kfka.Page, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	rows, order := s.between(q.After, q.Through), slices.All[[]*row]
	if q.Backward {
		order = slices.Backward[[]*row]
	}
	page := kfka.Page{Rest: q.Past(q.Last()), State: s.current()}
	seen, size := 0, 0
	for _, r := range order(rows) {
		if !r.deleted && r.Matches(q.Filter) {
			page.Records, size = append(page.Records, copyOf(&r.Record)), size+r.Size()
		}
		if seen++; seen == scanRows || len(page.Records) == q.MaxRecords || size >= q.MaxBytes {
			page.Rest = q.Past(r.Seq)
			break
		}
	}
	return page, ctx.Err()
}

// Lookup implements [kfka.MessageStore].
func (s *Store) Lookup(ctx context.Context, ids []string, found func(kfka.Record)) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, id := range ids {
		if r := s.byID[id]; r != nil {
			found(copyOf(&r.Record))
		}
	}
	return ctx.Err()
}

// SeqBefore implements [kfka.MessageStore].
func (s *Store) SeqBefore(ctx context.Context, t time.Time) (int64, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	t = t.Truncate(time.Microsecond)
	earlier := sort.Search(len(s.rows), func(i int) bool { return !s.rows[i].appended.Before(t) })
	if earlier == 0 {
		return 0, ctx.Err()
	}
	return s.rows[earlier-1].Seq, ctx.Err()
}

// State implements [evict.Store].
func (s *Store) State(ctx context.Context) (evict.State, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.current(), ctx.Err()
}

func (s *Store) current() evict.State {
	st := s.state
	st.Now, st.Staged = now(), len(s.staged) > 0
	if st.Staged {
		st.FirstStaged, st.LastStaged = s.staged[0].Seq, s.lastStaged
	}
	return st
}

// Entries implements [evict.Store].
func (s *Store) Entries(ctx context.Context, topic string, after, through int64, limit int) (entries []evict.Entry, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, r := range s.between(after, through) {
		if len(entries) == limit {
			break
		}
		if !r.deleted && (topic == "" || topic == r.Topic) {
			entries = append(entries, evict.Entry{Seq: r.Seq, Topic: r.Topic, Size: int64(r.Size()), Appended: r.appended})
		}
	}
	return entries, ctx.Err()
}

// SaveHorizon implements [evict.Store].
func (s *Store) SaveHorizon(_ context.Context, st evict.State) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if st.Horizon.Version != s.state.Horizon.Version+1 {
		return false, nil
	}
	s.state.Horizon = st.Horizon
	return true, nil
}

// Delete implements [evict.Store].
func (s *Store) Delete(_ context.Context, seqs []int64) (n int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, seq := range seqs {
		for _, r := range s.between(seq-1, seq) {
			if !r.deleted {
				delete(s.byID, r.ID)
				r.Record, r.deleted = kfka.Record{Seq: seq}, true
				n++
			}
		}
	}
	// Closing the gaps only when half are gaps keeps a deletion's cost constant on average.
	if s.deleted += int(n); s.deleted > len(s.rows)/2 {
		s.rows, s.deleted = slices.Clone(slices.DeleteFunc(s.rows, func(r *row) bool { return r.deleted })), 0
	}
	return n, nil
}
