package settle

import (
	"context"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/store/contract"
)

const (
	// longestWait outlasts the time for which a frozen writer can hold its numbers.
	longestWait = 10 * time.Second
	// A read that has had to count more rows than this asks for the mark to be stored.
	longCount = 256
)

// gapBackoff spaces the looks of a read that waits for a gap to close.
var gapBackoff = retry.Backoff{Min: time.Millisecond, Max: 50 * time.Millisecond}

// State returns the log's state with a settled mark that covers every commit that
// finished before the call. It does not wait for later commits.
func (s *Settler) State(ctx context.Context) (contract.State, error) {
	first, err := s.store.State(ctx)
	if err != nil || first.Settled.Seq >= first.Last {
		return first, err
	}
	if s.ability == nil {
		return first, contract.Lacks(s.store, "Settler")
	}
	st, err := s.await(ctx, first)
	// What was staged at the call may since have entered the log above the mark, so it still counts as staged.
	st.FirstStaged, st.LastStaged = first.FirstStaged, first.LastStaged
	return st, err
}

// await returns a state that is settled through st.Last.
func (s *Settler) await(ctx context.Context, st contract.State) (contract.State, error) {
	through := st.Last
	began := time.Now()
	for looks := 0; st.Settled.Seq < through; looks++ {
		mark, err := s.ability.Extend(ctx, st.Settled, through)
		if err != nil {
			return st, err
		}
		if mark.Seq == through {
			s.counted(st, through)
			st.Settled = mark
			break
		}
		if time.Since(began) > longestWait {
			return st, fmt.Errorf("%w: a number between seq %d and %d is missing, and may yet be committed: %s",
				contract.ErrUnavailable, st.Settled.Seq, through, s.obstacle(st))
		}
		s.Stalled(began, through)
		if err := gapBackoff.Wait(ctx, looks); err != nil {
			return st, err
		}
		st, err = s.store.State(ctx)
		if err != nil {
			return st, err
		}
		if !st.Replica { // the log may have been restored meanwhile
			through = min(through, st.Last)
		}
	}
	return st, nil
}

// counted asks for the mark to be stored if a read has had to count many rows above it.
func (s *Settler) counted(st contract.State, through int64) {
	if through-st.Settled.Seq <= longCount || st.Replica {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stored = st.Settled.Seq
	s.want(through)
}

// obstacle says why a gap may be staying.
func (s *Settler) obstacle(st contract.State) string {
	if st.Replica || !s.mayWrite.Load() {
		return "this process may only read, and no other has settled it; start one that may write"
	}
	if failure := s.failure.Load(); failure != nil {
		return (*failure).Error()
	}
	return "its commit has yet to end"
}
