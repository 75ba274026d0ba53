package kfka

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/kfka-go/eventlog/internal/base/names"
	"github.com/kfka-go/eventlog/internal/core/read"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// Limits on one call of [Manager.ReadBefore].
const (
	maxReadBefore   = 10_000
	readBeforeBytes = 8 << 20
)

// Read yields the history that matches p, oldest first, up to the message that
// is newest when the loop begins. With no start position it yields all of it.
// If compaction replaces a part of the history meanwhile, Read goes on to the later messages.
// An error is the last thing yielded.
func (m *Manager) Read(ctx context.Context, p predicate.Predicate) iter.Seq2[Message, error] {
	if p.Start().Kind == predicate.Live {
		p = p.FromStart()
	}
	return m.read(ctx, func() (*read.Scan, error) { return m.reader.Start(ctx, p) })
}

// ReadAt is [Manager.Read] from a stored [Position].
func (m *Manager) ReadAt(ctx context.Context, filter predicate.Predicate, pos Position) iter.Seq2[Message, error] {
	return m.read(ctx, func() (*read.Scan, error) { return m.reader.StartAt(ctx, filter, pos) })
}

func (m *Manager) read(ctx context.Context, start func() (*read.Scan, error)) iter.Seq2[Message, error] {
	return messages("read", func(yield func(Message) bool) error {
		s, err := start()
		if err != nil {
			return err
		}
		for page, err := range s.History(ctx) {
			if err != nil {
				return err
			}
			batch := Batch{cfg: m.cfg, read: page}
			proceed := func(i int) error { return cmp.Or(ctx.Err(), batch.read.Rescreen(ctx, i)) }
			if more, err := batch.each(proceed, yield); !more {
				return err
			}
		}
		return nil
	})
}

// Follow yields the history that matches p and then each new match, on the
// caller's goroutine, until the loop is left, ctx ends or the Manager is closed.
// An error is the last thing yielded.
//
// The start position is fixed before Follow returns, so a message published
// between the call and the loop is not missed.
func (m *Manager) Follow(ctx context.Context, p predicate.Predicate) iter.Seq2[Message, error] {
	start, startErr := m.reader.Start(ctx, p)
	return messages("follow", func(yield func(Message) bool) error {
		if startErr != nil {
			return startErr
		}
		// Subscribing waits for the loop, so an unused iterator holds nothing.
		sub, err := start.Clone().Follow()
		if err != nil {
			return err
		}
		defer sub.Close()
		return (&Subscription{cfg: m.cfg, sub: sub}).deliver(ctx, yield, func() {})
	})
}

// messages turns a function that produces messages and may fail into an iterator.
func messages(action string, produce func(yield func(Message) bool) error) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		if err := produce(func(msg Message) bool { return yield(msg, nil) }); err != nil {
			yield(Message{}, fmt.Errorf("kfka: %s: %w", action, err))
		}
	}
}

// Get returns the message with this ID, or [ErrUnknownID].
func (m *Manager) Get(ctx context.Context, id string) (Message, error) {
	found, err := m.GetAll(ctx, []string{id})
	if err == nil && len(found) == 0 {
		err = fmt.Errorf("kfka: get: %w", m.reader.UnknownID(ctx, id))
	}
	return found[id], err
}

// GetAll returns, by ID, the messages with these IDs. It leaves out an ID that the log does not hold.
func (m *Manager) GetAll(ctx context.Context, ids []string) (map[string]Message, error) {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return names.Require("ID", id) != nil })
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	found := map[string]Message{}
	var unreadable error
	err := m.reader.Get(ctx, ids, func(r contract.Record) {
		if unreadable == nil {
			found[r.ID], unreadable = m.cfg.decode(&r, false)
		}
	})
	if err := cmp.Or(err, unreadable); err != nil {
		return nil, fmt.Errorf("kfka: get: %w", err)
	}
	return found, nil
}

// Version returns the key's present version, or 0 if it has none. The version outlives the key's
// messages, so use this call where eviction, compaction or erasure may have taken the last message.
func (m *Manager) Version(ctx context.Context, topic, key string) (int64, error) {
	version, err := read.Until(ctx, m.serving, func(ctx context.Context) (int64, error) {
		if err := predicate.Topic(topic).Key(key).Err(); err != nil {
			return 0, err
		}
		keys := m.store.Abilities().Keys
		if keys == nil {
			return 0, contract.Lacks(m.store, "Keys")
		}
		versions, err := keys.Versions(ctx, []contract.Key{{Topic: topic, Name: key}})
		if err != nil {
			return 0, err
		}
		return versions[0], nil
	})
	if err != nil {
		return 0, fmt.Errorf("kfka: read a key's version: %w", err)
	}
	return version, nil
}

// IDAt returns the ID of the message with this Seq, or "" if there is none.
// Stored with a position, it shows later whether the log is still the same.
func (m *Manager) IDAt(ctx context.Context, seq int64) (string, error) {
	id, err := m.reader.IDAt(ctx, seq)
	if err != nil {
		return "", fmt.Errorf("kfka: read message %d: %w", seq, err)
	}
	return id, nil
}

// ReadBefore pages backwards, as for a chat's "load older". It returns the last
// limit matches, up to 10,000, whose Seq is below before, oldest first; before 0 means the
// newest. Pass the first Seq of one page to get the next.
//
// A page of large messages stops at about 8 MiB, so only an empty page marks
// the end. The filter may not have a start position.
func (m *Manager) ReadBefore(ctx context.Context, filter predicate.Predicate, before int64, limit int) ([]Message, error) {
	msgs, err := read.Until(ctx, m.serving, func(ctx context.Context) ([]Message, error) {
		switch {
		case filter.Start().Kind != predicate.Live:
			return nil, fmt.Errorf("%w: a start position has no meaning when paging backwards", predicate.ErrInvalid)
		case before < 0:
			return nil, fmt.Errorf("before is %d, and may not be below 0", before)
		case limit < 1 || limit > maxReadBefore:
			return nil, fmt.Errorf("limit is %d, outside 1 to %d", limit, maxReadBefore)
		}
		return m.readBefore(ctx, filter, before, limit)
	})
	if err != nil {
		return nil, fmt.Errorf("kfka: read before %d: %w", before, err)
	}
	slices.Reverse(msgs)
	return msgs, nil
}

func (m *Manager) readBefore(ctx context.Context, filter predicate.Predicate, before int64, limit int) ([]Message, error) {
	s, err := m.reader.Start(ctx, filter)
	if err != nil {
		return nil, err
	}
	through := int64(math.MaxInt64)
	if before > 0 {
		through = before - 1
	}
	var msgs []Message
	size := 0
	for recs, err := range s.Newest(ctx, through, int64(limit)) {
		if err != nil {
			return nil, err
		}
		batch := Batch{cfg: m.cfg, read: read.Batch{Records: recs}}
		more, err := batch.each(func(int) error { return ctx.Err() }, func(msg Message) bool {
			msgs = append(msgs, msg)
			size += msg.size()
			return size < readBeforeBytes
		})
		if !more {
			return msgs, err
		}
	}
	return msgs, nil
}
