package kfka_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkatest"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/memory"
)

func TestListenersCostNoQueries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := observe()
		m := New(t, store)
		time.Sleep(time.Minute)
		if n := store.states.Load(); n > 70 {
			t.Errorf("%d queries in a minute without listeners", n)
		}

		inboxes := make([]*kfkatest.Collector, 500)
		for i := range inboxes {
			inboxes[i] = m.Listen(predicate.Topic("t").Property("userId", fmt.Sprint(i), "all"))
		}
		store.states.Store(0)
		time.Sleep(10 * time.Second)
		if n := store.states.Load(); n > 250 {
			t.Errorf("%d queries in 10 idle seconds", n)
		}
		forUser := func(id string) kfka.Message {
			return kfka.Message{Topic: "t", Properties: map[string]string{"userId": id}}
		}
		m.Put(forUser("7"), forUser("all"))
		WantSeqs(t, inboxes[7].All(), 1, 2)
		WantSeqs(t, inboxes[8].All(), 2)
		Equal(t, "reads", store.reads.Load(), 0)
	})
}

func TestCloseFinishesHandlersAndPublishes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := observe()
		store.around = slow
		m := New(t, store)
		var handlerErr error
		l := m.Add(predicate.Topic("t"), func(ctx context.Context, _ kfka.Message) error {
			time.Sleep(time.Second)
			_, handlerErr = m.Stats(ctx)
			if handlerErr == nil {
				_, handlerErr = m.Publish(ctx, kfka.Message{Topic: "reply"})
			}
			return nil
		})
		m.PutOn("t", "t")
		var wg sync.WaitGroup
		wg.Go(func() { m.PutOn("accepted") })
		synctest.Wait()
		for range 2 {
			wg.Go(func() { Check(t, m.Close(m.Ctx)) })
		}
		wg.Wait()
		Check(t, handlerErr)
		WantError(t, l.Err(), kfka.ErrClosed)
		Equal(t, "count", New(t, store).Figures().Count, 4)

		_, err := m.Publish(m.Ctx, kfka.Message{Topic: "t"})
		WantError(t, err, kfka.ErrClosed)
		_, err = m.Stats(m.Ctx)
		WantError(t, err, kfka.ErrClosed)
		_, err = Collect(m.Follow(m.Ctx, predicate.All()))
		WantError(t, err, kfka.ErrClosed)
	})
}

func TestCloseCancelsWhatOutlastsItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New(t, memory.New())
		l := m.Add(predicate.All(), func(ctx context.Context, _ kfka.Message) error {
			<-ctx.Done()
			return ctx.Err()
		})
		m.PutOn("t")
		synctest.Wait()
		ctx, cancel := context.WithTimeout(m.Ctx, time.Second)
		defer cancel()
		WantError(t, m.Close(ctx), context.DeadlineExceeded)
		<-l.Done()
	})
}

func TestHandlerMayCloseTheManager(t *testing.T) {
	m := New(t, memory.New())
	closed := make(chan error, 1)
	m.Add(predicate.All(), func(ctx context.Context, _ kfka.Message) error {
		closed <- m.Close(ctx)
		return nil
	})
	m.PutOn("t")
	Check(t, <-closed)
}

func TestListenerSaysWhyItEnded(t *testing.T) {
	m := New(t, memory.New())
	ctx, cancel := context.WithCancel(m.Ctx)
	cancelled, err := m.AddListener(ctx, predicate.Topic("quiet"), func(context.Context, kfka.Message) error { return nil })
	Check(t, err)
	Check(t, cancelled.Err())
	cancel()
	<-cancelled.Done()
	WantError(t, cancelled.Err(), context.Canceled)

	exited := m.Add(predicate.All(), func(context.Context, kfka.Message) error {
		runtime.Goexit()
		return nil
	})
	m.PutOn("t")
	<-exited.Done()
	if err, want := exited.Err(), "the handler did not return"; err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("after Goexit the listener has the error %v, want %q", err, want)
	}

	_, err = m.AddListener(m.Ctx, predicate.Topic(), func(context.Context, kfka.Message) error { return nil })
	WantError(t, err, predicate.ErrInvalid)
}

func TestQuietSubscriptionKeepsAdvancing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New(t, memory.New())
		sub, err := m.Subscribe(m.Ctx, predicate.Topic("quiet"))
		Check(t, err)
		defer sub.Close()
		m.Fill(100, kfka.Message{Topic: "busy"})
		synctest.Wait()
		Check(t, m.Clear(m.Ctx))
		batch, err := sub.Poll(m.Ctx)
		Check(t, err)
		Equal(t, "messages", batch.Len(), 0)
		Equal(t, "position", sub.Position(), kfka.Position{Seq: 100})
	})
}

func TestListenerWaitsOutAnOutageButNotARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, refusal := observe(), errors.New("no such table")
		l := New(t, store).Listen(predicate.All())
		store.failure.Store(&kfka.ErrUnavailable)
		time.Sleep(90 * time.Second)
		Check(t, l.Err())
		store.failure.Store(&refusal)
		<-l.Done()
		WantError(t, l.Err(), refusal)
	})
}

func TestHooksMayReturnNoFunction(t *testing.T) {
	l := New(t, memory.New(), kfka.WithHooks(kfka.Hooks{
		Start:   func(*kfka.Manager) func() { return nil },
		Publish: func(context.Context, []kfka.Message) (string, func(error)) { return "", nil },
		Handle:  func(ctx context.Context, _ string, _ []kfka.Message) (context.Context, func(error)) { return ctx, nil },
	}))
	in := l.Listen(predicate.All())
	l.PutOn("t")
	WantSeqs(t, in.All(), 1)
}

func TestReadFailsIfCommittedMessagesCannotEnterTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memory.New()
		m := New(t, store, kfka.WithoutSequencing())
		m.Put(kfka.Message{ID: "in the log", Topic: "t"})
		tx := store.Begin()
		Check(t, errors.Join(m.PublishTx(m.Ctx, tx, kfka.Message{Topic: "t"}), tx.Commit()))
		_, err := Collect(m.Read(m.Ctx, predicate.All()))
		WantError(t, err, kfka.ErrUnavailable)
		_, err = m.Get(m.Ctx, "in the log")
		Check(t, err)

		New(t, store) // one that may write
		WantSeqs(t, m.History(predicate.All()), 1, 2)
	})
}
