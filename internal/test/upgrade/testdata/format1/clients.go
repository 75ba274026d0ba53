package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"sync"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkahttp"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/producer"
	"github.com/kfka-go/eventlog/transfer"
)

// consume fails on the ID "poison" and hangs on the ID "stuck". It stops once the
// other partition has passed that, and returns the IDs that it has handled.
func (p *program) consume() (handled []string, err error) {
	stuck, err := p.m.Get(ctx, "stuck")
	if err != nil {
		return nil, err
	}
	c, err := consumer.Open(ctx, p.m, "mailer", predicate.Topic("orders").FromStart(),
		consumer.WithPartitions(2), consumer.WithPartitioner(consumer.ByProperty("user")))
	if err != nil {
		return nil, err
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	var mu sync.Mutex
	var arrived sync.WaitGroup
	arrived.Add(2)
	arriveStuck := sync.OnceFunc(arrived.Done)
	arrivePast := sync.OnceFunc(arrived.Done)
	go func() {
		arrived.Wait()
		stop()
	}()
	handle := func(_ context.Context, msg kfka.Message) error {
		switch {
		case msg.ID == "poison":
			return errors.New("poison")
		case msg.ID == "stuck":
			arriveStuck()
			<-running.Done()
			return running.Err()
		case msg.Seq > stuck.Seq:
			arrivePast()
		}
		mu.Lock()
		defer mu.Unlock()
		handled = append(handled, msg.ID)
		return nil
	}
	err = c.Run(running, consumer.Each(handle), consumer.Options{Workers: 2, MaxTries: 2, DeadLetterTopic: "dead"})
	if errors.Is(err, context.Canceled) {
		err = nil
	}
	return handled, errors.Join(err, c.Close(ctx))
}

func (p *program) serve() (url string, err error) {
	handler, err := kfkahttp.NewHandler(p.m, kfkahttp.AllowAll)
	if err != nil {
		return "", err
	}
	return httptest.NewServer(handler).URL, nil
}

// spill leaves messages in the folder of a producer that never reached its database.
func spill(dir string, ids []string) error {
	unreachable := func(context.Context) (kfka.MessageStore, error) { return nil, kfka.ErrUnavailable }
	sender, err := producer.Connect(ctx, unreachable, producer.Options{SpillDir: dir, SpillMode: producer.Durable}, quiet)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if err := sender.Send(ctx, message(id, "spilled")); err != nil {
			return err
		}
	}
	ended, end := context.WithCancel(ctx)
	end()
	err = sender.Close(ended)
	if unsent, ok := errors.AsType[*producer.UnsentError](err); ok && unsent.Saved == int64(len(ids)) {
		return nil
	}
	return fmt.Errorf("the spill does not have the messages: %w", err)
}

func (p *program) transfer(file, checkpoint string) (transfer.Report, error) {
	return transfer.Task{
		Source:     &transfer.LogSource{Manager: p.m, Filter: predicate.Topic("orders").FromStart()},
		Sinks:      []transfer.Sink{&transfer.FileSink{Path: file}},
		Checkpoint: checkpoint,
	}.Run(ctx)
}
