package consumer

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/kfka-go/eventlog/internal/props"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/ledger"
)

// The properties of a dead letter, whose payload is the original's. The original
// properties are packed into one, so that no filter on them matches it.
const (
	DeadConsumer   = "kfka.consumer"
	DeadError      = "kfka.error"
	DeadSeq        = "kfka.seq"
	DeadID         = "kfka.id"
	DeadTopic      = "kfka.topic"
	DeadType       = "kfka.type"
	DeadProperties = "kfka.properties" // a JSON object
)

// RedrivenFor is the property that names the one consumer which a redriven
// message is for. Other consumers pass over it; plain listeners see it.
const RedrivenFor = "kfka.redriven"

const maxErrorBytes = 1024

// derivedID is the same on every try, so that a crash makes no second copy.
func derivedID(kind, consumer string, msg kfka.Message) string {
	sum := sha256.Sum256(fmt.Append(nil, consumer, "\n", msg.ID, "\n", msg.Seq))
	return fmt.Sprintf("%s-%x", kind, sum[:16])
}

func deadLetter(consumer, topic string, msg kfka.Message, cause error) kfka.Message {
	original := maps.Clone(msg.Properties)
	delete(original, RedrivenFor)
	text := cause.Error()
	return kfka.Message{
		ID: derivedID("dead", consumer, msg), Topic: topic, Type: "dead-letter", Time: msg.Time, Payload: msg.Payload,
		Properties: map[string]string{
			DeadConsumer: consumer, DeadError: strings.ToValidUTF8(text[:min(len(text), maxErrorBytes)], "?"),
			DeadSeq: strconv.FormatInt(msg.Seq, 10), DeadID: msg.ID, DeadTopic: msg.Topic, DeadType: msg.Type, DeadProperties: props.Encode(original),
		},
	}
}

// alreadyDead treats a dead letter that differs only in its error as published.
func alreadyDead(err error) error {
	if errors.Is(err, kfka.ErrIDConflict) {
		return nil
	}
	return err
}

// Redrive publishes a consumer's dead letters again, each once, on their original
// topics and marked with [RedrivenFor]. It returns how many there were.
func Redrive(ctx context.Context, m *kfka.Manager, name string) (int, error) {
	n, err := redrive(ctx, m, name)
	return n, failed(name, "redrive", err)
}

func redrive(ctx context.Context, m *kfka.Manager, name string) (n int, err error) {
	g, err := load(ctx, m, name)
	if err != nil {
		return 0, err
	}
	dead := predicate.All().Type("dead-letter").Property(DeadConsumer, name)
	last := g.Redriven
	for letter, readErr := range m.ReadAt(ctx, dead, kfka.Position{Seq: last}.WhateverIsLeft()) {
		if err = readErr; err != nil {
			break
		}
		p := letter.Properties
		properties := map[string]string{RedrivenFor: name}
		maps.Insert(properties, props.All(p[DeadProperties]))
		again := kfka.Message{
			ID: derivedID("redriven", name, letter), Topic: p[DeadTopic], Type: p[DeadType], Time: letter.Time, Properties: properties, Payload: letter.Payload,
		}
		if _, err = m.Publish(ctx, again); err != nil {
			break
		}
		n, last = n+1, letter.Seq
	}
	if n > 0 {
		err = errors.Join(err, rewrite(ctx, m, name, func(g *ledger.Group) { g.Redriven = max(g.Redriven, last) }))
	}
	return n, err
}
