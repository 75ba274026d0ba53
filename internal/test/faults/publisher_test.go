//go:build linux

package faults

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
)

const (
	workers = 3 // in each publisher
	// About one batch in so many is followed by an append that fails.
	failureSpacing = 40
	// transactionTime ends a transaction whose connection has fallen silent.
	transactionTime = 8 * time.Second
)

var publisher = newRole("publisher", func(ctx context.Context, m *kfka.Manager, journal io.Writer, a roleArgs) error {
	db, err := durablePool(a.Log)
	if err != nil {
		return err
	}
	g, ctx := errgroup.WithContext(ctx)
	for n := range workers {
		w := worker{m: m, journal: journal, args: a, name: fmt.Sprintf("%s.%d", a.Name, n)}
		if a.InTransactions && n > 0 {
			w.db = db
		}
		g.Go(func() error { return w.run(ctx) })
	}
	return g.Wait()
})

// durablePool is for a caller's transactions, which are as durable as the caller makes them.
func durablePool(l testdb.Log) (*sql.DB, error) {
	if l.Dialect == migrations.Postgres {
		l = l.With("synchronous_commit=on")
	}
	return l.Connect()
}

// worker is one goroutine of a publisher.
type worker struct {
	m       *kfka.Manager
	db      *sql.DB // nil unless it publishes in transactions
	journal io.Writer
	args    roleArgs
	name    string
}

func (w worker) run(ctx context.Context) error {
	for n := 0; retry.Sleep(ctx, rand.N(w.args.Pause)) == nil; n++ {
		name := fmt.Sprintf("%s.%d", w.name, n)
		if _, err := os.Stat(w.args.MixSwitch); err == nil {
			name = mixed + name
		}
		size := 1 + rand.IntN(2)*rand.IntN(w.args.MaxBatch)
		if err := w.publish(ctx, name, size); err != nil {
			return err
		}
		if rand.IntN(failureSpacing) > 0 {
			continue
		}
		if err := w.repeatID(ctx, name+"/0"); err != nil {
			return err
		}
	}
	return nil
}

func (w worker) publish(ctx context.Context, name string, size int) error {
	if w.db == nil {
		return publishBatch(ctx, w.m, w.journal, name, size)
	}
	return publishInTransaction(ctx, w.m, w.db, w.journal, name, size)
}

// repeatID makes an append fail on an ID that the log has. Half of these appends bypass the Manager,
// which then does not know of the hole, as if another process had made it and died.
func (w worker) repeatID(ctx context.Context, id string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if rand.IntN(2) == 0 {
		_, err = w.m.Publish(ctx, kfka.Message{ID: id, Topic: "noise"})
	} else {
		_, err = w.m.Store().Commit(ctx, commitOf(id+" before", id))
	}
	if err == nil {
		return fmt.Errorf("a second message got the ID %s", id)
	}
	return nil
}

func batchOf(name string, size int) []kfka.Message {
	msgs := make([]kfka.Message, size)
	for i := range msgs {
		id := fmt.Sprintf("%s/%d", name, i)
		msgs[i] = kfka.Message{ID: id, Topic: "kept", Payload: payloadOf(id)}
	}
	return msgs
}

// insist tries until it succeeds, or until the log refuses a message.
func insist(ctx context.Context, try func() error) error {
	for failures := 0; ; failures++ {
		err := try()
		refused := errors.Is(err, kfka.ErrIDConflict) || errors.Is(err, kfka.ErrInvalidMessage) || errors.Is(err, kfka.ErrVersionConflict)
		if err == nil || refused {
			return err
		}
		if err := retry.Database.Wait(ctx, failures); err != nil {
			return err
		}
	}
}

// publishBatch publishes until it has an answer, always under the same IDs, and
// records the call before publishing and the answer afterwards.
func publishBatch(ctx context.Context, m *kfka.Manager, journal io.Writer, name string, size int) error {
	msgs := batchOf(name, size)
	if _, err := fmt.Fprintln(journal, "call", name, size, clock()); err != nil {
		return err
	}
	return insist(ctx, func() error {
		published, err := m.PublishAll(ctx, msgs)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(journal, "ack", name, published[0].Seq, clock())
		return err
	})
}

// publishInTransaction is publishBatch with PublishTx. Its answer is the Seq that Get finds afterwards.
func publishInTransaction(ctx context.Context, m *kfka.Manager, db *sql.DB, journal io.Writer, name string, size int) error {
	if err := stageBatch(ctx, m, db, journal, name, size); err != nil {
		return err
	}
	return insist(ctx, func() error {
		first, err := m.Get(ctx, name+"/0")
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(journal, "ack", name, first.Seq, clock())
		return err
	})
}

// stageBatch returns once a transaction with the batch has committed.
func stageBatch(ctx context.Context, m *kfka.Manager, db *sql.DB, journal io.Writer, name string, size int) error {
	msgs := batchOf(name, size)
	if _, err := fmt.Fprintln(journal, "call", name, size, clock()); err != nil {
		return err
	}
	if err := insist(ctx, func() error { return commitTransaction(ctx, m, db, msgs) }); err != nil {
		return err
	}
	_, err := fmt.Fprintln(journal, "committed", name)
	return err
}

func commitTransaction(ctx context.Context, m *kfka.Manager, db *sql.DB, msgs []kfka.Message) error {
	ctx, cancel := context.WithTimeout(ctx, transactionTime)
	defer cancel()
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := m.PublishTx(ctx, tx, msgs...); err != nil {
		return err
	}
	return tx.Commit()
}
