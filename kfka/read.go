package kfka

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/names"
	"github.com/kfka-go/eventlog/predicate"
)

// Limits on one call of [Manager.ReadBefore].
const (
	maxReadBefore   = 10_000
	readBeforeBytes = 8 << 20
)

// Read yields the history that matches p, oldest first, up to the message that
// is newest when the loop begins. With no start position it yields all of it.
// An error is the last thing yielded.
func (m *Manager) Read(ctx context.Context, p predicate.Predicate) iter.Seq2[Message, error] {
	if p.Start().Kind == predicate.Live {
		p = p.FromStart()
	}
	return m.read(ctx, func() (*scan, error) { return m.startScan(ctx, p) })
}

// ReadAt is [Manager.Read] from a stored [Position].
func (m *Manager) ReadAt(ctx context.Context, filter predicate.Predicate, pos Position) iter.Seq2[Message, error] {
	return m.read(ctx, func() (*scan, error) { return m.startScanAt(ctx, filter, pos) })
}

func (m *Manager) read(ctx context.Context, start func() (*scan, error)) iter.Seq2[Message, error] {
	return messages("read", func(yield func(Message) bool) error {
		s, err := start()
		if err != nil {
			return err
		}
		for s.seq < s.opened.Head {
			recs, err := s.next(ctx, s.opened.Head)
			if err != nil {
				return err
			}
			if more, err := (Batch{m: m, recs: recs}).each(ctx.Err, yield); !more {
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
	start, startErr := m.startScan(ctx, p)
	return messages("follow", func(yield func(Message) bool) error {
		if startErr != nil {
			return startErr
		}
		// Subscribing waits for the loop, so an unused iterator holds nothing.
		s := *start
		s.ready = nil
		sub, err := m.follow(&s)
		if err != nil {
			return err
		}
		defer sub.Close()
		return sub.deliver(ctx, yield, func() {})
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
		err = fmt.Errorf("kfka: get: %w", m.unknownID(ctx, id))
	}
	return found[id], err
}

// GetAll returns, by ID, those of the messages that the log holds.
func (m *Manager) GetAll(ctx context.Context, ids []string) (map[string]Message, error) {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return names.Require("ID", id) != nil })
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	found, err := until(ctx, m.serving, func(ctx context.Context) (map[string]Message, error) {
		st, err := m.evictor.View(ctx)
		if err != nil {
			return nil, err
		}
		found, err := m.lookUp(ctx, ids, st.Horizon)
		if err != nil || len(found) == len(ids) || !st.Staged {
			return found, err
		}
		st, err = m.awaitStaged(ctx, st)
		if err != nil {
			return nil, err
		}
		return m.lookUp(ctx, ids, st.Horizon)
	})
	if err != nil {
		return nil, fmt.Errorf("kfka: get: %w", err)
	}
	return found, nil
}

func (m *Manager) lookUp(ctx context.Context, ids []string, horizon evict.Horizon) (map[string]Message, error) {
	return limited(ctx, m, func(ctx context.Context) (map[string]Message, error) {
		found := map[string]Message{}
		var unreadable error
		err := m.store.Lookup(ctx, ids, func(r Record) {
			if !horizon.Hides(r.Topic, r.Seq) && unreadable == nil {
				found[r.ID], unreadable = m.decode(&r, false)
			}
		})
		return found, cmp.Or(err, unreadable)
	})
}

// IDAt returns the ID of the message with this Seq, or "" if it has been deleted.
// Stored with a position, it shows later whether the log is still the same.
func (m *Manager) IDAt(ctx context.Context, seq int64) (string, error) {
	recs, _, recent := m.tail.recent.matches(predicate.All(), span{seq - 1, seq})
	if !recent && seq > 0 {
		page, err := m.readUntil(ctx, m.serving, headerAt(seq))
		if err != nil {
			return "", fmt.Errorf("kfka: read message %d: %w", seq, err)
		}
		recs = page.Records
	}
	if len(recs) == 0 {
		return "", nil
	}
	return recs[0].ID, nil
}

// ReadBefore pages backwards, as for a chat's "load older". It returns the last
// limit matches, up to 10,000, whose Seq is below before, oldest first; before 0 means the
// newest. Pass the first Seq of one page to get the next.
//
// A page of large messages stops at about 8 MiB, so only an empty page marks
// the end. The filter may not have a start position.
func (m *Manager) ReadBefore(ctx context.Context, filter predicate.Predicate, before int64, limit int) ([]Message, error) {
	msgs, err := until(ctx, m.serving, func(ctx context.Context) ([]Message, error) {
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
	s, err := m.startScan(ctx, filter)
	if err != nil {
		return nil, err
	}
	through := s.opened.Head
	if before > 0 {
		through = min(through, before-1)
	}
	var msgs []Message
	size := 0
	for b := s.backward(through, int64(limit)); !b.done(); {
		recs, err := b.next(ctx)
		if err != nil {
			return nil, err
		}
		more, err := Batch{m: m, recs: recs}.each(ctx.Err, func(msg Message) bool {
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
