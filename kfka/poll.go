package kfka

import (
	"context"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/predicate"
)

const (
	// The pause between polls is a tenth of the time since another process last
	// published, within these bounds.
	fastestPoll = 5 * time.Millisecond
	slowestPoll = 100 * time.Millisecond
	// Without subscriptions there is only what another process has left staged.
	stagedPoll = time.Second
	// largestReread is about where fetching a message again costs more than a query without it.
	largestReread = 16 << 10
)

func (t *tail) hint() {
	if t.active.Load() {
		t.poke.Raise()
	}
}

// expect makes the tail poll quickly, because a commit is about to come.
func (t *tail) expect() {
	now := time.Now()
	if last := t.lastNews.Swap(&now); last == nil || now.Sub(*last) > 10*fastestPoll {
		t.poke.Raise()
	}
}

func (t *tail) pause() time.Duration {
	slowest := slowestPoll
	if !t.active.Load() {
		slowest = stagedPoll
	}
	if last := t.lastNews.Load(); last != nil {
		return min(max(time.Since(*last)/10, fastestPoll), slowest)
	}
	return slowest
}

func (t *tail) run(ctx context.Context) {
	timer := time.NewTimer(slowestPoll)
	defer timer.Stop()
	var trouble outage
	limit := firstPageRecords
	for {
		select {
		case <-ctx.Done():
			return
		case o := <-t.offers:
			if t.accept(o) {
				continue
			}
		case <-t.poke:
		case <-timer.C:
		}
		for range len(t.offers) {
			t.accept(<-t.offers)
		}
		if !t.active.Load() && t.staged == nil {
			continue
		}
		news, err := t.poll(ctx, &limit)
		if news {
			t.lastNews.Store(new(time.Now()))
		}
		pause := t.pause()
		if err == nil || ctx.Err() != nil {
			trouble = outage{}
		} else if backoff, again := trouble.note(t.logger, "follow the log", err); again {
			pause = max(pause, backoff)
		} else {
			t.fail(err)
			trouble = outage{}
		}
		timer.Reset(pause)
	}
}

// poll reads what has been appended since the head, and reports whether there was any.
func (t *tail) poll(ctx context.Context, limit *int) (news bool, err error) {
	t.mu.Lock()
	logID, head, active := t.logID, t.head.Load(), t.active.Load()
	t.mu.Unlock()
	st, err := t.store.State(ctx)
	if err != nil {
		return false, err
	}
	if st.Staged {
		t.staged.Raise()
	}
	if !active {
		return false, nil
	}
	if err := sameLog(st, logID, head); err != nil {
		return false, err
	}
	for range len(t.offers) {
		t.accept(<-t.offers)
	}
	if head = t.head.Load(); head >= st.Head {
		return false, nil
	}
	page, err := t.readOn(ctx, Query{After: head, Through: st.Head, MaxRecords: *limit, MaxBytes: pageBytes})
	if err != nil {
		return false, err
	}
	*limit = nextLimit(*limit, page.Records)
	// Rows that have expired unseen are delivered all the same, if they are still there.
	whole := 0
	for whole < len(page.Records) && page.Records[whole].Seq == head+1+int64(whole) {
		whole++
	}
	if whole == 0 {
		t.passHole(page, highestFloor(st.Horizon, predicate.All()))
		return true, nil
	}
	t.advance(page.Records[:whole])
	if t.head.Load() < st.Head {
		t.poke.Raise()
	}
	return true, nil
}

// readOn also reads the last message that it knows, to notice a log that has been
// restored and has grown past that again. A small one comes with the page.
func (t *tail) readOn(ctx context.Context, q Query) (Page, error) {
	known, _, ok := t.recent.matches(predicate.All(), span{q.After - 1, q.After})
	if !ok {
		return t.store.Read(ctx, q)
	}
	last := &known[0]
	if last.Size() > largestReread {
		page, err := t.store.Read(ctx, headerAt(last.Seq))
		if err == nil {
			_, err = withoutKnown(page, last)
		}
		if err != nil {
			return Page{}, err
		}
		return t.store.Read(ctx, q)
	}
	q.After--
	q.MaxRecords++
	q.MaxBytes += last.Size()
	page, err := t.store.Read(ctx, q)
	if err != nil {
		return Page{}, err
	}
	return withoutKnown(page, last)
}

// withoutKnown fails if the page begins with another message under the known one's Seq.
func withoutKnown(page Page, known *Record) (Page, error) {
	if len(page.Records) == 0 || page.Records[0].Seq != known.Seq {
		return page, nil
	}
	if page.Records[0].ID != known.ID {
		return Page{}, fmt.Errorf("%w: seq %d is now another message", ErrBeyondHead, known.Seq)
	}
	page.Records = page.Records[1:]
	return page, nil
}

// passHole goes on after rows that were missing directly behind the head. Each
// subscription then finds out for itself whether they concern it.
func (t *tail) passHole(page Page, floor int64) {
	through := page.Rest.After
	if len(page.Records) > 0 {
		through = page.Records[0].Seq - 1
	}
	t.skip(max(through, floor)) // all holes at once: one poll for each could never catch up
	t.poke.Raise()
}
