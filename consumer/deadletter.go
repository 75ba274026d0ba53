package consumer

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/core/backlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

// deadPage is how many dead letters are read at a time. It is small so that a page is soon handed over, and an erasure soon seen.
const deadPage = 100

// DeadLetter is a message that a consumer has given up. It stays, whatever the
// log's retention, until it is redriven, discarded or erased.
type DeadLetter struct {
	kfka.Message
	// PartitionKey is the partitioner's key, cut to 255 bytes.
	PartitionKey string
	Tries        int
	Error        string
	Died         time.Time
}

// DeadLetters yields a consumer's dead letters that have a Seq above after, in order. An error is the last thing yielded.
func DeadLetters(ctx context.Context, m *kfka.Manager, name string, after int64) iter.Seq2[DeadLetter, error] {
	return func(yield func(DeadLetter, error) bool) {
		if err := eachDeadLetter(ctx, m, name, after, func(d DeadLetter) bool { return yield(d, nil) }); err != nil {
			yield(DeadLetter{}, failed(name, "list the dead letters", err))
		}
	}
}

func eachDeadLetter(ctx context.Context, m *kfka.Manager, name string, after int64, yield func(DeadLetter) bool) error {
	const trustedFor = 500 * time.Millisecond // after which a page may have an erased message
	l, err := ledgerWithLetters(ctx, m, name)
	for err == nil {
		var page []contract.Delivery
		err = l.view(ctx, func(b contract.Book, _ *group) (err error) {
			dead := contract.DeliveryQuery{States: backlog.Only(contract.Dead), After: after, Limit: deadPage}
			page, err = backlog.LoadPage(b, dead, pageBytes)
			return err
		})
		if len(page) == 0 {
			break
		}
		for i, read := 0, time.Now(); i < len(page) && time.Since(read) < trustedFor; i++ {
			d := &page[i]
			msg, err := hidden.In(m).Config().Decode(&d.Record)
			letter := DeadLetter{Message: msg, PartitionKey: d.OrderKey, Tries: d.Tries, Error: d.Error, Died: d.Since}
			if err != nil || !yield(letter) {
				return err
			}
			after = d.Seq
		}
	}
	return err
}

func ledgerWithLetters(ctx context.Context, m *kfka.Manager, name string) (ledger, error) {
	l, err := ledgerOf(m, name)
	if err != nil {
		return l, err
	}
	return l, adoptLetters(ctx, m, l)
}

// Redrive gives a consumer the dead letters with these Seqs again, or all if none is given, and
// returns their number. They come as they were, with their tries reset, and nobody else sees them.
// It fails with [ErrNoSuchMessage], and does nothing, if one of the Seqs is no dead letter.
func Redrive(ctx context.Context, m *kfka.Manager, name string, seqs ...int64) (int, error) {
	n, err := settleLetters(ctx, m, name, seqs, func(b contract.Book, g *group, letters []contract.Delivery) error {
		g.def.Round++
		g.def.RedriveTerms = nil
		for _, member := range g.Members {
			g.def.RedriveTerms = append(g.def.RedriveTerms, member.Term)
		}
		g.Revision++
		for i := range letters {
			letters[i].Tries, letters[i].Error = 0, ""
			letters[i].Since = g.Now
		}
		return backlog.Requeue(b, letters)
	})
	return n, failed(name, "redrive", err)
}

// Discard is [Redrive] that deletes the dead letters instead.
func Discard(ctx context.Context, m *kfka.Manager, name string, seqs ...int64) (int, error) {
	n, err := settleLetters(ctx, m, name, seqs, func(b contract.Book, _ *group, letters []contract.Delivery) error {
		return b.Remove(contract.SeqsOf(letters))
	})
	return n, failed(name, "discard", err)
}

type lettersFunc = func(contract.Book, *group, []contract.Delivery) error

func settleLetters(ctx context.Context, m *kfka.Manager, name string, seqs []int64, settle lettersFunc) (n int, err error) {
	l, err := ledgerWithLetters(ctx, m, name)
	if err != nil {
		return 0, err
	}
	for after := int64(0); ; {
		var letters []contract.Delivery
		err := l.update(ctx, func(b contract.Book, g *group) (err error) {
			if len(seqs) > 0 {
				letters, err = findAll(b, seqs, "a dead letter", func(d contract.Delivery) bool { return d.State == contract.Dead })
			} else {
				letters, err = b.Deliveries(contract.DeliveryQuery{States: backlog.Only(contract.Dead), After: after, Limit: backlog.Page})
			}
			if err != nil || len(letters) == 0 {
				return err
			}
			return settle(b, g, letters)
		})
		if err != nil {
			return n, err
		}
		n += len(letters)
		if len(seqs) > 0 || len(letters) < backlog.Page {
			return n, nil
		}
		after = letters[len(letters)-1].Seq
	}
}

// findAll returns the deliveries with these Seqs, or fails unless each is there and passes the test.
func findAll(b contract.Book, seqs []int64, what string, test func(contract.Delivery) bool) ([]contract.Delivery, error) {
	if len(seqs) > maxFetch {
		return nil, fmt.Errorf("%d Seqs are over the limit of %d", len(seqs), maxFetch)
	}
	found, err := backlog.Find(b, slices.Compact(slices.Sorted(slices.Values(seqs))))
	if err != nil {
		return nil, err
	}
	passes := map[int64]bool{}
	for _, d := range found {
		passes[d.Seq] = test(d)
	}
	for _, seq := range seqs {
		if !passes[seq] {
			return nil, fmt.Errorf("%w: %d is not %s", ErrNoSuchMessage, seq, what)
		}
	}
	return found, nil
}
