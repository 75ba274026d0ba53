package consumer

import (
	"context"
	"slices"
	"sync"

	"github.com/kfka-go/eventlog/internal/base/wake"
	"github.com/kfka-go/eventlog/internal/core/read"
	"github.com/kfka-go/eventlog/kfka"
)

// These count unpacked messages, as they sit in memory.
const (
	// laneBytes is how far reading may run ahead of one worker.
	laneBytes = 8 << 20
	// deliveryBytes is how much is unpacked before the lanes are asked for room.
	deliveryBytes = 1 << 20
	// Roughly what a message, and each entry in its map of properties, take besides their text.
	messageOverhead  = 400
	propertyOverhead = 64
)

// lane is the queue of one worker, and knows how far that worker's partitions
// have come: to just before the first message that is not acknowledged.
type lane struct {
	partitions    []int
	arrived, room wake.Signal

	mu      sync.Mutex
	queue   []kfka.Message
	bytes   int
	open    []kfka.Position // before each message not acknowledged: those taken, then the queue
	through kfka.Position   // everything up to here has been queued
	taken   int64           // the last Seq taken
	err     error           // why no more will come
}

func newLane() *lane { return &lane{arrived: wake.New(), room: wake.New()} }

func weight(msg *kfka.Message) int {
	size := messageOverhead + len(msg.ID) + len(msg.Topic) + len(msg.Key) + len(msg.Type) + len(msg.Payload)
	for name, value := range msg.Properties {
		size += propertyOverhead + len(name) + len(value)
	}
	return size
}

// delivery is messages on their way into a lane.
type delivery struct {
	msgs   []kfka.Message
	before []kfka.Position
	bytes  int
}

// add takes a message and the position before it, and returns its weight.
func (d *delivery) add(msg kfka.Message, before kfka.Position) int {
	size := weight(&msg)
	d.msgs = append(d.msgs, msg)
	d.before = append(d.before, before)
	d.bytes += size
	return size
}

func (d *delivery) reset() {
	clear(d.msgs)
	*d = delivery{msgs: d.msgs[:0], before: d.before[:0]}
}

// push waits until the lane has room, and adds d.
func (l *lane) push(ctx context.Context, d delivery, through kfka.Position) error {
	for l.mu.Lock(); len(d.msgs) > 0 && l.bytes >= laneBytes; l.mu.Lock() {
		l.mu.Unlock()
		select {
		case <-l.room:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer l.mu.Unlock()
	l.queue, l.open, l.bytes, l.through = append(l.queue, d.msgs...), append(l.open, d.before...), l.bytes+d.bytes, through
	if len(d.msgs) > 0 {
		l.arrived.Raise()
	}
	return nil
}

func (l *lane) end(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.err = err
	l.arrived.Raise()
}

// waiting returns the queue, which is valid until the next take, whether the
// lane is full, and why it has ended, if it has.
func (l *lane) waiting() (msgs []kfka.Message, full bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.queue, l.bytes >= laneBytes, l.err
}

// take removes the first n of the queue. They stay open until they are acknowledged.
func (l *lane) take(n int) []kfka.Message {
	l.mu.Lock()
	defer l.mu.Unlock()
	msgs := slices.Clone(l.queue[:n])
	for i := range msgs {
		l.bytes, l.taken = l.bytes-weight(&msgs[i]), msgs[i].Seq
	}
	clear(l.queue[:n])
	l.queue = l.queue[n:]
	l.room.Raise()
	return msgs
}

// dropErased takes the erased messages out of the first n of the queue, and reports whether there were any.
func (l *lane) dropErased(ctx context.Context, screen read.Screen, n int) (bool, error) {
	queue, _, _ := l.waiting()
	if err := screen.Refresh(ctx, n, func(i int) int64 { return queue[i].Seq }); err != nil {
		return false, err
	}
	isErased := func(msg kfka.Message) bool { return screen.Hides(msg.Seq) }
	if !slices.ContainsFunc(queue[:n], isErased) {
		return false, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.queue[:n] {
		if isErased(l.queue[i]) {
			l.bytes -= weight(&l.queue[i])
		}
	}
	l.queue = slices.DeleteFunc(l.queue, isErased)
	l.open = slices.DeleteFunc(l.open, func(before kfka.Position) bool { return screen.Hides(before.Seq + 1) })
	l.room.Raise()
	return true, nil
}

// covered returns how many open messages there are up to and including seq.
func (l *lane) covered(seq int64) (n int) {
	for n < len(l.open) && l.open[n].Seq < seq {
		n++
	}
	return n
}

// ack reports false, and does nothing, if seq has not been taken.
func (l *lane) ack(seq int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if seq > l.taken {
		return false
	}
	l.open = l.open[l.covered(seq):]
	return true
}

// positionAfter returns the lane's position if seq were acknowledged.
func (l *lane) positionAfter(seq int64) kfka.Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := l.covered(seq); n < len(l.open) {
		return l.open[n]
	}
	return l.through
}

func (l *lane) position() kfka.Position { return l.positionAfter(0) }
