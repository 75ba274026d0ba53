package write_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kfka-go/eventlog/internal/core/write"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/store/memory"
)

// halting is the memory store with commits that take 12 s.
type halting struct{ *memory.Store }

func (s halting) Commit(ctx context.Context, c contract.Commit) (int64, error) {
	time.Sleep(12 * time.Second)
	return s.Store.Commit(ctx, c)
}

// awaitTransaction commits so many records in a transaction, and returns how many the log has after a wait for them.
func awaitTransaction(t *testing.T, count int) (int64, error) {
	store := halting{memory.New()}
	w := write.New(write.Config{
		Store: store, Logger: slog.New(slog.DiscardHandler), Expire: store.State, Committed: func(write.Committed) {}, Sequences: true,
	})
	var running sync.WaitGroup
	running.Go(func() { w.Run(context.WithoutCancel(t.Context())) })
	defer running.Wait()
	defer w.Close()

	var recs []contract.Record
	for i := range count {
		recs = append(recs, contract.Record{ID: fmt.Sprint(i), Topic: "t"})
	}
	tx := store.Begin()
	Check(t, store.Stage(t.Context(), tx, recs, nil))
	Check(t, tx.Commit())
	st, err := w.AfterStaged(t.Context(), store.State)
	return st.Last, err
}

func TestWaitForStagedRecordsGrowsWithTheirTransaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := awaitTransaction(t, 100)
		WantError(t, err, contract.ErrUnavailable)

		last, err := awaitTransaction(t, 20_000)
		Check(t, err)
		Equal(t, "the last Seq", last, 20_000)
	})
}
