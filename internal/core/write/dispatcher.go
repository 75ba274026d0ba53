package write

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/internal/base/wake"
	"github.com/kfka-go/eventlog/internal/core/outage"
	"github.com/kfka-go/eventlog/store/contract"
)

// yieldFor is about how long a dispatcher leaves the schedule to another process that was quicker.
const yieldFor = 100 * time.Millisecond

// longestSleep bounds the wait for the next due time.
const longestSleep = time.Hour

// dispatcher moves scheduled records into the log when they are due. It learns the next
// time from the polls that a Manager makes anyway, so waiting costs no query.
type dispatcher struct {
	w         *Writer
	scheduler contract.Scheduler // nil if this Writer does not sequence

	due     atomic.Pointer[time.Time] // by this process's clock; nil if nothing is scheduled
	changed wake.Signal               // raised when due has been set
	look    wake.Signal               // raised to ask the database at once
}

func newDispatcher(w *Writer) *dispatcher {
	d := &dispatcher{w: w, changed: wake.New(), look: wake.New()}
	if w.cfg.Sequences {
		d.scheduler = w.cfg.Store.Abilities().Scheduler
	}
	return d
}

func (d *dispatcher) observe(st contract.State) {
	var due *time.Time
	if !st.NextDue.IsZero() && !st.Replica {
		due = new(time.Now().Add(min(st.NextDue.Sub(st.Now), longestSleep)))
	}
	if d.due.Swap(due) != nil || due != nil {
		d.changed.Raise()
	}
}

func (d *dispatcher) run(ctx context.Context) {
	var trouble outage.Outage
	failed := false
	for d.scheduler != nil && d.await(ctx) {
		err := d.dispatch(ctx, !failed)
		failed = err != nil
		var pause time.Duration
		switch {
		case err == nil || ctx.Err() != nil:
			trouble = outage.Outage{}
		case errors.Is(err, contract.ErrUnstaged):
			pause = yieldFor/2 + rand.N(yieldFor/2)
		default:
			pause, _ = trouble.Note(d.w.cfg.Logger, "append scheduled messages", err)
		}
		if failed {
			_ = retry.Sleep(ctx, pause) // await notices that ctx has ended
			d.look.Raise()
		}
	}
}

// await returns when a record may be due, or with false when ctx has ended.
func (d *dispatcher) await(ctx context.Context) bool {
	for ctx.Err() == nil {
		var isDue <-chan time.Time
		if due := d.due.Load(); due != nil {
			isDue = time.After(time.Until(*due))
		}
		select {
		case <-isDue:
			return true
		case <-d.look:
			return true
		case <-d.changed:
		case <-ctx.Done():
		}
	}
	return false
}

// dispatch moves all that is due now. It reads each page while the one before is being moved.
func (d *dispatcher) dispatch(ctx context.Context, isFirst bool) error {
	st, err := d.w.cfg.Store.State(ctx)
	if err != nil {
		return err
	}
	d.observe(st)
	if st.NextDue.IsZero() || st.NextDue.After(st.Now) || st.Replica {
		return nil
	}
	q := contract.ScheduleQuery{DueBy: st.Now, MaxRecords: groupRecords, MaxBytes: groupBytes}
	page, err := d.scheduler.Scheduled(ctx, q)
	for err == nil && len(page) > 0 {
		group := requestsOf(page)
		q.After = page[len(page)-1].Place()
		var reading sync.WaitGroup
		var readErr error
		reading.Go(func() { page, readErr = d.scheduler.Scheduled(ctx, q) })
		err = d.w.followTransactions(ctx, group)
		if err == nil {
			err = d.w.move(ctx, fromSchedule, group, isFirst)
		}
		reading.Wait()
		err = errors.Join(err, readErr)
	}
	return err
}

func requestsOf(page []contract.Scheduled) []*request {
	group := make([]*request, len(page))
	for i := range page {
		group[i] = waitingRequest([]contract.Record{page[i].Record})
	}
	return group
}
