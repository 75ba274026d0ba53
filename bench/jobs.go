package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

const (
	river      = "River"
	ideal      = "the ideal"
	noDeadKey  = "no dead key"
	retryPause = 100 * time.Millisecond // kfka's default, which the peers are given too
)

var errJobFailed = errors.New("the job has failed")

// backlogJob is some messages, numbered from 1, and what a handler does with each.
type backlogJob struct {
	count         int64
	keys, workers int
	handle        func(number int64, try int) error
	// alwaysFailing is the number of messages that never succeed.
	alwaysFailing int64
}

func doNothing(int64, int) error { return nil }

// failOneIn20Once picks its messages by a hash, so that they have no key in common.
func failOneIn20Once(number int64, try int) error {
	if try == 1 && crc32.ChecksumIEEE(strconv.AppendInt(nil, number, 10))%20 == 0 {
		return errJobFailed
	}
	return nil
}

func (j backlogJob) of(count int64) backlogJob {
	j.count = count
	return j
}

func jobWorkloads(e *env, db database) []workload {
	if db.Kind == "sqlite" {
		return nil
	}
	idle := backlogJob{count: 200_000, keys: 10_000, workers: 100, handle: doNothing}
	flaky := backlogJob{count: 100_000, keys: 10_000, workers: 100, handle: failOneIn20Once}
	slow := backlogJob{count: 25_000, keys: 10_000, workers: 1000, handle: func(int64, int) error {
		time.Sleep(200 * time.Millisecond)
		return nil
	}}
	healthy := backlogJob{count: 1_000_000, keys: 100, workers: 8, handle: doNothing}
	deadKey := healthy
	deadKey.alwaysFailing = deadKey.count / 100
	deadKey.handle = func(number int64, _ int) error {
		if number%100 == 1 {
			return errJobFailed
		}
		return nil
	}
	noWork := workload{name: "jobs/no-work", unit: "msg/s", contenders: []contender{idle.on(ours, db)}}
	failOnce := workload{name: "jobs/5%-fail-once", unit: "msg/s", targets: []target{{2, jetStream}}, contenders: []contender{
		flaky.on(ours, db), flaky.onJetStream(db),
	}}
	if db.Kind == "postgres" {
		noWork.contenders = append(noWork.contenders, idle.of(50_000).onRiver(db))
		noWork.targets = []target{{10, river}}
		failOnce.contenders = append(failOnce.contenders, flaky.of(50_000).onRiver(db))
		failOnce.targets = append(failOnce.targets, target{3, river})
	}
	all := []workload{
		noWork,
		failOnce,
		{name: "jobs/200ms", unit: "msg/s", targets: []target{{0.9, ideal}}, contenders: []contender{
			slow.on(ours, db), {ideal, func(context.Context) (float64, error) { return float64(slow.workers) / 0.2, nil }},
		}},
		{name: "jobs/dead-key", unit: "msg/s", targets: []target{{0.8, noDeadKey}}, contenders: []contender{
			deadKey.on(ours, db), healthy.on(noDeadKey, db),
		}},
	}
	return slices.Concat(all, remoteWorkloads(db), crowdWorkloads(e, db), isolationWorkloads(db))
}

func (j backlogJob) fill(ctx context.Context, s system) error {
	pool := newEvents(small)
	for i := range pool {
		pool[i].Key = fmt.Sprint("key-", i%j.keys)
	}
	return pool.fill(ctx, s, j.count)
}

// run times serve, which must stop and store its acknowledgements when its context ends.
// The context ends once every message that can succeed has succeeded.
func (j backlogJob) run(ctx context.Context, serve func(ctx context.Context, handle func(number int64) error) error) (float64, error) {
	running, stop := context.WithCancel(ctx)
	defer stop()
	var succeeded atomic.Int64
	tries := make([]atomic.Int32, j.count+1)
	want := j.count - j.alwaysFailing
	return rate(want, func() (int64, error) {
		err := serve(running, func(number int64) error {
			err := j.handle(number, int(tries[number].Add(1)))
			if err == nil && succeeded.Add(1) == want {
				stop()
			}
			return err
		})
		return succeeded.Load(), err
	})
}

func (j backlogJob) on(name string, db database) contender {
	return onKfka(name, db, func(ctx context.Context, _ place, k *kfkaLog) (float64, error) {
		c, err := consumer.Open(ctx, k.Manager, "jobs", predicate.All(), consumer.WithPartitioner(consumer.ByMessageKey()))
		if err := errors.Join(err, j.fill(ctx, k)); err != nil {
			return 0, err
		}
		return j.run(ctx, func(ctx context.Context, handle func(int64) error) error {
			return c.Run(ctx, consumer.Each(func(_ context.Context, msg kfka.Message) error {
				return handle(msg.Seq)
			}), consumer.Options{Workers: j.workers, OnError: func(consumer.Failure) {}})
		})
	})
}

// withJetStream gives use a durable consumer with explicit acknowledgements, and the job's backlog.
func (j backlogJob) withJetStream(db database, use func(context.Context, *jetStreamLog, jetstream.Consumer) (float64, error)) contender {
	return contender{jetStream, func(ctx context.Context) (float64, error) {
		return fresh(ctx, db, jetStream, func(_ place, s system) (float64, error) {
			log := s.(*jetStreamLog)
			config := jetstream.ConsumerConfig{Durable: "jobs", AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: 20_000}
			c, err := log.stream.CreateConsumer(ctx, config)
			if err := errors.Join(err, j.fill(ctx, s)); err != nil {
				return 0, err
			}
			return use(ctx, log, c)
		})
	}}
}

// onJetStream keeps no order within a key, which spares JetStream work.
func (j backlogJob) onJetStream(db database) contender {
	return j.withJetStream(db, func(ctx context.Context, log *jetStreamLog, c jetstream.Consumer) (float64, error) {
		return j.run(ctx, func(ctx context.Context, handle func(int64) error) error {
			running, err := c.Consume(func(msg jetstream.Msg) {
				// A message that misses its answer comes again, and spoils the count.
				meta, _ := msg.Metadata()
				if handle(int64(meta.Sequence.Stream)) != nil {
					_ = msg.NakWithDelay(retryPause)
				} else {
					_ = msg.Ack()
				}
			}, jetstream.PullMaxBytes(4<<20))
			if err != nil {
				return err
			}
			<-ctx.Done()
			running.Stop()
			return log.conn.Flush()
		})
	})
}
