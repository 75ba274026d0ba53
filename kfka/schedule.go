package kfka

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/internal/base/names"
	"github.com/kfka-go/eventlog/internal/core/read"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// scheduledPage is the most messages that one query of Scheduled reads.
const scheduledPage = 1000

var errNilTx = errors.New("the transaction is nil")

// Schedule keeps msgs out of the log until they are due, by the database's clock. Any Manager
// then appends them, once, in the order of their times and then in the order given. It
// returns them with their IDs, after a durable commit of all or none. A message's Time is
// the due time unless given, and it may not have a Version.
//
// An ID that is scheduled already, or is in the log, is treated as by [Manager.Publish]: the
// message comes back with Duplicate set, and keeps its first due time. To move it, cancel it first.
func (m *Manager) Schedule(ctx context.Context, due time.Time, msgs ...Message) ([]Message, error) {
	return m.schedule(ctx, nil, due, msgs)
}

// ScheduleTx is [Manager.Schedule] if, and only if, the caller's transaction commits.
// After an error, roll the transaction back.
func (m *Manager) ScheduleTx(ctx context.Context, tx Tx, due time.Time, msgs ...Message) ([]Message, error) {
	if tx == nil {
		return nil, fmt.Errorf("kfka: schedule: %w", errNilTx)
	}
	defer m.reader.Expect()
	return m.schedule(ctx, tx, due, msgs)
}

func (m *Manager) schedule(ctx context.Context, tx Tx, due time.Time, msgs []Message) ([]Message, error) {
	msgs = slices.Clone(msgs)
	err := traced(ctx, m.cfg.hooks.Publish, msgs, func() error { return m.addToSchedule(ctx, tx, due, msgs) })
	if err != nil {
		return msgs, fmt.Errorf("kfka: schedule: %w", err)
	}
	return msgs, nil
}

// addToSchedule completes msgs in place.
func (m *Manager) addToSchedule(ctx context.Context, tx Tx, due time.Time, msgs []Message) error {
	scheduler, err := m.scheduler()
	if err != nil {
		return err
	}
	if year := due.UTC().Year(); year < 1970 || year > 9999 {
		return fmt.Errorf("%w: the due time is in the year %d, outside 1970 to 9999", ErrInvalidMessage, year)
	}
	for i := range msgs {
		if err := msgs[i].refuseVersion("Schedule"); err != nil {
			return err
		}
		if msgs[i].Time.IsZero() {
			msgs[i].Time = due
		}
	}
	batch, err := m.cfg.batch(msgs, m.cfg.maxPayload)
	if err != nil || len(msgs) == 0 {
		return err
	}
	receipt, err := m.writer.Schedule(ctx, scheduler, tx, asStored(due), batch)
	complete(msgs, receipt)
	return err
}

func (m *Manager) scheduler() (contract.Scheduler, error) {
	scheduler := m.store.Abilities().Scheduler
	if scheduler == nil {
		return nil, contract.Lacks(m.store, "Scheduler")
	}
	if m.serving.Err() != nil {
		return nil, ErrClosed
	}
	return scheduler, nil
}

// Cancel deletes the scheduled message with this ID. If it reports true, the message will
// not enter the log. It reports false for a message that has entered the log, or was never scheduled.
func (m *Manager) Cancel(ctx context.Context, id string) (bool, error) {
	return m.cancel(id, func(s contract.Scheduler) (bool, error) { return m.writer.Cancel(ctx, s, id) })
}

// CancelTx is [Manager.Cancel] if, and only if, the caller's transaction commits. Should the
// message fall due before the transaction ends, it and all later messages wait for that end.
func (m *Manager) CancelTx(ctx context.Context, tx Tx, id string) (bool, error) {
	return m.cancel(id, func(s contract.Scheduler) (bool, error) {
		if tx == nil {
			return false, errNilTx
		}
		return s.Cancel(ctx, tx, id)
	})
}

func (m *Manager) cancel(id string, cancel func(contract.Scheduler) (bool, error)) (found bool, err error) {
	if err := names.Require("ID", id); err != nil {
		return false, fmt.Errorf("kfka: cancel: %w: %w", ErrInvalidMessage, err)
	}
	scheduler, err := m.scheduler()
	if err == nil {
		found, err = cancel(scheduler)
	}
	if err != nil {
		return false, fmt.Errorf("kfka: cancel: %w", err)
	}
	return found, nil
}

// ScheduledMessage is a message that has yet to enter the log, and so has no Seq.
type ScheduledMessage struct {
	Message
	Due time.Time
}

// Scheduled yields the scheduled messages that match the filter, in the order in which they
// will enter the log. An error is the last thing yielded.
func (m *Manager) Scheduled(ctx context.Context, filter predicate.Predicate) iter.Seq2[ScheduledMessage, error] {
	return func(yield func(ScheduledMessage, error) bool) {
		each := func(msg ScheduledMessage, _ contract.Place) bool { return yield(msg, nil) }
		if err := m.eachScheduled(ctx, filter, contract.Place{}, each); err != nil {
			yield(ScheduledMessage{}, fmt.Errorf("kfka: list scheduled messages: %w", err))
		}
	}
}

// erasureDelay is how long a page of scheduled messages is yielded from. After that the rest
// is read again, since it may have been erased.
const erasureDelay = 500 * time.Millisecond

func (m *Manager) eachScheduled(ctx context.Context, filter predicate.Predicate, after contract.Place,
	yield func(ScheduledMessage, contract.Place) bool,
) error {
	if filter.Start().Kind != predicate.Live {
		return fmt.Errorf("%w: a start position has no meaning in the schedule", predicate.ErrInvalid)
	}
	scheduler, err := m.scheduler()
	if err := errors.Join(filter.Err(), err); err != nil {
		return err
	}
	q := contract.ScheduleQuery{Filter: filter, After: after, MaxRecords: scheduledPage, MaxBytes: read.PageBytes}
	for {
		page, err := scheduler.Scheduled(ctx, q)
		if err != nil || len(page) == 0 {
			return err
		}
		readAt := time.Now()
		for i := 0; i < len(page) && time.Since(readAt) < erasureDelay; i++ {
			q.After = page[i].Place()
			msg, err := m.cfg.decode(&page[i].Record, false)
			msg.Seq = 0
			if err != nil || !yield(ScheduledMessage{Message: msg, Due: page[i].Due}, q.After) {
				return err
			}
		}
	}
}
