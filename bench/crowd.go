package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

const (
	manyConsumers = 300
	noConsumers   = "no consumers"
)

// crowdWorkloads has many consumers in the publisher's process, three for each topic.
func crowdWorkloads(e *env, db database) []workload {
	latency := func(name string, consumers int) contender {
		return onKfka(name, db, func(ctx context.Context, _ place, k *kfkaLog) (float64, error) {
			return k.besideConsumers(ctx, consumers, func() (float64, error) {
				perSecond, err := load{Size: small, Publishers: 1, Batch: 1, Time: e.Time}.rate(ctx, k)
				return 1000 / perSecond, err
			})
		})
	}
	all := []workload{{name: "jobs/300-consumers/publish", unit: "ms", targets: []target{{0.5, noConsumers}}, contenders: []contender{
		latency(ours, manyConsumers), latency(noConsumers, 0),
	}}}
	if db.Kind != "mysql" { // only MySQL counts its queries
		return all
	}
	idle := onKfka(ours, db, func(ctx context.Context, _ place, k *kfkaLog) (float64, error) {
		const quiet = 5 * time.Second // long enough to cover renewals of the leases
		return k.besideConsumers(ctx, manyConsumers, func() (float64, error) { return k.queriesPerSecond(ctx, quiet) })
	})
	return append(all, workload{
		name: "jobs/300-consumers/idle", unit: "queries a second", targets: []target{{25, ""}},
		contenders: []contender{idle},
	})
}

func (k *kfkaLog) besideConsumers(ctx context.Context, count int, measure func() (float64, error)) (value float64, err error) {
	running, stop := context.WithCancel(ctx)
	var runs errgroup.Group
	defer func() {
		stop()
		err = errors.Join(err, runs.Wait())
	}()
	for n := range count {
		c, err := consumer.Open(ctx, k.Manager, fmt.Sprint("c", n), predicate.Topic(topicName(n)))
		if err != nil {
			return 0, err
		}
		runs.Go(func() error {
			return c.Run(running, consumer.Each(func(context.Context, kfka.Message) error { return nil }), consumer.Options{})
		})
	}
	time.Sleep(2 * time.Second) // for the last consumer to join
	return measure()
}
