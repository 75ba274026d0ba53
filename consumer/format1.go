package consumer

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/kfka-go/eventlog/internal/base/deadletter"
	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/base/props"
	"github.com/kfka-go/eventlog/internal/core/backlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// In format 1 a dead letter was only a message in the log, and a redrive published a copy. Their
// IDs said whose they were. That still holds for what the log had when a consumer was upgraded.

const deadKind, redrivenKind = "kfka.dead", "kfka.redriven"

// allAdopted is the Redriven of a consumer that has no more dead letters of format 1 in the log.
const allAdopted = math.MaxInt64

// origin is what the ID of a dead letter or a redriven copy says in format 1.
type origin struct {
	kind     string
	consumer uint64 // a hash of the name
	seq      int64  // the Seq of the message that first failed
}

func nameHash(name string) uint64 {
	sum := sha256.Sum256([]byte(name))
	return binary.BigEndian.Uint64(sum[:])
}

// originOf returns no kind for an ordinary ID.
func originOf(id string) (o origin) {
	if kind, rest, _ := strings.Cut(id, ":"); kind == deadKind || kind == redrivenKind {
		if _, err := fmt.Sscanf(rest, "%x:%d:", &o.consumer, &o.seq); err == nil {
			o.kind = kind
		}
	}
	return o
}

// isReplayed reports whether a seek since a letter or a copy was published has gone back to before its original.
func (g *group) isReplayed(seq int64, o origin) bool { return seq <= g.SeekHead && o.seq > g.SeekTo }

func (g *group) concernsInFormat1(r *contract.Record) (concerns, isSpecial bool) {
	switch o := originOf(r.ID); o.kind {
	case deadKind:
		return o.consumer != nameHash(g.Name) && !g.def.Filter.MatchesAll(), true
	case redrivenKind:
		return o.consumer == nameHash(g.Name) && !g.isReplayed(r.Seq, o), true
	}
	return false, false
}

// keepOldLetters adopts the dead letters of format 1 before retention evicts them. Listing them tries again.
func (c *Consumer) keepOldLetters(ctx context.Context) {
	if _, err := ledgerWithLetters(ctx, c.m, c.name); err != nil && ctx.Err() == nil {
		c.m.Logger().Warn("kfka: cannot take over the dead letters of format 1", "consumer", c.name, "error", err)
	}
}

// adoptLetters turns the consumer's dead letters of format 1 into deliveries, once.
func adoptLetters(ctx context.Context, m *kfka.Manager, l ledger) error {
	g, err := l.load(ctx)
	if err != nil || g.Redriven == allAdopted {
		return err
	}
	letters := predicate.All().Type(deadletter.LetterType).Property(DeadConsumer, l.name)
	for letter, err := range m.ReadAt(ctx, letters, kfka.Position{Seq: g.Redriven}.WhateverIsLeft()) {
		if err != nil {
			return err
		}
		o := originOf(letter.ID)
		if o.kind != deadKind || g.isReplayed(letter.Seq, o) {
			continue
		}
		d, err := deliveryOf(ctx, m, letter)
		if err != nil {
			return err
		}
		if err := l.update(ctx, func(b contract.Book, g *group) error { return g.adopt(b, d, letter.Seq) }); err != nil {
			return err
		}
	}
	return l.update(ctx, func(_ contract.Book, g *group) error {
		g.Redriven = allAdopted
		return nil
	})
}

// adopt leaves it to a member to find the delivery's lane, since only a member has the partitioner.
func (g *group) adopt(b contract.Book, d contract.Delivery, letter int64) error {
	if letter <= g.Redriven { // another process has been quicker
		return nil
	}
	g.Redriven, g.def.RekeyAfter = letter, new(int64(0))
	backlog.Edit(g.Group)
	d.Since = g.Now
	return b.Add([]contract.Delivery{d})
}

// deliveryOf returns the message that a letter stands for.
func deliveryOf(ctx context.Context, m *kfka.Manager, letter kfka.Message) (contract.Delivery, error) {
	p := letter.Properties
	properties, inLetter := p[DeadProperties]
	if !inLetter {
		annex, err := m.Get(ctx, letter.ID+deadletter.Annex)
		if err != nil {
			return contract.Delivery{}, err
		}
		properties = string(annex.Payload)
	}
	seq, err := strconv.ParseInt(p[DeadSeq], 10, 64)
	if err != nil {
		return contract.Delivery{}, fmt.Errorf("the dead letter %d: %w", letter.Seq, err)
	}
	original := kfka.Message{
		Seq: seq, ID: p[DeadID], Topic: p[DeadTopic], Type: p[DeadType], Time: letter.Time,
		Properties: props.Decode(properties), Payload: letter.Payload,
	}
	rec, err := hidden.In(m).Config().Record(original)
	return contract.Delivery{Record: rec, State: contract.Dead, Error: storable(p[DeadError], maxErrorBytes)}, err
}
