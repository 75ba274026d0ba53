package consumer

import (
	"context"
	"slices"

	"github.com/kfka-go/eventlog/consumer/internal/board"
	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/kfka"
)

// pullBytes is about how much a batcher takes from the board at a time.
const pullBytes = board.WindowBytes / 8

// batcher grows the batch of one fetch, from the first of the puller's next items.
type batcher struct {
	Limits
	c *Consumer

	msgs       []kfka.Message
	bytes      int // the size of the payloads
	weight     int // the memory that the messages take
	isComplete bool
}

func weightOf(msg *kfka.Message) int {
	size := messageOverhead + len(msg.ID) + len(msg.Topic) + len(msg.Key) + len(msg.Type) + len(msg.Payload)
	for name, value := range msg.Properties {
		size += propertyOverhead + len(name) + len(value)
	}
	return size
}

func (b *batcher) restart() { *b = batcher{Limits: b.Limits, c: b.c} }

// follow drops the puller's items and the batch if the member or its session has changed.
func (b *batcher) follow(m *member, generation int) {
	b.c.mu.Lock()
	defer b.c.mu.Unlock()
	if p := &b.c.puller; p.from != m || p.generation != generation {
		p.from, p.generation = m, generation
		p.next, p.unacknowledged = nil, nil
		p.highestOfSession, p.highestAcknowledged = 0, 0
		b.restart()
	}
}

func (b *batcher) hasEnough() bool { return len(b.msgs) >= max(b.MinCount, 1) && b.bytes >= b.MinBytes }

// grow adds what the board has, and reports whether the batch is ready. Its error says why no more will come.
func (b *batcher) grow(ctx context.Context, m *member) (isReady bool, err error) {
	p := &b.c.puller
	for {
		wanted := 0
		if len(b.msgs) == len(p.next) && !b.isComplete {
			wanted = min(b.MaxCount-len(b.msgs), feedItems)
		}
		items, generation := m.board.Pull(wanted, pullBytes)
		b.follow(m, generation)
		p.next = append(p.next, items...)
		if b.isComplete || len(b.msgs) == len(p.next) && (wanted > 0 || len(p.next) > 0) {
			break
		}
		for !b.isComplete && len(b.msgs) < len(p.next) {
			if err := b.add(ctx, m); err != nil {
				return false, err
			}
		}
	}
	if !m.lease.Load().holds() {
		return false, m.board.Exhausted()
	}
	if b.isComplete || b.hasEnough() {
		return true, nil
	}
	return false, m.board.Exhausted()
}

// add takes the next item into the batch, or ends the batch before it, or drops it for being erased.
func (b *batcher) add(ctx context.Context, m *member) error {
	p := &b.c.puller
	item := p.next[len(b.msgs)]
	isErased, err := item.Screen.Hides(ctx, item.Seq)
	if err != nil {
		return err
	}
	if isErased {
		m.board.Acknowledge(p.generation, []*board.Item{item})
		p.next = slices.Delete(p.next, len(b.msgs), len(b.msgs)+1)
		return nil
	}
	msg, err := hidden.In(b.c.m).Config().Decode(&item.Record)
	if err != nil {
		return err
	}
	isTooLarge := len(b.msgs) > 0 && b.MaxBytes > 0 && b.bytes+len(msg.Payload) > b.MaxBytes
	if isTooLarge || b.StopBefore != nil && b.StopBefore(msg) {
		b.isComplete = true
		return nil
	}
	b.msgs = append(b.msgs, msg)
	b.bytes += len(msg.Payload)
	b.weight += weightOf(&msg)
	reachedMinBytes := b.MinBytes > 0 && b.hasEnough()
	b.isComplete = len(b.msgs) == b.MaxCount || reachedMinBytes || b.weight >= board.WindowBytes
	return nil
}

// isCurrent reports whether nothing has been erased while the batch grew. Otherwise it restarts the batch.
func (b *batcher) isCurrent(ctx context.Context) bool {
	for _, item := range b.c.puller.next[:len(b.msgs)] {
		if isErased, err := item.Screen.Hides(ctx, item.Seq); isErased || err != nil {
			b.restart()
			return false
		}
	}
	return true
}

// hand returns the batch, and notes it as fetched if it is taken.
func (b *batcher) hand(takes bool) []kfka.Message {
	if !takes {
		return b.msgs
	}
	b.c.mu.Lock()
	defer b.c.mu.Unlock()
	p, n := &b.c.puller, len(b.msgs)
	for _, item := range p.next[:n] {
		p.highestOfSession = max(p.highestOfSession, item.Seq)
		item.Payload, item.Properties = nil, ""
	}
	p.highest = max(p.highest, p.highestOfSession)
	p.unacknowledged = append(p.unacknowledged, p.next[:n]...)
	p.next = slices.Delete(p.next, 0, n)
	return b.msgs
}
