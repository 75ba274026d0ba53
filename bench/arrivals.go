package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"
)

// arrivals is one process's messages, sent at random (Poisson) times whether or
// not the earlier ones have been answered.
type arrivals struct {
	Place     place
	PerSecond float64
	Time      time.Duration
}

type arrivalsResult struct {
	Stored    int64     // including the warm-up
	Latencies []float64 // in milliseconds, from the scheduled time
}

var arrivalsRole = newRole("arrivals", func(ctx context.Context, a arrivals, ready func()) (arrivalsResult, error) {
	s, err := a.Place.open(ctx)
	if err != nil {
		return arrivalsResult{}, err
	}
	r, err := a.apply(ctx, s, ready)
	return r, errors.Join(err, s.close())
})

// measure sends from each of n processes, and checks that every message is stored.
func (a arrivals) measure(ctx context.Context, s system, n int) (outcome, error) {
	results, err := arrivalsRole.run(ctx, n, a, nothing)
	if err != nil {
		return outcome{}, err
	}
	var stored int64
	var latencies []float64
	for _, r := range results {
		stored += r.Stored
		latencies = append(latencies, r.Latencies...)
	}
	if len(latencies) == 0 {
		return outcome{}, errors.New("no message was due; raise --time")
	}
	return timesOf(latencies), holds(ctx, s, stored)
}

func (a arrivals) apply(ctx context.Context, s system, ready func()) (arrivalsResult, error) {
	pool := newEvents(small)
	publish := func(ctx context.Context, call int64) error { return s.publish(ctx, pool.batch(call, 1)) }
	// Several publishers warm up, so that a burst finds its connections open.
	const warmUpPublishers = 4
	warmUp, _, err := repeat(ctx, warmUpPublishers, a.Time/5, publish)
	if err != nil {
		return arrivalsResult{}, err
	}
	schedule := a.schedule()
	latencies := make([]float64, len(schedule))
	runtime.GC()
	ready()

	start := time.Now()
	var g errgroup.Group
	for i, offset := range schedule {
		due := start.Add(offset)
		sleepUntil(due)
		g.Go(func() error {
			err := publish(ctx, int64(i))
			latencies[i] = millis(time.Since(due))
			return err
		})
	}
	err = g.Wait()
	// A process that closed its connections now would delay the last messages of the others.
	const linger = 200 * time.Millisecond
	time.Sleep(time.Until(start.Add(a.Time + linger)))
	return arrivalsResult{Stored: warmUp + int64(len(schedule)), Latencies: latencies}, err
}

// schedule returns how long after the start each message is due.
func (a arrivals) schedule() []time.Duration {
	gap := func() time.Duration { return time.Duration(rand.ExpFloat64() / a.PerSecond * float64(time.Second)) }
	var offsets []time.Duration
	for offset := gap(); offset < a.Time; offset += gap() {
		offsets = append(offsets, offset)
	}
	return offsets
}
