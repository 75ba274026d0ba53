package producer

import (
	"cmp"
	"context"
	"slices"

	"github.com/kfka-go/eventlog/internal/base/retry"
)

// offload is the goroutine that moves the front of memory to the end of the spill.
func (p *Producer) offload(ctx context.Context) {
	for failures := 0; ; {
		p.mu.Lock()
		err := p.wait(ctx, func() bool {
			needsOffload := p.halfFull() || p.logErr != nil
			return p.count() > 0 && (p.durable() || p.spillHasRoom() && needsOffload)
		})
		p.mu.Unlock()
		if err != nil || ctx.Err() != nil {
			return
		}
		err = p.spillBatch(context.WithoutCancel(ctx))
		if err == nil {
			failures = 0
			continue
		}
		if failures == 0 {
			p.encoder.Logger().Error("kfka: a producer cannot write its spill", "error", err)
		}
		failures++
		_ = retry.Database.Wait(ctx, failures) // the loop notices that ctx has ended
	}
}

func (p *Producer) spillBatch(ctx context.Context) error {
	p.mu.Lock()
	// The sender's batch is older than the rest, so it has to go first. If its
	// attempt succeeds after all, the IDs make sending the batch again harmless.
	p.spilling = true
	for p.interrupt != nil && p.fromMemory {
		p.interrupt()
		p.changed.Wait()
	}
	batch := p.take()
	p.mu.Unlock()

	p.spill.changing.Lock()
	defer p.spill.changing.Unlock()
	outcomes, bytes, err := p.spill.write(ctx, batch)
	n := len(outcomes)
	for i, o := range outcomes {
		if o.refusal != nil && p.durable() {
			batch[i].saved.settle(0, o.refusal)
		} else if o.refusal != nil {
			p.drop(batch[i:i+1], o.refusal)
		}
	}
	if err != nil && p.durable() { // their Sends fail, so they were never accepted
		for _, e := range batch[n:] {
			e.saved.settle(0, err)
		}
		n = len(batch)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	for i, o := range outcomes {
		if o.refusal == nil {
			p.noteSpilled(batch[i], o.seq)
		}
	}
	if err == nil {
		p.disk.setBytes(bytes)
	}
	p.spilling = false
	p.spillErr = err
	p.release(n)
	return err
}

// noteSpilled records that e is in the spill. seq need not be the highest: a message that
// repeats another in the spill gets the earlier message's Seq. The caller holds mu.
func (p *Producer) noteSpilled(e entry, seq int64) {
	p.disk.last = max(p.disk.last, seq)
	e.saved.settle(0, nil)
	if e.result == nil {
		return
	}
	at, _ := slices.BinarySearchFunc(p.waiting, seq+1, func(w spilled, seq int64) int { return cmp.Compare(w.seq, seq) })
	p.waiting = slices.Insert(p.waiting, at, spilled{seq, e.result})
}
