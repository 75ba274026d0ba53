// Package testflight is the memory store with commits that a test holds in flight.
// It puts the order of events, which a server leaves to chance, in the test's hands.
package testflight

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/store/memory"
)

// barrierPatience is how long Settle waits for the commits in flight.
const barrierPatience = 100 * time.Millisecond

// Store keeps every record that has drawn a number, and shows only the committed records.
type Store struct {
	*memory.Store

	mu        sync.Mutex
	inFlight  map[int64]bool
	committed map[int64]bool
	last      int64
	mark      contract.Mark
	barriers  int
}

// New returns an empty log.
func New() *Store {
	return &Store{Store: memory.New(), inFlight: map[int64]bool{}, committed: map[int64]bool{}}
}

// Begin draws a number for one record on the topic "t".
func (s *Store) Begin() (seq int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	st, _ := s.Store.State(context.Background()) // neither call can fail
	seq, _ = s.Commit(context.Background(), contract.Commit{Records: []contract.Record{{ID: fmt.Sprint(st.Last), Topic: "t"}}})
	s.inFlight[seq] = true
	return seq
}

// End commits what Begin has drawn, or rolls it back.
func (s *Store) End(seq int64, commits bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.inFlight, seq)
	if commits {
		s.committed[seq] = true
		s.last = max(s.last, seq)
	}
}

// Barriers returns how many barriers have been begun.
func (s *Store) Barriers() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.barriers
}

// Abilities implements [contract.Store].
func (s *Store) Abilities() contract.Abilities { return contract.Abilities{Settler: s} }

// State implements [contract.Store].
func (s *Store) State(ctx context.Context) (contract.State, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	st, err := s.Store.State(ctx)
	st.Settled, st.Last = s.mark, s.last
	return st, err
}

// Read implements [contract.Store].
func (s *Store) Read(ctx context.Context, q contract.Query) (contract.Page, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	page, err := s.Store.Read(ctx, q)
	page.Records = slices.DeleteFunc(page.Records, func(r contract.Record) bool { return !s.committed[r.Seq] })
	return page, err
}

// Extend implements [contract.Settler].
func (s *Store) Extend(_ context.Context, from contract.Mark, through int64) (contract.Mark, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if mark := s.countOn(from, through); mark.Count-from.Count == through-from.Seq {
		return mark, nil
	}
	return from, nil
}

func (s *Store) countOn(mark contract.Mark, through int64) contract.Mark {
	for mark.Seq < through {
		mark.Seq++
		if s.committed[mark.Seq] {
			mark.Count++
		}
	}
	return mark
}

// Settle implements [contract.Settler].
func (s *Store) Settle(ctx context.Context, through int64) error {
	st, err := s.State(ctx)
	if err != nil {
		return err
	}
	if mark, _ := s.Extend(ctx, st.Settled, through); mark.Seq < through {
		if err := s.barrier(through); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mark = s.countOn(s.mark, through)
	return nil
}

func (s *Store) barrier(through int64) error {
	s.mu.Lock()
	s.barriers++
	s.mu.Unlock()
	start := time.Now()
	for s.lowestInFlight() <= through {
		if time.Since(start) > barrierPatience {
			return contract.ErrUnavailable
		}
		time.Sleep(time.Millisecond)
	}
	return nil
}

func (s *Store) lowestInFlight() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Min(append(slices.Collect(maps.Keys(s.inFlight)), math.MaxInt64))
}
