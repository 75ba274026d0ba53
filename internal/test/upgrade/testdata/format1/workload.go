package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

// pace leaves the machine to the migration between two rounds of a job.
const pace = 5 * time.Millisecond

type report struct {
	Published    map[string]int64 // the Seqs of the acknowledged IDs
	Staged       []string         // the IDs of committed transactions
	Listened     []int64
	Consumed     []int64
	Rounds       map[string]int    // by job, those that succeeded
	Failures     map[string]string // by job, the error of its last round
	LastAck      time.Time
	LongestPause time.Duration // between two acknowledged publishes
}

// workload is a service that goes on whatever fails.
type workload struct {
	mu   sync.Mutex
	seen report
}

func (w *workload) note(change func(*report)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.seen)
}

func (w *workload) report() (r report) {
	w.note(func(seen *report) {
		r = *seen
		r.Published = maps.Clone(r.Published)
		r.Rounds = maps.Clone(r.Rounds)
		r.Failures = maps.Clone(r.Failures)
	})
	return r
}

// work starts the named jobs.
func (p *program) work(names []string) error {
	m, err := kfka.New(ctx, p.store, quiet)
	if err != nil {
		return err
	}
	w := &workload{seen: report{Published: map[string]int64{}, Rounds: map[string]int{}, Failures: map[string]string{}}}
	p.workload = w
	jobs := map[string]func(round int) error{
		"publish": func(round int) error { return w.publish(m, fmt.Sprint("old-", round)) },
		"stage":   func(round int) error { return w.stage(p, fmt.Sprint("old-tx-", round)) },
		"listen":  func(int) error { return w.listen(m) },
		"consume": func(int) error { return w.consume(m) },
		"evict": func(int) error {
			if err := p.fill(3, "short"); err != nil {
				return err
			}
			_, err := p.expire("short")
			return err
		},
	}
	for _, name := range names {
		go w.repeat(name, jobs[name])
	}
	return nil
}

func (w *workload) repeat(name string, job func(round int) error) {
	for round := 0; ; round++ {
		err := job(round)
		w.note(func(r *report) {
			if err != nil {
				r.Failures[name] = err.Error()
				return
			}
			delete(r.Failures, name)
			r.Rounds[name]++
		})
		time.Sleep(pace)
	}
}

func (w *workload) publish(m *kfka.Manager, id string) error {
	msg, err := m.Publish(ctx, message(id, "orders"))
	if err != nil {
		return err
	}
	w.note(func(r *report) {
		r.Published[id] = msg.Seq
		if !r.LastAck.IsZero() {
			r.LongestPause = max(r.LongestPause, time.Since(r.LastAck))
		}
		r.LastAck = time.Now()
	})
	return nil
}

func (w *workload) stage(p *program, id string) error {
	first := message(id+"-a", "orders")
	second := message(id+"-b", "orders")
	if err := p.stage(first, second); err != nil {
		return err
	}
	w.note(func(r *report) { r.Staged = append(r.Staged, first.ID, second.ID) })
	return nil
}

// listen resumes after the last message that it has had.
func (w *workload) listen(m *kfka.Manager) error {
	var after int64
	if had := w.report().Listened; len(had) > 0 {
		after = slices.Max(had)
	}
	listener, err := m.AddListener(ctx, predicate.Topic("orders").After(after), func(_ context.Context, msg kfka.Message) error {
		w.note(func(r *report) { r.Listened = append(r.Listened, msg.Seq) })
		return nil
	})
	if err != nil {
		return err
	}
	<-listener.Done()
	return listener.Err()
}

func (w *workload) consume(m *kfka.Manager) error {
	c, err := consumer.Open(ctx, m, "audit", predicate.Topic("orders").FromStart(), consumer.WithLease(2*time.Second))
	if err != nil {
		return err
	}
	defer c.Close(ctx)
	return c.Run(ctx, consumer.Each(func(_ context.Context, msg kfka.Message) error {
		w.note(func(r *report) { r.Consumed = append(r.Consumed, msg.Seq) })
		return nil
	}), consumer.Options{})
}
