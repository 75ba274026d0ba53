package storetest

import (
	"context"
	"errors"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

var listenerTests = []test{
	{"HearsOtherManagersUnasked", hearsOtherManagers},
	{"FailureEndsOnlyItsListener", failureEndsOnlyItsListener},
	{"HandlerMayPublishChangeAndClose", handlerMayPublishChangeAndClose},
}

func hearsOtherManagers(f fixture) {
	m, other := f.manager(), f.manager()
	follow := m.Follow(m.Ctx, predicate.Topic("t"))
	other.PutOn("t") // after the position is fixed, and before the loop
	var got []kfka.Message
	for msg, err := range follow {
		Check(f, err)
		got = append(got, msg)
		if len(got) == 6 {
			break
		}
		[]Log{m, other}[len(got)%2].PutOn("noise", "t")
	}
	WantSeqs(f, got, 1, 3, 5, 7, 9, 11)
}

func failureEndsOnlyItsListener(f fixture) {
	m := f.manager()
	refusal := errors.New("no thanks")
	failing := m.Add(predicate.All(), func(context.Context, kfka.Message) error { return refusal })
	panicking := m.Add(predicate.All(), func(context.Context, kfka.Message) error { panic("boom") })
	healthy := m.Listen(predicate.All())
	m.PutOn("t")
	<-failing.Done()
	<-panicking.Done()
	WantError(f, failing.Err(), refusal)
	WantError(f, failing.WaitCaughtUp(m.Ctx), refusal)
	wantErrorText(f, panicking.Err(), "boom")
	m.PutOn("t")
	WantSeqs(f, healthy.All(), 1, 2)
}

func handlerMayPublishChangeAndClose(f fixture) {
	m := f.manager()
	self, changed := make(chan *kfka.Listener, 1), make(chan struct{})
	mutator := m.Add(predicate.Topic("t"), func(ctx context.Context, msg kfka.Message) error {
		msg.Payload[0], msg.Properties["k"] = 'X', "changed"
		close(changed)
		_, err := m.Publish(ctx, kfka.Message{Topic: "t", Payload: []byte("reply")})
		(<-self).Close()
		return err
	})
	self <- mutator
	bystander := m.Listen(predicate.All())
	buffer, properties := []byte("hello"), map[string]string{"k": "v"}
	m.Put(kfka.Message{Topic: "t", Payload: buffer, Properties: properties})
	buffer[1], properties["k"] = 'X', "reused"
	<-changed
	<-mutator.Done()
	Check(f, mutator.Err())
	for _, got := range [][]kfka.Message{bystander.All(), m.Listen(predicate.All().FromStart()).All(), m.History(predicate.All())} {
		WantSeqs(f, got, 1, 2)
		Equal(f, "payload and property", string(got[0].Payload)+got[0].Properties["k"], "hellov")
	}
}
