package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// load is publishers that each call again as soon as they have an answer.
type load struct {
	Place             place
	Size              size
	Publishers, Batch int
	Time              time.Duration
}

type loadResult struct {
	Stored int64 // including the warm-up
	Rate   float64
}

// apply warms up, which opens connections and prepares statements, and then times.
func (l load) apply(ctx context.Context, s system, ready func()) (loadResult, error) {
	if l.Place.Contender == ceiling { // it has one writer, who is handed perfect groups
		l.Publishers, l.Batch = 1, l.Publishers*l.Batch
	}
	pool := newEvents(l.Size)
	step := func(ctx context.Context, call int64) error { return s.publish(ctx, pool.batch(call, l.Batch)) }
	warmUp, _, err := repeat(ctx, l.Publishers, l.Time/5, step)
	if err != nil {
		return loadResult{}, err
	}
	ready()
	calls, took, err := repeat(ctx, l.Publishers, l.Time, step)
	batch := int64(l.Batch)
	return loadResult{Stored: (warmUp + calls) * batch, Rate: float64(calls*batch) / took.Seconds()}, err
}

// rate applies the load, and checks that every message is stored.
func (l load) rate(ctx context.Context, s system) (float64, error) {
	r, err := l.apply(ctx, s, func() {})
	return r.Rate, errors.Join(err, holds(ctx, s, r.Stored))
}

var publisherRole = newRole("publisher", func(ctx context.Context, l load, ready func()) (loadResult, error) {
	s, err := l.Place.open(ctx)
	if err != nil {
		return loadResult{}, err
	}
	r, err := l.apply(ctx, s, ready)
	return r, errors.Join(err, s.close())
})

func publishWorkloads(e *env, db database) []workload {
	everyone := []string{ours, watermill, jetStream, plain, ceiling, reworked, noFsync}
	sameDatabase := []string{ours, watermill, plain}
	in := func(where func(context.Context) (database, error), names []string, name string, l load, targets ...target) workload {
		return workload{name: name + "/" + l.Size.Name, unit: "msg/s", targets: targets,
			contenders: each(db, names, func(ctx context.Context, contender string) (float64, error) {
				db, err := where(ctx)
				if err != nil {
					return 0, err
				}
				return fresh(ctx, db, contender, func(p place, s system) (float64, error) {
					l.Place, l.Time = p, e.Time
					return l.rate(ctx, s)
				})
			})}
	}
	near := func(ctx context.Context) (database, error) { return db, ctx.Err() }
	concurrent := func(n int, sz size, targets ...target) workload {
		w := in(near, everyone, fmt.Sprint("publish-", n), load{Size: sz, Publishers: n, Batch: 1}, targets...)
		if sz == small && n > 1 {
			w.headline = fmt.Sprintf("%s, %d publishers", db.Kind, n)
		}
		return w
	}
	batches := func(sz size, targets ...target) workload {
		return in(near, everyone, "batch-1000", load{Size: sz, Publishers: 1, Batch: 1000}, append(targets, target{0.9, ceiling})...)
	}
	extreme := func(sz size) workload {
		return in(near, sameDatabase, "publish-16", load{Size: sz, Publishers: 16, Batch: 1}, target{0, bestPeer})
	}
	if db.Kind == "sqlite" {
		return []workload{
			extreme(tiny), extreme(huge),
			concurrent(1, small, target{1, jetStream}),
			concurrent(64, small, target{5, plain}, target{5, jetStream}),
			concurrent(64, medium, target{5, plain}, target{5, jetStream}),
			batches(small),
		}
	}
	far := lazy(func(ctx context.Context) (database, error) { return e.delayed(ctx, db, time.Millisecond) })
	all := []workload{
		concurrent(1, small, target{0.9, plain}),
		concurrent(64, small, target{2.5, bestPeer}),
		concurrent(64, medium, target{2.5, bestPeer}),
		in(near, append(slices.Clip(everyone), withZstd), "publish-64", load{Size: large, Publishers: 64, Batch: 1},
			target{1, bestPeer}),
		extreme(tiny), extreme(huge),
		concurrent(256, small, target{5, bestPeer}),
		batches(small, target{0, plain}),
		batches(medium, target{0, plain}),
		in(near, sameDatabase, "batch-1000-x2", load{Size: small, Publishers: 2, Batch: 1000}, target{0.8, plain}),
		in(near, sameDatabase, "batch-1000-x8", load{Size: small, Publishers: 8, Batch: 1000}, target{0.8, plain}),
		processes(e, near, "", 4, 64, target{3, bestPeer}),
	}
	if db.Kind != "mysql" {
		return all
	}
	return append(all,
		in(far, sameDatabase, "1ms-away/publish-1", load{Size: small, Publishers: 1, Batch: 1}, target{0, bestPeer}),
		in(far, sameDatabase, "1ms-away/publish-64", load{Size: small, Publishers: 64, Batch: 1}, target{0, bestPeer}),
		processes(e, far, "1ms-away/", 8, 1, target{0, bestPeer}),
	)
}

func processes(e *env, where func(context.Context) (database, error), prefix string, n, publishers int, t target) workload {
	name := fmt.Sprintf("%s%d-processes-x%d/%s", prefix, n, publishers, small.Name)
	return workload{name: name, unit: "msg/s", targets: []target{t},
		contenders: each(database{}, []string{ours, watermill, plain}, func(ctx context.Context, contender string) (float64, error) {
			db, err := where(ctx)
			if err != nil {
				return 0, err
			}
			return fresh(ctx, db, contender, func(p place, s system) (float64, error) {
				return load{Place: p, Size: small, Publishers: publishers, Batch: 1, Time: e.Time}.rateOfProcesses(ctx, s, n)
			})
		})}
}

// rateOfProcesses applies the load from each of n processes, and checks that every message is stored.
func (l load) rateOfProcesses(ctx context.Context, s system, n int) (float64, error) {
	results, err := publisherRole.run(ctx, n, l, nothing)
	if err != nil {
		return 0, err
	}
	var total loadResult
	for _, r := range results {
		total.Stored += r.Stored
		total.Rate += r.Rate
	}
	return total.Rate, holds(ctx, s, total.Stored)
}
