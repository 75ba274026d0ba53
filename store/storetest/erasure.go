package storetest

import (
	"context"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/evict"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

var erasureTests = []test{
	{"ErasureFailsNoReaderAndStaysDone", erasureStaysDone},
	{"ErasureNeedsAFilter", erasureNeedsFilter},
	{"ErasureReachesEveryCopy", erasureReachesEveryCopy},
	{"ErasedMessagesLeaveMemory", erasedLeaveMemory},
	{"CompactedMessagesLeaveMemoryWithAnErasure", compactedLeaveMemory},
	{"ErasureTakesExpiredRowsAndKeepsTheTotals", erasureOfExpired},
}

var ofAda = predicate.All().Property("userId", "ada")

func about(user, id string) kfka.Message {
	return kfka.Message{ID: id, Topic: "t", Properties: map[string]string{"userId": user}, Payload: []byte("secret")}
}

// erasing returns a Manager on a store that can erase.
func (f fixture) erasing() Log {
	f.Helper()
	m := f.manager()
	f.need(m.Store().Abilities().Remover, "Remover")
	return m
}

func erasureStaysDone(f fixture) {
	m := f.erasing()
	in := m.Listen(predicate.All())
	m.Put(about("ada", "a"), about("bob", "b"), about("ada", "c"), about("bob", "d"), about("ada", "last"))
	in.All()
	Equal(f, "erased", m.EraseAll(ofAda), 3)
	Equal(f, "erased again", m.EraseAll(ofAda), 0)
	for _, log := range []Log{m, f.manager()} {
		WantSeqs(f, log.History(predicate.All().After(0)), 2, 4)
		WantSeqs(f, log.History(predicate.All().LastSeenID("c")), 4)
		WantSeqs(f, log.Listen(predicate.All().LastSeenID("a")).All(), 2, 4)
		WantSeqs(f, log.Listen(predicate.All().Rewind(2)).All(), 2, 4)
		_, err := log.Get(log.Ctx, "a")
		WantError(f, err, kfka.ErrUnknownID)
	}
	var stub contract.Record
	Check(f, m.Store().Lookup(m.Ctx, []string{"c"}, func(r contract.Record) { stub = r }))
	Equal(f, "what stays", fmt.Sprint(stub.Seq, stub.Topic, stub.Type, stub.Size(), len(stub.Payload)), "3erased7 0")

	retried := f.manager().Put(about("ada", "c"), about("ada", "new"))
	Equal(f, "the retry's Seq, and whether it is a duplicate", fmt.Sprint(retried[0].Seq, retried[0].Duplicate), "3 true")
	Equal(f, "the log", idsOf(m.History(predicate.All())), "b d new")
	WantSeqs(f, in.All()[5:], retried[1].Seq)
}

func erasureNeedsFilter(f fixture) {
	m := f.erasing()
	m.PutOn("t")
	for _, p := range []predicate.Predicate{
		{}, predicate.All(), predicate.TopicPrefix(""), predicate.Any(ofAda, predicate.All()),
		predicate.Topic(), predicate.All().Key(), predicate.All().Key(""), predicate.Topic("t").Rewind(1),
	} {
		_, err := m.Erase(m.Ctx, p)
		WantError(f, err, predicate.ErrInvalid)
	}
	Equal(f, "count", m.Figures().Count, 1)
}

func erasureReachesEveryCopy(f fixture) {
	store, _ := f.outbox()
	f.need(store.Abilities().Scheduler, "Scheduler")
	writer := New(f, store, kfka.WithoutSequencing())
	stage := func(msgs ...kfka.Message) {
		tx := store.begin()
		Check(f, writer.PublishTx(writer.Ctx, tx, msgs...))
		Check(f, tx.Commit())
	}
	stage(about("ada", "rejected"), about("bob", "taken"))
	commit(f, store, records("other", "taken"))
	stage(about("ada", "staged"), about("bob", "stays"))
	later := time.Now().Add(time.Hour)
	_, err := writer.Schedule(writer.Ctx, later, about("ada", "scheduled"), about("bob", "waits"))
	Check(f, err)

	m := f.erasing()
	Equal(f, "erased", m.EraseAll(ofAda), 3)
	stage(about("ada", "staged"))
	_, err = m.Schedule(m.Ctx, later, about("ada", "scheduled"), about("ada", "staged"))
	Check(f, err)
	Equal(f, "the log", idsOf(m.History(predicate.All())), "taken stays")
	Equal(f, "the schedule", scheduledIDs(m, predicate.All()), "waits")
	rejected, err := m.Rejected(m.Ctx, 0)
	Check(f, err)
	if len(rejected) != 1 || rejected[0].ID != "taken" {
		f.Fatalf("rejected: %+v", rejected)
	}
}

// erasedLeaveMemory has a listener and a reader of another process pause with the messages in hand.
func erasedLeaveMemory(f fixture) {
	m, other := f.erasing(), f.manager()
	paused, resume := make(chan struct{}), make(chan struct{})
	rest := make(chan string, 10)
	listener := other.Add(predicate.All(), func(_ context.Context, msg kfka.Message) error {
		if msg.ID == "first" {
			close(paused)
			<-resume
		}
		rest <- msg.ID
		return nil
	})
	m.Put(about("bob", "first"), about("ada", "a"), about("bob", "last"))
	<-paused
	var read []kfka.Message
	for msg, err := range other.Read(other.Ctx, predicate.All()) {
		Check(f, err)
		if len(read) == 0 {
			m.EraseAll(ofAda)
			time.Sleep(time.Second) // Erase promises that within a second no process delivers the message from memory
		}
		read = append(read, msg)
	}
	close(resume)
	Check(f, listener.WaitCaughtUp(m.Ctx))
	Equal(f, "what the reader got", idsOf(read), "first last")
	Equal(f, "what the listener got", <-rest+" "+<-rest, "first last")
	Equal(f, "what a new listener gets", idsOf(other.Listen(predicate.All().After(0)).All()), "first last")
}

func compactedLeaveMemory(f fixture) {
	m := f.compacting(0)
	m.Put(price("first", "1"), price("ada", "secret"), price("last", "1"))
	var read []kfka.Message
	for msg, err := range m.Read(m.Ctx, predicate.All()) {
		Check(f, err)
		if len(read) == 0 {
			m.Put(price("ada", "newer"), price("last", "2"))
			m.Sweep()
			m.EraseAll(predicate.All().Key("ada"))
		}
		read = append(read, msg)
	}
	WantSeqs(f, read, 1, 5)
}

func erasureOfExpired(f fixture) {
	m := f.erasing()
	m.Put(about("ada", "a"), about("bob", "b"), about("ada", "c"), about("bob", "d"))
	m.Retain(evict.Policy{MaxCount: 2})
	Equal(f, "count", m.Figures().Count, 2)
	Equal(f, "erased", m.EraseAll(ofAda), 2)
	m.Sweep()
	history := m.History(predicate.All())
	Equal(f, "count", m.Figures().Count, int64(len(history)))
	Equal(f, "the last message", history[len(history)-1].ID, "d")
	Equal(f, "matches", len(m.History(ofAda)), 0)
}
