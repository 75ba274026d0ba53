package read_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kfka-go/eventlog/internal/core/read"
	"github.com/kfka-go/eventlog/internal/core/settle"
	"github.com/kfka-go/eventlog/internal/test/testflight"
	"github.com/kfka-go/eventlog/internal/test/testgen"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

func start(t *testing.T, store contract.Store, readOnly bool) *read.Reader {
	logger := slog.New(slog.DiscardHandler)
	settler := settle.New(store, readOnly, logger)
	ctx, stop := context.WithCancel(t.Context())
	r := read.New(read.Config{
		Store: store, Settler: settler, Logger: logger,
		View: settler.State, Complete: settler.State,
		Open: ctx, Serving: ctx,
	})
	var running sync.WaitGroup
	running.Go(r.Run)
	running.Go(func() { settler.Run(ctx) })
	t.Cleanup(func() {
		stop()
		running.Wait()
	})
	return r
}

// follower keeps the Seqs that a subscription has been given.
type follower struct {
	t    *testing.T
	sub  *read.Subscription
	seqs []int64
}

func follow(t *testing.T, r *read.Reader) *follower {
	scan, err := r.Start(t.Context(), predicate.Topic("t").FromStart())
	Check(t, err)
	sub, err := scan.Follow()
	Check(t, err)
	return &follower{t: t, sub: sub}
}

func (f *follower) drain() string {
	for {
		batch, err := f.sub.Poll(f.t.Context())
		Check(f.t, err)
		if len(batch.Records) == 0 {
			return fmt.Sprint(f.seqs)
		}
		for _, r := range batch.Records {
			f.seqs = append(f.seqs, r.Seq)
		}
	}
}

func TestSubscriptionWaitsForANumberInFlightHoweverLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := testflight.New()
		f := follow(t, start(t, store, false))
		store.End(store.Begin(), true)
		frozen := store.Begin()
		store.End(store.Begin(), true)
		time.Sleep(5 * time.Minute)
		Equal(t, "delivered", f.drain(), "[1]")
		store.End(frozen, true)
		time.Sleep(time.Second)
		Equal(t, "delivered", f.drain(), "[1 2 3]")
	})
}

// Commits end in any order, some fail, and readers come at any time.
func TestEveryReaderGetsExactlyWhatIsCommitted(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			g, store := testgen.New(seed), testflight.New()
			readers := []*read.Reader{start(t, store, false), start(t, store, true)}
			followers := []*follower{follow(t, readers[0]), follow(t, readers[1])}
			var committed []int64
			for range 300 {
				seq, commits := store.Begin(), g.IntN(10) > 0
				if commits {
					committed = append(committed, seq)
				}
				time.AfterFunc(time.Duration(g.IntN(1<<g.IntN(8)))*time.Millisecond, func() { store.End(seq, commits) })
				time.Sleep(time.Duration(g.IntN(10)) * time.Millisecond)
				followers[g.IntN(len(followers))].drain()
				if g.IntN(30) == 0 {
					followers = append(followers, follow(t, readers[g.IntN(2)]))
				}
			}
			time.Sleep(time.Minute)
			for i, f := range followers {
				Equal(t, fmt.Sprintf("seed %d: what follower %d got", seed, i), f.drain(), fmt.Sprint(committed))
			}
		})
	}
}

func TestHistoryHasEveryCommitThatEndedBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := testflight.New()
		failing, slow := store.Begin(), store.Begin()
		store.End(store.Begin(), true)
		time.AfterFunc(time.Second, func() { store.End(failing, false) })
		time.AfterFunc(2*time.Second, func() { store.End(slow, true) })
		scan, err := start(t, store, false).Start(t.Context(), predicate.All().FromStart())
		Check(t, err)
		pages, err := Collect(scan.History(t.Context()))
		Check(t, err)
		var seqs []int64
		for _, page := range pages {
			for _, r := range page.Records {
				seqs = append(seqs, r.Seq)
			}
		}
		Equal(t, "history", fmt.Sprint(seqs), "[2 3]")
	})
}
