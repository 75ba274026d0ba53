package read

import (
	"context"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

const (
	// largestReread is about where fetching a message again costs more than a query without it.
	largestReread = 16 << 10
	// While messages flow, the log's state is asked for only this often.
	stateInterval = 50 * time.Millisecond
)

// poller is what the tail's goroutine keeps from one poll to the next.
type poller struct {
	*tail
	limit   int       // of records, for the next page
	moved   int64     // by how many Seqs the last poll has moved the head
	stateAt time.Time // when a poll last read the log's state
	// The head has stood at gapAfter since gapSince, before a number that is missing.
	gapAfter int64
	gapSince time.Time
}

// poll reads what has been appended since the head, and reports whether there was any.
func (p *poller) poll(ctx context.Context) (news bool, err error) {
	p.mu.Lock()
	logID := p.logID
	head := p.head.Load()
	active := p.active.Load()
	p.mu.Unlock()
	if active && p.rowsSuffice(head) {
		return p.readWithoutState(ctx, head)
	}
	asked := time.Now()
	st, err := p.cfg.Store.State(ctx)
	if err != nil {
		return false, err
	}
	p.erasures.observe(st, asked)
	p.stateAt = time.Now()
	p.moved = 0
	p.cfg.Settler.Observe(st)
	if p.cfg.Polled != nil {
		p.cfg.Polled(st)
	}
	if !active {
		return false, nil
	}
	if err := sameLog(st, logID, head); err != nil {
		return false, err
	}
	p.acceptAll()
	head = p.head.Load()
	if head >= st.Last {
		return false, nil
	}
	return p.readConsecutive(ctx, head, st)
}

// rowsSuffice reports whether a poll can save the query for the state. Consecutive rows
// are settled by themselves, and the last known row shows that it is the same log.
func (p *poller) rowsSuffice(head int64) bool {
	if p.moved == 0 || time.Since(p.stateAt) > stateInterval || p.expectsStaged() {
		return false
	}
	known, _ := p.recent.at(head)
	return len(known) > 0 && known[0].Size() <= largestReread
}

// readWithoutState leaves any gap to the next poll, if it cannot move at all.
func (p *poller) readWithoutState(ctx context.Context, head int64) (news bool, err error) {
	through := head + pageGrowth*p.moved + firstPageRecords
	p.moved = 0
	page, err := p.readOn(ctx, contract.Query{After: head, Through: through, Unsettled: true})
	if err != nil {
		return false, err
	}
	run := consecutive(page.Records, head)
	p.moved = int64(len(run))
	p.advance(span{head, head + p.moved}, run)
	if head+p.moved == page.Rest.After { // the page was full
		p.poke.Raise()
	}
	return len(page.Records) > 0, nil
}

// readConsecutive moves the head up to the first number that is missing, and past it if that is settled.
func (p *poller) readConsecutive(ctx context.Context, head int64, st contract.State) (news bool, err error) {
	page, err := p.readOn(ctx, contract.Query{After: head, Through: st.Last, Unsettled: true})
	if err != nil {
		return false, err
	}
	// Rows that have expired unseen are delivered all the same, if they are still there.
	run := consecutive(page.Records, head)
	reached := head + int64(len(run))
	p.advance(span{head, reached}, run)
	p.moved = reached - head
	switch {
	case reached == st.Last:
	case reached == page.Rest.After: // the page was full
		p.poke.Raise()
	case reached < st.Settled.Seq:
		p.poke.Raise()
		return true, p.readSettled(ctx, reached, st.Settled.Seq)
	default:
		return p.waitAtGap(reached, page.Records[len(run):], st.Last), nil
	}
	return true, nil
}

func consecutive(recs []contract.Record, after int64) []contract.Record {
	for i := range recs {
		if recs[i].Seq != after+1+int64(i) {
			return recs[:i]
		}
	}
	return recs
}

// waitAtGap reports whether the gap is new. If it stays, the settler is asked for a barrier.
func (p *poller) waitAtGap(after int64, beyond []contract.Record, last int64) (isNew bool) {
	if p.gapAfter != after || p.gapSince.IsZero() {
		p.gapAfter, p.gapSince = after, time.Now()
		return true
	}
	if len(beyond) > 0 {
		last = beyond[0].Seq // the least that helps, which another process's barrier may already cover
	}
	p.cfg.Settler.Stalled(p.gapSince, last)
	return false
}

// readSettled moves the head over holes. If eviction may have made a hole, each
// subscription checks for itself whether it has lost a message.
func (p *poller) readSettled(ctx context.Context, head, through int64) error {
	page, err := p.readOn(ctx, contract.Query{After: head, Through: through, WithState: true})
	if err != nil {
		return err
	}
	if floor := lastLost(page.State.Horizon, predicate.All()); floor > head {
		p.skip(floor) // all such holes at once: one poll for each could never catch up
		return nil
	}
	p.advance(span{head, page.Rest.After}, page.Records)
	return nil
}

// readOn also reads the last message that the tail knows, to notice a log that has been
// restored and has grown past that Seq again. A small message comes with the page.
func (p *poller) readOn(ctx context.Context, q contract.Query) (contract.Page, error) {
	q.MaxRecords, q.MaxBytes = p.limit, PageBytes
	known, _ := p.recent.at(q.After)
	if len(known) > 0 && known[0].Size() <= largestReread {
		q.After--
		q.MaxRecords++
		q.MaxBytes += known[0].Size()
	}
	page, err := p.cfg.Store.Read(ctx, q)
	if err != nil {
		return page, err
	}
	if len(known) > 0 {
		reread := len(page.Records) > 0 && page.Records[0].Seq == known[0].Seq
		if !reread || page.Records[0].ID != known[0].ID {
			err = p.stillThere(ctx, &known[0])
		}
		if reread {
			page.Records = page.Records[1:]
		}
	}
	p.limit = nextLimit(p.limit, page.Records)
	return page, err
}

// stillThere fails if the log has another message in the place of the known message,
// or lacks the message although nothing can have deleted it.
func (p *poller) stillThere(ctx context.Context, known *contract.Record) error {
	q := headerAt(known.Seq)
	q.WithState = true
	page, err := p.cfg.Store.Read(ctx, q)
	switch {
	case err != nil:
		return err
	case len(page.Records) > 0 && page.Records[0].ID != known.ID:
		return fmt.Errorf("%w: seq %d is now another message", ErrBeyondHead, known.Seq)
	case len(page.Records) == 0 && !page.State.Horizon.MayHaveDeleted(known.Seq):
		return fmt.Errorf("%w: message %d is no longer in the log", ErrBeyondHead, known.Seq)
	default:
		return nil
	}
}
