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
	mu        sync.RWMutex
	state     contract.State
	rows      []*row              // by Seq
	deleted   int                 // how many of the rows are marked as deleted
	byID      map[string]*row     // stubs too
	byKey     map[string][]*row   // by Seq, deleted ones included
	keyTopics map[string][]string // the topics on which each key has been used
	stubs     map[int64]*row
	// versions has each key's committed version, and holders the transaction that has locked each key.
	versions map[contract.Key]int64
	holders  map[contract.Key]*Tx
	schedule schedule

	staged         [][]contract.Record // by transaction
	stagedIDs      map[string][]*contract.Record
	stagedVersions map[contract.Key]int // how many staged records of each key have a version
	lastStaged     int64
	rejected       []contract.Rejection
	lastRejected   int64
	ledger         ledger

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
	s := &Store{
		state: contract.State{LogID: rand.Text()}, created: time.Now(),
		byID: map[string]*row{}, stagedIDs: map[string][]*contract.Record{},
		byKey: map[string][]*row{}, stubs: map[int64]*row{}, versions: map[contract.Key]int64{}, holders: map[contract.Key]*Tx{},
		keyTopics: map[string][]string{}, stagedVersions: map[contract.Key]int{}, schedule: newSchedule(),
	}
	s.ledger = ledger{log: s, groups: map[string]*group{}}
	return s
}

// Close does nothing. It lets a Store stand in for one that must be closed.
func (s *Store) Close() error { return nil }

// Abilities implements [contract.Store].
func (s *Store) Abilities() contract.Abilities {
	return contract.Abilities{Outbox: s, Keys: s, Remover: s, Scheduler: s, Ledger: &s.ledger}
}

// now does not follow the host's clock when somebody sets that clock.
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
	if err := cmp.Or(s.schedule.checkFree(c.Unschedule), s.checkClaims(c.Claims)); err != nil {
		return 0, err
	}
	first, err := s.add(rows)
	if err != nil {
		return 0, err
	}
	for _, claim := range c.Claims {
		s.versions[claim.Key] = claim.To
	}
	s.unstage(c)
	s.schedule.delete(c.Unschedule...)
	return first, nil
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
	s.index(rows)
	s.state.Settled, s.state.Last = mark, mark.Seq
	return first, nil
}

func copyOf(r *contract.Record) contract.Record {
	c := *r
	c.Payload = bytes.Clone(r.Payload)
	return c
}

// between returns the rows with after < Seq <= through, deleted ones included.
func between(rows []*row, after, through int64) []*row {
	above := func(seq int64) int {
		i, _ := slices.BinarySearchFunc(rows, seq+1, func(r *row, seq int64) int { return cmp.Compare(r.Seq, seq) })
		return i
	}
	return rows[above(after):above(max(after, through))]
}

// Read implements [contract.Store].
func (s *Store) Read(ctx context.Context, q contract.Query) (contract.Page, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	rows, order := s.candidates(q), slices.All[[]*row]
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
	st.NextDue = s.schedule.nextDue()
	return st
}
