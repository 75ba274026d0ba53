package storetest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

var scheduleTests = []test{
	{"ScheduledMessageWaitsForItsTime", waitsForItsTime},
	{"OverdueMessagesComeOnceAndInOrder", overdueComeOnce},
	{"ScheduleIsListedAndCancelled", listedAndCancelled},
	{"ScheduleFollowsItsTransaction", scheduleInTransaction},
	{"CancelFindsAMessageThatIsBeingMoved", cancelDuringMove},
	{"DueMessageFollowsATransactionWithItsKey", dueFollowsTransaction},
	{"CancelledOrAppendedButNeverBoth", cancelRacesWithTime},
}

// scheduling returns a Manager on a store that has a schedule.
func (f fixture) scheduling(opts ...kfka.Option) Log {
	f.Helper()
	m := f.manager(opts...)
	f.need(m.Store().Abilities().Scheduler, "Scheduler")
	return m
}

func reminders(ids ...string) (msgs []kfka.Message) {
	for _, id := range ids {
		msgs = append(msgs, kfka.Message{ID: id, Topic: "reminders", Key: id})
	}
	return msgs
}

func numbered(prefix string, n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprint(prefix, i))
	}
	return ids
}

func schedule(m Log, due time.Time, msgs ...kfka.Message) []kfka.Message {
	m.T.Helper()
	msgs, err := m.Schedule(m.Ctx, due, msgs...)
	Check(m.T, err)
	return msgs
}

func scheduledIDs(m Log, filter predicate.Predicate) string {
	m.T.Helper()
	var ids []string
	for msg, err := range m.Scheduled(m.Ctx, filter) {
		Check(m.T, err)
		ids = append(ids, msg.ID)
	}
	return strings.Join(ids, " ")
}

func waitsForItsTime(f fixture) {
	m := f.scheduling()
	in := f.manager().Listen(predicate.All())
	now := f.state(m.Store()).Now
	due := now.Add(300 * time.Millisecond).Truncate(time.Microsecond)
	schedule(m, now.Add(time.Hour), reminders("much later")...)
	msg := kfka.Message{Topic: "t", Key: "k", Tombstone: true, Properties: map[string]string{"a": "é"}, Payload: []byte{0}}
	sent := schedule(m, due, msg)
	got := in.Wait(1)
	if now := f.state(m.Store()).Now; now.Before(due) {
		f.Errorf("it has come at %v, and is due at %v", now, due)
	}
	sent[0].Seq = 1
	wantMessages(f, got, sent)
	Equal(f, "its time", sent[0].Time, due)
	Equal(f, "a late retry is a duplicate", schedule(m, due, sent...)[0].Duplicate, true)
	Equal(f, "the schedule", scheduledIDs(m, predicate.All()), "much later")
}

func overdueComeOnce(f fixture) {
	idle := f.scheduling(kfka.WithoutSequencing())
	past := time.Now().Add(-time.Hour)
	many := numbered("b", 12_000) // more than one commit takes
	schedule(idle, past.Add(2*time.Second), reminders("c")...)
	schedule(idle, past.Add(time.Second), reminders(many...)...)
	schedule(idle, past, reminders("a2", "a1")...)
	want := slices.Concat([]string{"a2", "a1"}, many, []string{"c"})
	listed := strings.Fields(scheduledIDs(idle, predicate.All()))
	Equal(f, "scheduled messages", len(listed), len(want))
	for i := range want {
		Equal(f, fmt.Sprint("scheduled message ", i), listed[i], want[i])
	}
	Equal(f, "count", idle.Figures().Count, 0)

	stores := []kfka.MessageStore{f.open(), f.open(), f.open()}
	var m Log
	for _, store := range stores {
		m = New(f, store)
	}
	Eventually(f, "the schedule is empty", func() bool { return f.state(m.Store()).NextDue.IsZero() })
	got := m.History(predicate.All())
	Equal(f, "messages", len(got), len(want))
	for i := range want {
		Equal(f, fmt.Sprint("message ", i), got[i].ID, want[i])
	}
}

func listedAndCancelled(f fixture) {
	m := f.scheduling()
	due := time.Now().Add(time.Hour)
	schedule(m, due, reminders("a", "b", "c")...)
	Equal(f, "a retry is a duplicate", schedule(m, due.Add(time.Hour), reminders("a")...)[0].Duplicate, true)
	_, err := m.Schedule(m.Ctx, due, reminders("d")[0], kfka.Message{ID: "a", Topic: "other"})
	WantError(f, err, kfka.ErrIDConflict)
	_, err = m.Schedule(m.Ctx, due, order("a", 1))
	WantError(f, err, kfka.ErrInvalidMessage)
	_, err = m.Schedule(m.Ctx, time.Time{}, reminders("e")...)
	WantError(f, err, kfka.ErrInvalidMessage)
	Equal(f, "those with two keys", scheduledIDs(m, predicate.Topic("reminders").Key("a", "c")), "a c")

	for _, want := range []bool{true, false} {
		found, err := f.manager().Cancel(m.Ctx, "a")
		Check(f, err)
		Equal(f, "found", found, want)
	}
	schedule(m, due.Add(time.Minute), reminders("a")...)
	Equal(f, "the schedule", scheduledIDs(m, predicate.All()), "b c a")
}

func scheduleInTransaction(f fixture) {
	store, _ := f.outbox()
	m := f.scheduling()
	due := time.Now().Add(time.Hour)
	schedule(m, due, reminders("moved", "cancelled")...)
	for _, commits := range []bool{false, true} {
		tx := store.begin()
		_, err := m.ScheduleTx(m.Ctx, tx, due, reminders("new", "brief")...)
		Check(f, err)
		for _, id := range []string{"moved", "cancelled", "brief"} {
			for _, want := range []bool{true, false} {
				found, err := m.CancelTx(m.Ctx, tx, id)
				Check(f, err)
				Equal(f, "found "+id, found, want)
			}
		}
		_, err = m.ScheduleTx(m.Ctx, tx, due.Add(time.Minute), reminders("moved", "new")...)
		Check(f, err)
		end, want := tx.Rollback, "moved cancelled"
		if commits {
			end, want = tx.Commit, "new moved"
		}
		Check(f, end())
		Equal(f, "the schedule", scheduledIDs(m, predicate.All()), want)
	}
}

func cancelDuringMove(f fixture) {
	store, _ := f.outbox()
	m := f.scheduling()
	schedule(m, time.Now().Add(time.Hour), reminders("a")...)
	tx := store.begin()
	_, err := m.CancelTx(m.Ctx, tx, "a")
	Check(f, err)
	_, err = m.ScheduleTx(m.Ctx, tx, time.Now().Add(2*time.Hour), reminders("a")...)
	Check(f, err)
	committed := make(chan error, 1)
	time.AfterFunc(100*time.Millisecond, func() { committed <- tx.Commit() })
	found, err := m.Cancel(m.Ctx, "a")
	Check(f, errors.Join(err, <-committed))
	Equal(f, "found, and the schedule", fmt.Sprint(found, scheduledIDs(m, predicate.All())), "true")
}

func dueFollowsTransaction(f fixture) {
	store, _ := f.outbox()
	cause, effect := f.scheduling(kfka.WithoutSequencing()), f.manager()
	in := f.manager(kfka.WithoutSequencing()).Listen(predicate.All())
	tx := store.begin()
	Check(f, cause.PublishTx(cause.Ctx, tx, kfka.Message{ID: "cause", Topic: "t", Key: "k"}))
	Check(f, tx.Commit())
	schedule(effect, time.Unix(1, 0), kfka.Message{ID: "effect", Topic: "t", Key: "k"})
	Equal(f, "the log", idsOf(in.Wait(2)), "cause effect")
}

func cancelRacesWithTime(f fixture) {
	const cancellers, each = 4, 30
	m, other := f.scheduling(), f.manager()
	cancelled := make([][]string, cancellers)
	var wg sync.WaitGroup
	for c := range cancellers {
		wg.Go(func() {
			for i, id := range numbered(fmt.Sprint(c, "."), each) {
				_, err := m.Schedule(m.Ctx, time.Unix(1, 0), reminders(id)...)
				time.Sleep(time.Duration(i) * 200 * time.Microsecond) // varies who wins the race; either outcome is right
				found, cancelErr := other.Cancel(m.Ctx, id)
				if err != nil || cancelErr != nil {
					f.Error(err, cancelErr)
				}
				if found {
					cancelled[c] = append(cancelled[c], id)
				}
			}
		})
	}
	wg.Wait()
	all := slices.Concat(append(cancelled, strings.Fields(idsOf(m.History(predicate.All()))))...)
	Equal(f, "messages that are cancelled or in the log", len(all), cancellers*each)
	slices.Sort(all)
	Equal(f, "different ones among them", len(slices.Compact(all)), cancellers*each)
}
