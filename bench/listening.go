package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"sync/atomic"
	"time"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

// Each process publishes to endTopic last. A listener that has heard this topic from every process has heard everything.
const endTopic = "end"

// listening is a load with repeated IDs, from processes that each listen to the whole log.
type listening struct {
	Load      load
	Processes int
}

type listeningResult struct {
	loadResult
	Heard  digest
	Delays []float64 // in milliseconds, from the start of the publish
}

// digest stands for a series of messages, and depends on their order.
type digest struct {
	Count    int64
	Checksum uint32
}

func (d *digest) add(id string) {
	d.Count++
	d.Checksum = crc32.Update(d.Checksum, crc32.IEEETable, []byte(id))
}

var listeningRole = newRole("listening", func(ctx context.Context, l listening, ready func()) (listeningResult, error) {
	k, err := openKfka(ctx, l.Load.Place, nil)
	if err != nil {
		return listeningResult{}, err
	}
	r, err := l.apply(ctx, k, ready)
	return r, errors.Join(err, k.close())
})

// measure runs the processes. It checks that the table holds what was acknowledged,
// and that each listener has heard the table's rows once and in order.
func (l listening) measure(ctx context.Context, k *kfkaLog) (outcome, error) {
	results, err := listeningRole.run(ctx, l.Processes, l, nothing)
	if err != nil {
		return outcome{}, err
	}
	var table digest
	var id string
	err = scanRows(ctx, k.pool, "SELECT id FROM "+k.table+" ORDER BY seq", nil, []any{&id}, func() { table.add(id) })
	if err != nil {
		return outcome{}, err
	}
	var total loadResult
	var delays []float64
	for _, r := range results {
		if r.Heard != table {
			return outcome{}, fmt.Errorf("a listener heard %+v, but the table holds %+v", r.Heard, table)
		}
		total.Stored += r.Stored
		total.Rate += r.Rate
		delays = append(delays, r.Delays...)
	}
	if len(delays) == 0 {
		return outcome{}, errors.New("no delivery was timed; raise --time")
	}
	o := timesOf(delays)
	o.rate = total.Rate
	return o, arrived(table.Count, total.Stored)
}

func (l listening) apply(ctx context.Context, k *kfkaLog, ready func()) (listeningResult, error) {
	rec := &recorder{running: l.Processes, complete: make(chan struct{})}
	listener, err := k.AddListener(ctx, predicate.All().FromStart(), rec.handle)
	if err != nil {
		return listeningResult{}, err
	}
	defer listener.Close()
	publisher := &repeater{kfkaLog: k}
	sent, err := l.Load.apply(ctx, publisher, func() {
		ready()
		rec.start.Store(time.Now().UnixMicro())
	})
	if err != nil {
		return listeningResult{}, err
	}
	sent.Stored -= publisher.repeats
	if _, err := k.Publish(ctx, kfka.Message{Topic: endTopic}); err != nil {
		return listeningResult{}, err
	}
	sent.Stored++

	select {
	case <-rec.complete:
	case <-listener.Done():
		return listeningResult{}, fmt.Errorf("the listener ended early: %w", listener.Err())
	case <-time.After(time.Minute):
		return listeningResult{}, errors.New("the listener has not heard the end of every process after a minute")
	}
	listener.Close()
	<-listener.Done()
	return listeningResult{loadResult: sent, Heard: rec.heard, Delays: rec.delays}, nil
}

// recorder notes what a listener hears.
type recorder struct {
	start    atomic.Int64  // when the timed run began, in Unix microseconds; zero during the warm-up
	running  int           // how many processes have not been heard to end
	complete chan struct{} // closed when every process has been heard to end
	heard    digest
	delays   []float64
}

func (r *recorder) handle(_ context.Context, msg kfka.Message) error {
	r.heard.add(msg.ID)
	if msg.Topic == endTopic {
		r.running--
		if r.running == 0 {
			close(r.complete)
		}
		return nil
	}
	if start := r.start.Load(); start != 0 && msg.Time.UnixMicro() >= start {
		r.delays = append(r.delays, millis(time.Since(msg.Time)))
	}
	return nil
}
