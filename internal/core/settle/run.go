package settle

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/store/contract"
)

func (s *Settler) takeWanted() lag {
	s.mu.Lock()
	defer s.mu.Unlock()
	wanted := lag{stored: s.stored, last: s.wanted}
	s.wanted = 0
	return wanted
}

func (s *Settler) takeNeeded() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	needed := s.needed
	s.needed = 0
	return needed
}

// Run stores the marks that are asked for, until ctx ends. It does not retry after a
// failure, because whoever needs the mark asks again.
func (s *Settler) Run(ctx context.Context) {
	var warner retry.Warner
	var routine <-chan time.Time // nil unless a mark waits for its delay
	var delayed lag
	for failures := 0; s.ability != nil; {
		var err error
		var began time.Time
		select {
		case <-ctx.Done():
			return
		case <-s.urgent:
			began = time.Now()
			err = s.passGap(ctx, s.takeNeeded())
		case <-s.wake:
			if routine == nil {
				delayed = s.takeWanted()
				routine = time.After(routineDelay + rand.N(routineDelay))
			}
			continue
		case <-routine:
			routine = nil
			began = time.Now()
			err = s.catchUp(ctx, delayed)
		}
		if err == nil || ctx.Err() != nil {
			failures = 0
			s.failure.Store(nil)
			continue
		}
		s.failure.Store(&err)
		warner.Warn(s.logger, "cannot store how far the log is settled", err)
		pause := max(failureBackoff.Delay(failures), min(restFactor*time.Since(began), longestRest))
		_ = retry.Sleep(ctx, pause) // the select notices that ctx has ended
		failures++
	}
}

// catchUp stores a mark, unless another process has done that since it was wanted.
func (s *Settler) catchUp(ctx context.Context, wanted lag) error {
	if wanted.last == 0 || !s.mayWrite.Load() {
		return nil
	}
	st, err := s.store.State(ctx)
	if err == nil && st.Settled.Seq <= wanted.stored {
		err = s.settle(ctx, wanted.last)
	} else if err == nil {
		s.noteStored(st.Settled.Seq)
	}
	s.takeWanted() // the requests that came meanwhile were about the same old mark
	return err
}

// passGap stores a mark above a gap, and learns whether the gap was worth a barrier.
func (s *Settler) passGap(ctx context.Context, through int64) error {
	if !s.mayWrite.Load() {
		return nil
	}
	before, err := s.store.State(ctx)
	if err != nil || before.Replica || before.Settled.Seq >= through {
		return err
	}
	if err := s.settle(ctx, through); err != nil {
		return err
	}
	after, err := s.store.State(ctx)
	if err == nil {
		s.patience.learn(holes(after.Settled) > holes(before.Settled))
	}
	return err
}

func holes(m contract.Mark) int64 { return m.Seq - m.Count }

func (s *Settler) settle(ctx context.Context, through int64) error {
	if through == 0 || !s.mayWrite.Load() {
		return nil
	}
	if err := s.ability.Settle(ctx, through); err != nil {
		return err
	}
	s.noteStored(through)
	return nil
}

func (s *Settler) noteStored(mark int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stored = mark
}

// Finish stores a mark above all that this process has appended, since no other process
// that may write need be running. After a failure, the next such process stores the mark.
func (s *Settler) Finish(ctx context.Context) {
	s.mu.Lock()
	appended, stored := s.appended, s.stored
	s.mu.Unlock()
	if s.ability == nil || appended <= stored {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, finishTime)
	defer cancel()
	_ = s.settle(ctx, appended)
}
