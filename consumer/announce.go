package consumer

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/kfka-go/eventlog/internal/base/deadletter"
	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/base/props"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// The properties of a dead letter's announcement, whose type is "dead-letter" and whose payload is
// the original's. The original properties are packed into one property, so that no filter on them matches the announcement.
const (
	DeadConsumer = deadletter.Consumer // "kfka.consumer"
	DeadError    = deadletter.Error    // "kfka.error"
	DeadSeq      = deadletter.Seq      // "kfka.seq"
	DeadID       = deadletter.ID       // "kfka.id"
	DeadTopic    = deadletter.Topic    // "kfka.topic"
	DeadKey      = deadletter.Key      // "kfka.key", if the original has one
	DeadType     = deadletter.Type     // "kfka.type"
	// DeadProperties, "kfka.properties", is a JSON object. If the announcement has no room for it,
	// it is the payload of the next message, whose type is "dead-letter-properties".
	DeadProperties = deadletter.Properties
)

const annexType = deadletter.LetterType + deadletter.Annex

// announcerOf returns the consumer whose dead letter a message announces, if it does.
func announcerOf(r *contract.Record) (name string, isAnnouncement bool) {
	if r.Type != deadletter.LetterType && r.Type != annexType {
		return "", false
	}
	return props.Get(r.Properties, DeadConsumer)
}

// announce publishes under an ID that is the same on every try, so that a crash makes no second copy.
// An announcement is not announced again, or two consumers could pass announcements back and forth for ever.
func (c *Consumer) announce(ctx context.Context, topic string, r *contract.Record, cause string, round int64) error {
	if _, isAnnouncement := announcerOf(r); isAnnouncement {
		return nil
	}
	in := hidden.In(c.m)
	msg, err := in.Config().Decode(r)
	if err != nil {
		return err
	}
	id := fmt.Sprintf("kfka.letter:%x:%d:%d", nameHash(c.name), r.Seq, round)
	if err := in.Relay(ctx, nil, c.announcement(id, topic, msg, cause)...); err != nil && !errors.Is(err, kfka.ErrIDConflict) {
		return err // an ID conflict is with an earlier announcement that differs only in its error
	}
	// An erasure removes the original before it looks for announcements. So if it has missed this announcement, the original is gone.
	erased, err := in.Reader().Erased(ctx, []int64{r.Seq})
	if err != nil || erased == nil {
		return err
	}
	_, err = c.m.Erase(ctx, predicate.Topic(topic).Property(DeadConsumer, c.name).Property(DeadSeq, strconv.FormatInt(r.Seq, 10)))
	return err
}

// announcement returns the message, and its annex if it needs one.
func (c *Consumer) announcement(id, topic string, msg kfka.Message, cause string) []kfka.Message {
	letter := kfka.Message{
		ID: id, Topic: topic, Key: deadletter.KeyFor(msg.Key), Type: deadletter.LetterType, Time: msg.Time, Payload: msg.Payload,
		Properties: map[string]string{
			DeadConsumer: c.name, DeadError: cause, DeadSeq: strconv.FormatInt(msg.Seq, 10),
			DeadID: msg.ID, DeadTopic: msg.Topic, DeadType: msg.Type, DeadProperties: props.Encode(msg.Properties),
		},
	}
	if msg.Key != "" {
		letter.Properties[DeadKey] = msg.Key
	}
	if c.m.Validate(kfka.Message{Topic: topic, Properties: letter.Properties}) == nil {
		return []kfka.Message{letter}
	}
	annex := kfka.Message{
		ID: id + deadletter.Annex, Topic: topic, Key: letter.Key, Type: annexType, Time: msg.Time,
		Properties: map[string]string{DeadConsumer: c.name, DeadSeq: letter.Properties[DeadSeq]},
		Payload:    []byte(letter.Properties[DeadProperties]),
	}
	delete(letter.Properties, DeadProperties)
	return []kfka.Message{letter, annex} // in this order, eviction takes the letter first
}

func noteDeadLetter(m *kfka.Manager, name string) {
	if hook := m.Hooks().DeadLetter; hook != nil {
		hook(name)
	}
}
