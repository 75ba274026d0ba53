package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/internal/base/batch"
	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/internal/core/write"
	"github.com/kfka-go/eventlog/kfka"
)

// One batch ends at either size.
const (
	batchMessages = 2000
	batchBytes    = 4 << 20
)

// Once in each graceInterval, the sender's attempt may last twice as long as the last that succeeded, and at least
// attemptGrace, before DropOldest interrupts it. Otherwise steady load could keep the sender from ever finding that the log is back.
const (
	attemptGrace  = 250 * time.Millisecond
	graceInterval = time.Second
)

// A full queue grows by queueGrowth times its length, and by at least minQueueGrowth entries.
const (
	queueGrowth    = 3
	minQueueGrowth = 64
)

// entry is an accepted message.
type entry struct {
	write.Prepared
	number int64   // in the order of accepting, from 1
	result *Result // settled by the commit; nil unless the message is tracked
	saved  *Result // settled by the write to the spill; nil unless Send waits for the disk
}

// state is what Producer.mu guards.
type state struct {
	taken []entry // from the queue, by the sender or the spiller, and not settled yet
	queue []entry
	bytes int // of taken and queue together
	disk  usage
	// waiting are the tracked messages in the spill, in its order.
	waiting []spilled

	// interrupt ends the sender's attempt, and is nil between attempts.
	interrupt    context.CancelFunc
	attemptBegan time.Time
	lastSuccess  time.Duration // how long the last attempt that succeeded took
	lastGrace    time.Time     // when an attempt was last given attemptGrace
	fromMemory   bool          // the attempt publishes taken, and not a batch from the spill
	spilling     bool          // the spiller owns taken, or is waiting for the sender to give it up
	shed         bool          // the sender is to drop the oldest messages in the spill
	blockedSends int           // Sends that wait for room

	accepted, sent, sentBytes, dropped int64
	flushedDrops                       int64 // how many of the dropped messages a Flush has reported
	lastDrop                           error // why the last message was dropped

	closed   bool
	warner   retry.Warner
	logErr   error // the failure of the last attempt on the log
	spillErr error // the failure of the last change to the spill
	fatal    error // why nothing more can be sent
}

// spilled is a tracked message with its Seq in the spill.
type spilled struct {
	seq    int64
	result *Result
}

func (s *state) count() int { return len(s.taken) + len(s.queue) }

// firstInMemory returns the number of the oldest message in memory, or else of the next to be accepted.
func (s *state) firstInMemory() int64 {
	switch {
	case len(s.taken) > 0:
		return s.taken[0].number
	case len(s.queue) > 0:
		return s.queue[0].number
	}
	return s.accepted + 1
}

// wait returns when done is true or ctx has ended. The caller holds mu.
func (p *Producer) wait(ctx context.Context, done func() bool) error {
	if done() {
		return nil
	}
	defer context.AfterFunc(ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.changed.Broadcast()
	})()
	for !done() {
		if err := ctx.Err(); err != nil {
			return err
		}
		p.changed.Wait()
	}
	return nil
}

func (p *Producer) spillHasRoom() bool {
	return p.spill != nil && p.disk.bytes < p.opts.SpillBytes
}

func (p *Producer) fits(size int) bool {
	return p.count() < p.opts.MaxMessages && p.bytes+size <= p.opts.MaxBytes && (!p.durable() || p.spillHasRoom())
}

// halfFull is when the spiller begins, so that Send need not wait for it.
func (p *Producer) halfFull() bool {
	return 2*p.count() >= p.opts.MaxMessages || 2*p.bytes >= p.opts.MaxBytes || p.blockedSends > 0
}

func (p *Producer) enqueue(ctx context.Context, e entry) error {
	size := e.Size()
	if size > p.opts.MaxBytes {
		return fmt.Errorf("%w: it takes %d bytes, and MaxBytes is %d", kfka.ErrInvalidMessage, size, p.opts.MaxBytes)
	}
	var evicted []entry
	var err error
	p.mu.Lock()
	if p.closed || p.fatal != nil || !p.fits(size) {
		evicted, err = p.makeRoom(ctx, size)
	}
	if err == nil {
		p.push(e)
	}
	p.mu.Unlock()
	p.report(evicted, ErrDropped)
	return err
}

// push numbers e, adds it to the queue, and wakes the workers if they have new work. The caller holds mu.
func (p *Producer) push(e entry) {
	p.accepted++
	e.number = p.accepted
	if len(p.queue) == cap(p.queue) { // append alone would grow a long queue in small, costly steps
		p.queue = slices.Grow(p.queue, max(queueGrowth*len(p.queue), minQueueGrowth))
	}
	p.queue = append(p.queue, e)
	p.bytes += e.Size()

	wasEmpty := len(p.queue) == 1
	spillIsDue := p.spill != nil && !p.spilling && p.halfFull()
	if wasEmpty || spillIsDue {
		p.changed.Broadcast()
	}
}

// makeRoom applies the overflow policy, and returns the messages that it has dropped. The caller holds mu.
func (p *Producer) makeRoom(ctx context.Context, size int) (evicted []entry, err error) {
	p.blockedSends++
	defer func() { p.blockedSends-- }()
	p.changed.Broadcast()
	waitErr := p.wait(ctx, func() bool {
		// While the spill can take more, the buffer is not full, only ahead of the disk.
		spillWorks := p.spill != nil && p.spillErr == nil
		for err == nil {
			switch {
			case p.closed:
				err = kfka.ErrClosed
			case p.fatal != nil:
				err = p.fatal
			case p.fits(size):
				return true
			case p.opts.Overflow == Block, spillWorks && p.spillHasRoom():
				return false
			case p.opts.Overflow == Reject:
				err = errors.Join(ErrFull, p.spillErr)
			case spillWorks:
				p.askToShed()
				return false
			case len(p.queue) == 0 || p.durable(): // the rest is being written, and may not be called dropped
				err = errors.Join(ErrFull, p.spillErr)
			default:
				evicted = append(evicted, p.dropOldest())
			}
		}
		return true
	})
	if waitErr != nil {
		err = errors.Join(fmt.Errorf("%w: %w", ErrFull, waitErr), p.spillErr)
	}
	return evicted, err
}

// dropOldest removes the first of the queue. The caller holds mu.
func (p *Producer) dropOldest() entry {
	oldest := p.queue[0]
	p.queue[0] = entry{} // or the queue's array would keep the payload in memory
	p.queue = p.queue[1:]
	p.bytes -= oldest.Size()
	p.noteDrops(1, ErrDropped)
	return oldest
}

// askToShed has the sender stop its attempt and drop the oldest messages in the spill. The caller holds mu.
func (p *Producer) askToShed() {
	if p.shed {
		return
	}
	p.shed = true
	if p.interrupt != nil {
		var grace time.Duration
		if time.Since(p.lastGrace) > graceInterval {
			grace = time.Until(p.attemptBegan.Add(max(attemptGrace, 2*p.lastSuccess)))
			p.lastGrace = time.Now()
		}
		time.AfterFunc(grace, p.interrupt)
	}
	p.changed.Broadcast()
}

// take returns the batch at the front of memory. It is at most half of the
// buffer, so that DropOldest has something to drop while the batch is stuck.
func (p *Producer) take() []entry {
	if len(p.taken) > 0 {
		return p.taken
	}
	maxCount := min(batchMessages, max(p.opts.MaxMessages/2, 1))
	maxBytes := min(batchBytes, p.opts.MaxBytes/4+1)
	n := batch.Len(p.queue, maxCount, maxBytes, (*entry).Size)
	p.taken, p.queue = p.queue[:n:n], p.queue[n:]
	return p.taken
}

// release removes the first n entries of taken. The caller holds mu.
func (p *Producer) release(n int) {
	for i := range n {
		p.bytes -= p.taken[i].Size()
	}
	clear(p.taken[:n])
	p.taken = p.taken[n:]
	p.changed.Broadcast()
}

// drop counts the entries as dropped, and reports them. The caller does not hold mu.
func (p *Producer) drop(entries []entry, reason error) {
	p.countDrops(len(entries), reason)
	p.report(entries, reason)
}

func (p *Producer) countDrops(n int, reason error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.noteDrops(int64(n), reason)
}

// report tells the hook, OnDrop and each waiting caller that the entries are dropped. The caller does not hold mu.
func (p *Producer) report(entries []entry, reason error) {
	if len(entries) == 0 {
		return
	}
	p.hookDrops(int64(len(entries)))
	for _, e := range entries {
		if p.opts.OnDrop != nil {
			msg, _ := p.encoder.Message(e.Prepared) // fails only for a compressor that an earlier run had
			msg.ID, msg.Seq = e.ID(), 0
			p.opts.OnDrop(msg, reason)
		} else {
			p.encoder.Logger().Error("kfka: a producer has dropped a message", "id", e.ID(), "reason", reason)
		}
		e.result.settle(0, reason)
		e.saved.settle(0, reason)
	}
}

// noteDrops counts n messages as dropped. The caller holds mu.
func (p *Producer) noteDrops(n int64, reason error) {
	p.dropped += n
	p.lastDrop = reason
}

// hookDrops tells the Drop hook. The caller does not hold mu.
func (p *Producer) hookDrops(n int64) {
	if hook := p.encoder.Hooks().Drop; hook != nil && n > 0 {
		hook(n)
	}
}
