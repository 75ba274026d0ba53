package consumer

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/kfka-go/eventlog/internal/base/deadletter"
	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/base/props"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// The properties of a dead letter, whose payload is the original's. The original
// properties are packed into one, so that no filter on them matches it.
const (
	DeadConsumer = deadletter.Consumer // "kfka.consumer"
	DeadError    = deadletter.Error    // "kfka.error"
	DeadSeq      = deadletter.Seq      // "kfka.seq"
	DeadID       = deadletter.ID       // "kfka.id"
	DeadTopic    = deadletter.Topic    // "kfka.topic"
	DeadKey      = deadletter.Key      // "kfka.key", if the original has one
	DeadType     = deadletter.Type     // "kfka.type"
	// DeadProperties, "kfka.properties", is a JSON object. If the letter has no room for it,
	// it is the payload of the next message, whose type is "dead-letter-properties".
	DeadProperties = deadletter.Properties
)

const (
	deadType      = deadletter.LetterType
	annex         = deadletter.Annex
	maxErrorBytes = 1024
)

// origin is what the ID of a dead letter or a redriven message says of it. It is
// in the ID because a handler may copy a message's properties, but not that.
type origin struct {
	kind     string
	consumer uint64 // a hash of the name
	seq      int64  // of the message that first failed
}

const dead, redriven = "kfka.dead", "kfka.redriven"

func nameHash(name string) uint64 {
	sum := sha256.Sum256([]byte(name))
	return binary.BigEndian.Uint64(sum[:])
}

// originOf returns no kind, and the message's own Seq, for an ordinary message.
func originOf(msg kfka.Message) origin {
	o := origin{seq: msg.Seq}
	if kind, rest, _ := strings.Cut(msg.ID, ":"); kind == dead || kind == redriven {
		if _, err := fmt.Sscanf(rest, "%x:%d:", &o.consumer, &o.seq); err == nil {
			o.kind = kind
		}
	}
	return o
}

// derivedID is the same on every try, so that a crash makes no second copy, until the next seek.
func derivedID(kind string, g contract.Group, from kfka.Message) string {
	return fmt.Sprintf("%s:%x:%d:%d:%d", kind, nameHash(g.Name), originOf(from).seq, from.Seq, g.SeekHead)
}

// replayed reports whether a seek since msg was published has gone back to before its original.
func replayed(g contract.Group, msg kfka.Message) bool {
	return msg.Seq <= g.SeekHead && originOf(msg).seq > g.SeekTo
}

// concerns reports whether the consumer should get a message that matches its filter.
func (g group) concerns(msg kfka.Message) bool {
	switch o := originOf(msg); o.kind {
	case dead:
		return o.consumer != nameHash(g.Name) && !g.def.Filter.MatchesAll()
	case redriven:
		return o.consumer == nameHash(g.Name) && !replayed(g.Group, msg)
	}
	return true
}

// deadLetter returns the letter, and its annex if it needs one.
func deadLetter(m *kfka.Manager, g contract.Group, topic string, msg kfka.Message, cause error) []kfka.Message {
	text := cause.Error()
	letter := kfka.Message{
		ID: derivedID(dead, g, msg), Topic: topic, Key: deadletter.KeyFor(msg.Key), Type: deadType, Time: msg.Time, Payload: msg.Payload,
		Properties: map[string]string{
			DeadConsumer: g.Name, DeadError: strings.ToValidUTF8(text[:min(len(text), maxErrorBytes)], "?"),
			DeadSeq: strconv.FormatInt(msg.Seq, 10), DeadID: msg.ID, DeadTopic: msg.Topic, DeadType: msg.Type, DeadProperties: props.Encode(msg.Properties),
		},
	}
	if msg.Key != "" {
		letter.Properties[DeadKey] = msg.Key
	}
	if msg.Tombstone {
		letter.Properties[deadletter.Tombstone] = "true"
	}
	if m.Validate(kfka.Message{Topic: topic, Properties: letter.Properties}) == nil {
		return []kfka.Message{letter}
	}
	properties := kfka.Message{
		ID: letter.ID + annex, Topic: topic, Key: letter.Key, Type: deadType + annex, Time: msg.Time,
		Payload: []byte(letter.Properties[DeadProperties]),
	}
	delete(letter.Properties, DeadProperties)
	return []kfka.Message{letter, properties} // in this order, eviction takes the letter first
}

// original returns the message that a dead letter stands for, without an ID.
func original(ctx context.Context, m *kfka.Manager, letter kfka.Message) (kfka.Message, error) {
	p := letter.Properties
	properties, inLetter := p[DeadProperties]
	if !inLetter {
		msg, err := m.Get(ctx, letter.ID+annex)
		if err != nil {
			return kfka.Message{}, err
		}
		properties = string(msg.Payload)
	}
	return kfka.Message{Topic: p[DeadTopic], Type: p[DeadType], Time: letter.Time, Properties: props.Decode(properties), Payload: letter.Payload}, nil
}

// eraseLateLetter follows the commit of a dead letter. An erasure that has passed the letters
// before that had removed the original by then, so one of the two sees the other.
func eraseLateLetter(ctx context.Context, m *kfka.Manager, name, topic string, msg kfka.Message) error {
	isGone, err := hidden.In(m).Reader().IsErased(ctx, msg.Seq)
	if err != nil || !isGone {
		return err
	}
	_, err = m.Erase(ctx, predicate.Topic(topic).Property(DeadConsumer, name).Property(DeadSeq, strconv.FormatInt(msg.Seq, 10)))
	return err
}

// alreadyDead treats a dead letter that differs only in its error as published.
func alreadyDead(err error) error {
	if errors.Is(err, kfka.ErrIDConflict) {
		return nil
	}
	return err
}

// Redrive publishes a consumer's dead letters again, each once, on their original
// topics, and returns how many there were. Their IDs begin with "kfka.redriven:".
// Other consumers pass over them; plain listeners see them. It stops with an error at the
// letter of a message that has a key, because a copy would pass for that key's latest message.
func Redrive(ctx context.Context, m *kfka.Manager, name string) (int, error) {
	n, err := redrive(ctx, m, name)
	return n, failed(name, "redrive", err)
}

func redrive(ctx context.Context, m *kfka.Manager, name string) (n int, err error) {
	g, err := load(ctx, m, name)
	if err != nil {
		return 0, err
	}
	letters := predicate.All().Type(deadType).Property(DeadConsumer, name)
	last := g.Redriven
	for letter, readErr := range m.ReadAt(ctx, letters, kfka.Position{Seq: last}.WhateverIsLeft()) {
		if err = readErr; err != nil {
			break
		}
		if originOf(letter).kind != dead || replayed(g.Group, letter) {
			continue
		}
		if _, hasKey := letter.Properties[DeadKey]; hasKey {
			err = fmt.Errorf("dead letter %d stands for a message with a key, whose history a copy would change: handle it and erase the letter", letter.Seq)
			break
		}
		var again kfka.Message
		if again, err = original(ctx, m, letter); err != nil {
			break
		}
		again.ID = derivedID(redriven, contract.Group{Name: name}, letter)
		err = hidden.In(m).Relay(ctx, nil, again)
		if err != nil {
			break
		}
		n, last = n+1, letter.Seq
	}
	if n > 0 {
		err = errors.Join(err, rewrite(ctx, m, name, func(g *contract.Group) { g.Redriven = max(g.Redriven, last) }))
	}
	return n, err
}
