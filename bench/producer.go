package main

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"golang.org/x/sync/errgroup"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/producer"
	"github.com/kfka-go/eventlog/store/memory"
)

func sendAll(n int, pool events, send func(kfka.Message) error) error {
	for i := range n {
		if err := send(pool[i%len(pool)]); err != nil {
			return err
		}
	}
	return nil
}

func producerWorkloads(db database) []workload {
	const n, batches = 100_000, "batches of 1,000"
	return []workload{{name: "producer/one-sender", unit: "msg/s", targets: []target{{0.9, batches}, {0.8, plain}}, contenders: []contender{
		onKfka(ours, db, func(ctx context.Context, _ place, k *kfkaLog) (float64, error) {
			p, err := producer.New(ctx, k.Manager, producer.Options{})
			if err != nil {
				return 0, err
			}
			pool := newEvents(small)
			value, err := rate(n, func() (int64, error) {
				sendErr := sendAll(n, pool, func(msg kfka.Message) error { return p.Send(ctx, msg) })
				closeErr := p.Close(ctx)
				return p.Stats().Sent, errors.Join(sendErr, closeErr)
			})
			return value, errors.Join(err, holds(ctx, k, n))
		}),
		onKfka(batches, db, func(ctx context.Context, _ place, k *kfkaLog) (float64, error) {
			return load{Size: small, Publishers: 1, Batch: 1000, Time: time.Second}.rate(ctx, k)
		}),
		{plain, func(ctx context.Context) (float64, error) {
			return fresh(ctx, db, plain, func(_ place, s system) (float64, error) {
				return load{Size: small, Publishers: 1, Batch: 1000, Time: time.Second}.rate(ctx, s)
			})
		}},
	}}}
}

func inProcessWorkloads() []workload {
	const (
		channel   = "a channel"
		copying   = "a channel, with an ID, a time and a copy"
		goChannel = "GoChannel"
		sends     = 50_000
	)
	perSend := func(send func(kfka.Message) error) (float64, error) {
		pool := newEvents(small)
		start := time.Now()
		err := sendAll(sends, pool, send)
		return float64(time.Since(start).Nanoseconds()) / sends, err
	}
	onChannel := func(name string, prepare func(kfka.Message) kfka.Message) contender {
		return contender{name, func(context.Context) (float64, error) {
			buffer := make(chan kfka.Message, sends)
			return perSend(func(msg kfka.Message) error {
				buffer <- prepare(msg)
				return nil
			})
		}}
	}
	return []workload{
		{name: "producer/send", unit: "ns", targets: []target{{0, channel}, {0, copying}}, contenders: []contender{
			{ours, func(ctx context.Context) (float64, error) {
				never := func(ctx context.Context) (kfka.MessageStore, error) {
					<-ctx.Done()
					return nil, ctx.Err()
				}
				p, err := producer.Connect(ctx, never, producer.Options{OnDrop: func(kfka.Message, error) {}})
				if err != nil {
					return 0, err
				}
				value, err := perSend(func(msg kfka.Message) error { return p.Send(ctx, msg) })
				ended, cancel := context.WithCancel(ctx)
				cancel()
				_ = p.Close(ended) // Close reports every message as lost
				return value, errors.Join(err, arrived(p.Stats().Dropped, sends))
			}},
			onChannel(channel, func(msg kfka.Message) kfka.Message { return msg }),
			onChannel(copying, func(msg kfka.Message) kfka.Message {
				msg.ID = newID()
				msg.Time = time.Now()
				msg.Payload = bytes.Clone(msg.Payload)
				msg.Properties = maps.Clone(msg.Properties)
				return msg
			}),
		}},
		{name: "pipeline-4x4", unit: "msg/s", targets: []target{{2, goChannel}}, contenders: []contender{
			{ours, kfkaPipeline}, {goChannel, goChannelPipeline},
		}},
	}
}

const pipelineMessages = 400_000

// pipeline times four senders until all their messages are handled.
func pipeline(ctx context.Context, handled *atomic.Int64, send func(sender int, msg kfka.Message) error) (float64, error) {
	pool := newEvents(small)
	return rate(pipelineMessages, func() (int64, error) {
		var g errgroup.Group
		for sender := range 4 {
			g.Go(func() error {
				return sendAll(pipelineMessages/4, pool, func(msg kfka.Message) error { return send(sender, msg) })
			})
		}
		err := errors.Join(g.Wait(), await(ctx, handled, pipelineMessages))
		return handled.Load(), err
	})
}

func kfkaPipeline(ctx context.Context) (float64, error) {
	m, err := kfka.New(ctx, memory.New())
	if err != nil {
		return 0, err
	}
	defer m.Close(ctx)
	c, err := consumer.Open(ctx, m, "workers", predicate.All(), consumer.WithPartitioner(consumer.RoundRobin()))
	if err != nil {
		return 0, err
	}
	p, err := producer.New(ctx, m, producer.Options{})
	if err != nil {
		return 0, err
	}
	var handled atomic.Int64
	var g errgroup.Group
	count := consumer.Each(func(context.Context, kfka.Message) error {
		handled.Add(1)
		return nil
	})
	g.Go(func() error { return c.Run(ctx, count, consumer.Options{Workers: 4}) })
	value, err := pipeline(ctx, &handled, func(_ int, msg kfka.Message) error { return p.Send(ctx, msg) })
	return value, errors.Join(err, p.Close(ctx), c.Close(ctx), g.Wait())
}

// goChannelPipeline has a topic for each worker, since a GoChannel subscriber takes one message at a time.
func goChannelPipeline(ctx context.Context) (float64, error) {
	channel := gochannel.NewGoChannel(gochannel.Config{OutputChannelBuffer: 1024}, nil)
	var handled atomic.Int64
	for worker := range 4 {
		msgs, err := channel.Subscribe(ctx, topicName(worker))
		if err != nil {
			return 0, err
		}
		go func() {
			for msg := range msgs {
				handled.Add(1)
				msg.Ack()
			}
		}()
	}
	names := [...]string{topicName(0), topicName(1), topicName(2), topicName(3)}
	value, err := pipeline(ctx, &handled, func(sender int, msg kfka.Message) error {
		return channel.Publish(names[sender], toWatermill([]kfka.Message{msg})...)
	})
	return value, errors.Join(err, channel.Close())
}
