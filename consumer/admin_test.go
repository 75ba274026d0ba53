package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/memory"
)

func deadLetters(m Log) []consumer.DeadLetter {
	m.T.Helper()
	letters, err := Collect(consumer.DeadLetters(m.Ctx, m.Manager, "c", 0))
	Check(m.T, err)
	return letters
}

func TestDeadLettersStayUntilTheyAreSettled(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open())
		m.Put(keyed("ada ada ada ada bob")...)
		var got seen
		c := open(m, onT, byKey)
		stop := run(m, c, failFor("ada", consumer.Permanent(errFlaky), &got), quietly(consumer.Options{}))
		Check(t, c.WaitCaughtUp(m.Ctx))
		stop()
		evictBy(m, evict.Policy{MaxCount: 1})
		Equal(t, "dead letters", len(deadLetters(m)), 4)

		_, err := consumer.Redrive(m.Ctx, m.Manager, "c", 2, 5)
		WantError(t, err, consumer.ErrNoSuchMessage)
		discarded, discardErr := consumer.Discard(m.Ctx, m.Manager, "c", 1)
		redriven, redriveErr := consumer.Redrive(m.Ctx, m.Manager, "c", 3, 2)
		Check(t, errors.Join(discardErr, redriveErr))
		run(m, c, consumer.Batches(got.add), consumer.Options{})
		Check(t, c.WaitCaughtUp(m.Ctx))
		WantSeqs(t, got.all(), 5, 2, 3)
		WantSeqs(t, m.History(predicate.All()), 5)
		Equal(t, "discarded, redriven and left", fmt.Sprint(discarded, redriven, len(deadLetters(m))), "1 2 1")

		m.EraseAll(predicate.All().Key("ada"))
		Equal(t, "dead letters after an erasure", len(deadLetters(m)), 0)
	})
}

func TestNoIDHasAHiddenMeaning(t *testing.T) {
	m := New(t, memory.New())
	m.Put(kfka.Message{Topic: "t", ID: "kfka.redriven:ab:1:2:0"}, kfka.Message{Topic: "t", ID: "kfka.dead:ab:1:2:0"})
	WantSeqs(t, fetch(m, open(m, predicate.All()), exactly(2)), 1, 2)
}

func TestSkipPassesOneMessageAndRepeatsNone(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		m := New(t, s.Open())
		m.Put(inTurns(100, 10)...)
		var got seen
		c := open(m, onT, byKey)
		run(m, c, consumer.Each(func(ctx context.Context, msg kfka.Message) error {
			if msg.Seq == 28 {
				return errFlaky
			}
			return got.add(ctx, []kfka.Message{msg})
		}), quickly(consumer.Options{Workers: 4}))
		awaitStatus(m, "one key is left", func(s consumer.Status) bool { return s.Position == 100 && s.Lag == 8 })
		effect, err := consumer.PreviewSeek(m.Ctx, m.Manager, "c", onT.After(28))
		Check(t, err)
		Equal(t, "what a seek would do", effect, consumer.SeekEffect{Repeated: 65, Skipped: 1})

		WantError(t, consumer.Skip(m.Ctx, m.Manager, "c", 27), consumer.ErrNoSuchMessage)
		Check(t, errors.Join(consumer.Skip(m.Ctx, m.Manager, "c", 28), c.WaitCaughtUp(m.Ctx)))
		wantOnceAndInOrder(t, got.all(), 99)
	})
}

func TestLagCountsOnlyMatchesAndPauseHoldsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New(t, memory.New())
		var got seen
		c := open(m, onT)
		openAs(m, "quiet", predicate.Topic("quiet"))
		run(m, c, consumer.Batches(got.add), consumer.Options{})
		Check(t, consumer.Pause(m.Ctx, m.Manager, "c"))
		time.Sleep(time.Second)
		for range 19 {
			m.PutOn("other", "t", "other")
		}
		time.Sleep(5 * time.Second)
		infos, err := consumer.List(m.Ctx, m.Manager)
		Check(t, err)
		Equal(t, "c", fmt.Sprint(infos[0].Lag, infos[0].OldestSeconds, infos[0].Paused, len(got.all())), "19 5 true 0")
		Equal(t, "quiet", fmt.Sprint(infos[1].Lag, infos[1].OldestSeconds), "0 0")

		Check(t, errors.Join(consumer.Resume(m.Ctx, m.Manager, "c"), c.WaitCaughtUp(m.Ctx)))
		Equal(t, "handled", len(got.all()), 19)
	})
}
