package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// peerConnections is the most that a peer's processes open between them. kfka keeps its default pools.
const peerConnections = 384

// replicas makes the workloads in which the processes of one service share a log.
type replicas struct {
	db          database
	prefix      string
	commitDelay time.Duration
	time        time.Duration
}

func replicaWorkloads(e *env, db database) []workload {
	if db.Kind == "sqlite" {
		return nil
	}
	disk := replicas{db: db, prefix: "replicas/disk/", time: e.Time}
	slow := replicas{db: db, prefix: "replicas/slow/", time: e.Time, commitDelay: slowCommitDelay}
	return slices.Concat(disk.workloads(3), slow.workloads(2))
}

// workloads takes the lead over the best peer that many publishers in each process should have.
func (r replicas) workloads(lead float64) []workload {
	share := 0.8
	if r.db.Kind == "postgres" {
		share = 0.7
	}
	return slices.Concat(
		[]workload{r.throughput(8, 1, share), r.throughput(32, 1, share)},
		r.latency(24, 1000),
		[]workload{r.throughput(8, 16, lead)},
		r.repeatsAndListeners(8, 16),
	)
}

// A job measures a log that is open in this process as s, and that others can find at p.
type job func(ctx context.Context, p place, s system) (outcome, error)

// trials runs a job of some processes on a new log in each round.
func (r replicas) trials(contender string, processes int, run job) *trials {
	db := r.db
	db.PoolSize = peerConnections / processes
	return &trials{run: func(ctx context.Context) (o outcome, err error) {
		err = db.withCommitDelay(ctx, r.commitDelay, func(db database) error {
			_, err := fresh(ctx, db, contender, func(p place, s system) (_ float64, err error) {
				o, err = run(ctx, p, s)
				return 0, err
			})
			return err
		})
		return o, err
	}}
}

func (r replicas) load(p place, publishers int) load {
	return load{Place: p, Size: small, Publishers: publishers, Batch: 1, Time: r.time}
}

func (r replicas) flatOut(contender string, processes, publishers int) *trials {
	return r.trials(contender, processes, func(ctx context.Context, p place, s system) (outcome, error) {
		perSecond, err := r.load(p, publishers).rateOfProcesses(ctx, s, processes)
		return outcome{rate: perSecond}, err
	})
}

func (r replicas) throughput(processes, publishers int, times float64) workload {
	w := workload{name: fmt.Sprintf("%s%dx%d", r.prefix, processes, publishers), unit: "msg/s", targets: []target{{times, bestPeer}}}
	for _, name := range []string{ours, watermill, plain} {
		w.contenders = append(w.contenders, r.flatOut(name, processes, publishers).as(name, rateOf))
	}
	return w
}

// latency allows a median of 1.5 times the plain table's, and a p99 of twice its p99.
func (r replicas) latency(processes int, perSecond float64) []workload {
	name := fmt.Sprintf("%s%d-at-random/", r.prefix, processes)
	median := workload{name: name + "median", unit: "ms", targets: []target{{0.667, plain}}}
	p99 := workload{name: name + "p99", unit: "ms", targets: []target{{0.5, plain}}}
	for _, contender := range []string{ours, watermill, plain} {
		t := r.trials(contender, processes, func(ctx context.Context, p place, s system) (outcome, error) {
			return arrivals{Place: p, PerSecond: perSecond / float64(processes), Time: r.time}.measure(ctx, s, processes)
		})
		median.contenders = append(median.contenders, t.as(contender, medianOf))
		p99.contenders = append(p99.contenders, t.as(contender, p99Of))
	}
	return []workload{median, p99}
}

// repeatsAndListeners also runs the job without repeats or listeners, so that the rounds of the two jobs are interleaved.
func (r replicas) repeatsAndListeners(processes, publishers int) []workload {
	const without, allowance = "without repeats or listeners", "10 ms and two commits"
	name := fmt.Sprintf("%s%dx%d-listening/", r.prefix, processes, publishers)
	subject := r.trials(ours, processes, func(ctx context.Context, p place, s system) (outcome, error) {
		return listening{Load: r.load(p, publishers), Processes: processes}.measure(ctx, s.(*kfkaLog))
	})
	commit := r.trials(plain, 1, loneCommit)
	delivery := func(figure string, pick func(outcome) float64) workload {
		return workload{name: name + "delivery-" + figure, unit: "ms", targets: []target{{1, allowance}}, contenders: []contender{
			subject.as(ours, pick),
			commit.as("one lone commit", medianOf),
			commit.as(allowance, func(o outcome) float64 { return 10 + 2*o.median }),
		}}
	}
	return []workload{
		{name: name + "rate", unit: "msg/s", targets: []target{{0.75, without}}, contenders: []contender{
			subject.as(ours, rateOf),
			r.flatOut(ours, processes, publishers).as(without, rateOf),
		}},
		delivery("median", medianOf),
		delivery("p99", p99Of),
	}
}

// loneCommit times one INSERT after another on a server that has no other work.
func loneCommit(ctx context.Context, _ place, s system) (outcome, error) {
	const commits = 100
	pool := newEvents(small)
	var times []float64
	for call := range int64(commits) {
		start := time.Now()
		if err := s.publish(ctx, pool.batch(call, 1)); err != nil {
			return outcome{}, err
		}
		times = append(times, millis(time.Since(start)))
	}
	return timesOf(times), holds(ctx, s, commits)
}
