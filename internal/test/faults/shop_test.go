//go:build linux

package faults

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

// The shopkeepers race for versions, schedule, cancel and erase, on a log of their own that compacts.

var shopPolicy = evict.Policy{Compact: []string{"prices"}, Interval: 300 * time.Millisecond}

const shopKeys = 3

func shopOf(l testdb.Log) testdb.Log {
	l.Name += "_shop"
	return l
}

var shopkeeper = newRole("shopkeeper", func(ctx context.Context, m *kfka.Manager, journal io.Writer, a roleArgs) error {
	db, err := durablePool(a.Log)
	if err != nil {
		return err
	}
	s := shop{m: m, db: db, journal: journal}
	// The commands come last, because PgBouncer refuses the pool of their transactions, and they then wait for ever.
	jobs := []func(context.Context, string) error{s.forget, s.remind, s.command, s.command, s.command}
	for n := 0; retry.Sleep(ctx, rand.N(a.Pause)) == nil; n++ {
		if err := jobs[n%len(jobs)](ctx, fmt.Sprint(a.Name, ".", n)); err != nil {
			return err
		}
	}
	return nil
})

type shop struct {
	m       *kfka.Manager
	db      *sql.DB
	journal io.Writer
}

// promise records whether the log must end up with a message or without it.
func (s shop) promise(isKept bool, id string) error {
	_, err := fmt.Fprintln(s.journal, isKept, id)
	return err
}

func (s shop) command(ctx context.Context, id string) error {
	msg := kfka.Message{ID: id, Topic: []string{"orders", "prices"}[rand.IntN(2)], Key: fmt.Sprint(rand.IntN(shopKeys))}
	err := insist(ctx, func() (err error) {
		msg.Version, err = s.m.Version(ctx, msg.Topic, msg.Key)
		return err
	})
	if err != nil {
		return err
	}
	msg.Version++
	inTransaction := rand.IntN(3) == 0
	err = insist(ctx, func() (err error) {
		if inTransaction {
			return commitTransaction(ctx, s.m, s.db, []kfka.Message{msg})
		}
		_, err = s.m.Publish(ctx, msg)
		return err
	})
	switch {
	case errors.Is(err, kfka.ErrVersionConflict):
		return s.promise(false, id)
	case err != nil || msg.Topic == "prices":
		return err
	}
	return s.promise(true, id)
}

func (s shop) remind(ctx context.Context, id string) error {
	due := time.Now().Add(rand.N(20 * time.Millisecond))
	err := insist(ctx, func() error {
		_, err := s.m.Schedule(ctx, due, kfka.Message{ID: id, Topic: "reminders"})
		return err
	})
	if err != nil {
		return err
	}
	if rand.IntN(2) == 0 {
		return s.promise(true, id)
	}
	found, err := s.m.Cancel(ctx, id)
	if errors.Is(err, kfka.ErrOutcomeUnknown) {
		return nil
	}
	return s.promise(!found, id)
}

func (s shop) forget(ctx context.Context, id string) error {
	publish := func() error {
		_, err := s.m.Publish(ctx, kfka.Message{ID: id, Topic: "secrets", Key: id})
		return err
	}
	erase := func() error {
		_, err := s.m.Erase(ctx, predicate.All().Key(id))
		return err
	}
	publishErr := insist(ctx, publish)
	eraseErr := insist(ctx, erase)
	promiseErr := s.promise(false, id)
	repeatErr := insist(ctx, publish) // must not bring the message back
	return errors.Join(publishErr, eraseErr, promiseErr, repeatErr)
}

// checkShop runs when the shopkeepers have stopped.
func checkShop(t *testing.T, m Log, journal []byte) {
	Eventually(t, "the schedule is empty", func() bool {
		waiting, err := Collect(m.Scheduled(m.Ctx, predicate.All()))
		return err == nil && len(waiting) == 0
	})
	m.Figures() // Stats waits for what transactions have staged
	m.Sweep()
	log := m.History(predicate.All())
	Equal(t, "the shop's count", m.Figures().Count, int64(len(log)))
	inLog := map[string]bool{}
	for _, msg := range log {
		inLog[msg.ID] = true
	}
	promises := 0
	for line := range strings.Lines(string(journal)) {
		isKept, id, _ := strings.Cut(strings.TrimSpace(line), " ")
		Equal(t, id+" is in the log", fmt.Sprint(inLog[id]), isKept)
		promises++
	}
	if promises == 0 {
		t.Error("the shopkeepers have done nothing")
	}
	for key := range shopKeys {
		wantVersions(m, "orders", fmt.Sprint(key))
		wantVersions(m, "prices", fmt.Sprint(key))
	}
	t.Logf("%d outcomes of versions, schedules and erasures hold", promises)
}

// wantVersions wants each of a key's versions once and in order, or only the last on a compacted topic.
func wantVersions(m Log, topic, key string) {
	last, err := m.Version(m.Ctx, topic, key)
	Check(m.T, err)
	want := Range(1, last)
	if topic == "prices" {
		want = Range(max(1, last), last)
	}
	var got []int64
	for _, msg := range m.History(predicate.Topic(topic).Key(key)) {
		got = append(got, msg.Version)
	}
	Equal(m.T, fmt.Sprintf("the versions of %s %s", topic, key), fmt.Sprint(got), fmt.Sprint(want))
}
