package read

import (
	"context"
	"sync"
	"time"

	"github.com/kfka-go/eventlog/internal/core/outage"
	"github.com/kfka-go/eventlog/store/contract"
)

const (
	// The pause between polls is a tenth of the time since another process last
	// published, within these bounds.
	fastestPoll = 5 * time.Millisecond
	slowestPoll = 100 * time.Millisecond
	quietFactor = 10
	// Without subscriptions there is only what others have left staged or unsettled.
	idlePoll = time.Second
	// watchLinger is how long a store's notifications outlast the last subscription.
	watchLinger = 5 * time.Second
)

// Expect makes the tail poll quickly, because a transaction is about to commit.
func (r *Reader) Expect() {
	now := time.Now()
	r.tail.lastStage.Store(&now)
	if last := r.tail.lastNews.Swap(&now); last == nil || now.Sub(*last) > quietFactor*fastestPoll {
		r.tail.poke.Raise()
	}
}

// expectsStaged reports whether this process has staged a message so lately that its transaction may be about to commit.
func (t *tail) expectsStaged() bool {
	last := t.lastStage.Load()
	return last != nil && time.Since(*last) < quietFactor*stateInterval
}

func (t *tail) pause() time.Duration {
	slowest := slowestPoll
	if !t.active.Load() {
		slowest = idlePoll
	}
	if last := t.lastNews.Load(); last != nil {
		return min(max(time.Since(*last)/quietFactor, fastestPoll), slowest)
	}
	return slowest
}

func (t *tail) run(ctx context.Context) {
	timer := time.NewTimer(slowestPoll)
	defer timer.Stop()
	var trouble outage.Outage
	p := poller{tail: t, limit: firstPageRecords}
	pause := slowestPoll
	for {
		select {
		case <-ctx.Done():
			return
		case o := <-t.offers:
			// While polls come quickly anyway, one more for each local commit would only add load.
			if t.accept(o) || pause == fastestPoll {
				continue
			}
		case <-t.poke:
		case <-timer.C:
		}
		t.acceptAll()
		if !t.active.Load() && t.cfg.Polled == nil {
			pause = idlePoll
			continue
		}
		news, err := p.poll(ctx)
		if news {
			t.lastNews.Store(new(time.Now()))
		}
		pause = t.pause()
		if err == nil || ctx.Err() != nil {
			trouble = outage.Outage{}
		} else if backoff, again := retryable(&trouble, t.cfg.Logger, "follow the log", err); again {
			pause = max(pause, backoff)
		} else {
			t.fail(err)
			trouble = outage.Outage{}
		}
		timer.Reset(pause)
	}
}

// watch takes a store's notifications while there are subscriptions, since they hold a connection.
func (t *tail) watch(ctx context.Context, notifier contract.Notifier) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.activated:
		}
		watching, stop := context.WithCancel(ctx)
		var watcher sync.WaitGroup
		watcher.Go(func() { notifier.Watch(watching, t.hint) })
		t.awaitIdle(ctx)
		stop()
		watcher.Wait()
	}
}

// awaitIdle returns once no subscription is open, and none has come for a while.
func (t *tail) awaitIdle(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.activated:
		case <-time.After(watchLinger):
			if !t.active.Load() {
				return
			}
		}
	}
}

func (t *tail) hint() {
	if t.active.Load() {
		t.poke.Raise()
	}
}
