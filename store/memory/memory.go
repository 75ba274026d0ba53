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

	"github.com/kfka-go/eventlog/store/contract"
)

// scanRows bounds how long one read holds the lock.
const scanRows = 20_000

// Store is a kfka.MessageStore. Several Managers may share one.
type Store struct {
	mu      sync.RWMutex
	state   contract.State
	rows    []*row // by Seq
	deleted int    // how many of the rows are marked as deleted
	byID    map[string]*row

	staged     [][]contract.Record // by transaction
	stagedIDs  map[string][]*contract.Record
	lastStaged int64
	rejected   []contract.Rejection
	groups     map[string]*group

	created time.Time
}

type row struct {
	contract.Record
	appended time.Time
	deleted  bool
}

var _ contract.Store = (*Store)(nil)

// New returns an empty log.
func New() *Store {
	return &Store{
		state: contract.State{LogID: rand.Text()}, created: time.Now(),
		byID: map[string]*row{}, stagedIDs: map[string][]*contract.Record{}, groups: map[string]*group{},
	}
}

// Close does nothing. It lets a Store stand in for one that must be closed.
func (s *Store) Close() error { return nil }

// Abilities implements [contract.Store].
func (s *Store) Abilities() contract.Abilities { return contract.Abilities{Outbox: s, Ledger: s} }

// now does not follow the host's clock when that is set.
func (s *Store) now() time.Time {
	return s.created.UTC().Add(time.Since(s.created)).Truncate(time.Microsecond)
}

// Commit implements [contract.Store].
func (s *Store) Commit(ctx context.Context, c contract.Commit) (int64, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	rows := newRows(c.Records)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.stagedFirst(c.Unstage) {
		return 0, contract.ErrUnstaged
	}
	first, err := s.add(rows)
	if err == nil {
		s.unstage(c)
	}
	return first, err
}

func newRows(recs []contract.Record) []*row {
	rows := make([]*row, len(recs))
	for i := range recs {
		rows[i] = &row{Record: copyOf(&recs[i])}
	}
	return rows
}

func (s *Store) add(rows []*row) (int64, error) {
	mark := s.state.Settled
	mark.Appended = s.now()
	for i, r := range rows {
		if s.byID[r.ID] != nil {
			for _, added := range rows[:i] {
				delete(s.byID, added.ID)
			}
			return 0, fmt.Errorf("%w: %q", contract.ErrDuplicateID, r.ID)
		}
		mark.Seq++
		mark.Count++
		mark.Bytes += int64(r.Size())
		r.Seq, r.appended = mark.Seq, mark.Appended
		s.byID[r.ID] = r
	}
	first := s.state.Last + 1
	s.rows = append(s.rows, rows...)
	s.state.Settled, s.state.Last = mark, mark.Seq
	return first, nil
}

func copyOf(r *contract.Record) contract.Record {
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

// Read implements [contract.Store].
func (s *Store) Read(ctx context.Context, q contract.Query) (contract.Page, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	rows, order := s.between(q.After, q.Through), slices.All[[]*row]
	if q.Backward {
		order = slices.Backward[[]*row]
	}
	page := contract.Page{Rest: q.Past(q.Last()), State: s.current()}
	seen, size := 0, 0
	for _, r := range order(rows) {
		if !r.deleted && r.Matches(q.Filter) {
			page.Records = append(page.Records, copyOf(&r.Record))
			size += r.Size()
		}
		seen++
		if seen == scanRows || len(page.Records) == q.MaxRecords || size >= q.MaxBytes {
			page.Rest = q.Past(r.Seq)
			break
		}
	}
	return page, ctx.Err()
}

// Lookup implements [contract.Store].
func (s *Store) Lookup(ctx context.Context, ids []string, found func(contract.Record)) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, id := range ids {
		if r := s.byID[id]; r != nil {
			found(copyOf(&r.Record))
		}
	}
	return ctx.Err()
}

// SeqBefore implements [contract.Store].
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

// State implements [contract.Store].
func (s *Store) State(ctx context.Context) (contract.State, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.current(), ctx.Err()
}

func (s *Store) current() contract.State {
	st := s.state
	st.Now = s.now()
	if len(s.staged) > 0 {
		st.FirstStaged, st.LastStaged = s.staged[0][0].Seq, s.lastStaged
	}
	return st
}
