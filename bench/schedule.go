package main

import (
	"context"
	"errors"
	"time"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

const scheduledAtOnce = 100_000

func scheduleWorkloads(e *env, db database) []workload {
	inBatches := func(ctx context.Context, _ place, k *kfkaLog) (float64, error) {
		return rate(scheduledAtOnce, func() (int64, error) { return scheduledAtOnce, fill(ctx, k, small, scheduledAtOnce) })
	}
	lone := func(ctx context.Context, _ place, k *kfkaLog) (float64, error) { return lateness(ctx, k, e.Time) }
	return []workload{
		{name: "schedule/100k-at-once", unit: "msg/s", targets: []target{{0.5, "batches"}}, contenders: []contender{
			onKfka(ours, db, dueAtOnce), onKfka("batches", db, inBatches),
		}},
		{name: "schedule/most-late", unit: "ms", targets: []target{{200, ""}}, contenders: []contender{onKfka(ours, db, lone)}},
	}
}

// dueAtOnce schedules while no Manager appends, and times a new Manager from its start.
func dueAtOnce(ctx context.Context, p place, k *kfkaLog) (float64, error) {
	if err := k.Close(); err != nil {
		return 0, err
	}
	open := func(opts ...kfka.Option) (err error) {
		k.Log, err = dburl.OpenLog(ctx, k.address, []dburl.Option{dburl.WithLog(p.Name)}, opts...)
		return err
	}
	if err := open(kfka.WithoutSequencing()); err != nil {
		return 0, err
	}
	pool, due := newEvents(small), time.Now().Add(-time.Minute)
	for call := range int64(scheduledAtOnce / 1000) {
		if _, err := k.Schedule(ctx, due, pool.batch(call, 1000)...); err != nil {
			return 0, err
		}
	}
	if err := errors.Join(k.Close(), open()); err != nil {
		return 0, err
	}
	return rate(scheduledAtOnce, func() (int64, error) {
		for {
			last, err := number(ctx, k.pool, "SELECT COALESCE(MAX(seq), 0) FROM "+k.table)
			if err != nil || last >= scheduledAtOnce {
				return last, err
			}
			time.Sleep(10 * time.Millisecond)
		}
	})
}

// lateness returns the most by which a listener hears a message after its time.
func lateness(ctx context.Context, k *kfkaLog, d time.Duration) (float64, error) {
	sub, err := k.Subscribe(ctx, predicate.All())
	if err != nil {
		return 0, err
	}
	defer sub.Close()
	var most time.Duration
	_, _, err = repeat(ctx, 1, d, func(ctx context.Context, _ int64) error {
		due := time.Now().Add(100 * time.Millisecond)
		if _, err := k.Schedule(ctx, due, kfka.Message{Topic: "reminders"}); err != nil {
			return err
		}
		_, err := sub.Next(ctx)
		most = max(most, time.Since(due))
		return err
	})
	return millis(most), err
}
