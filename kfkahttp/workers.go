package kfkahttp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/app/answer"
	"github.com/kfka-go/eventlog/internal/app/selection"
	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/kfka"
)

const (
	longestWait = time.Minute
	// maxSettlement has room for the outcomes of a whole fetch, each with a long error.
	maxSettlement = 2 << 20
)

// queues has a Queue for each consumer that remote workers have used through this process.
type queues struct {
	mu     sync.Mutex
	byName map[string]*consumer.Queue
}

// use runs work on a consumer's queue, and forgets the queue if there is no such consumer.
func (qs *queues) use(m *kfka.Manager, name string, work func(*consumer.Queue) error) error {
	q, err := qs.open(m, name)
	if err != nil {
		return err
	}
	err = work(q)
	if errors.Is(err, consumer.ErrNotFound) {
		qs.mu.Lock()
		defer qs.mu.Unlock()
		delete(qs.byName, name)
	}
	return err
}

func (qs *queues) open(m *kfka.Manager, name string) (*consumer.Queue, error) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if q := qs.byName[name]; q != nil {
		return q, nil
	}
	q, err := consumer.NewQueue(m, name)
	if err != nil {
		return nil, err
	}
	if qs.byName == nil {
		qs.byName = map[string]*consumer.Queue{}
	}
	qs.byName[name] = q
	return q, nil
}

func (qs *queues) close(ctx context.Context) (err error) {
	qs.mu.Lock()
	all := maps.Clone(qs.byName)
	qs.mu.Unlock()
	for _, q := range all {
		err = errors.Join(err, q.Close(ctx))
	}
	return err
}

// fetch counts as a stream, so that a shutdown or the grant's end cuts its wait short.
func (c consumerRequest) fetch(w http.ResponseWriter, r *http.Request) error {
	ctx, leave, err := c.streams.enter(r, c.grant.Expires)
	if err != nil {
		return err
	}
	defer leave()
	c.newOutput(w).setDeadline(time.Time{}, false) // a server's WriteTimeout may be shorter than the wait
	var leased []consumer.Leased
	err = c.queues.use(c.m, c.name, func(q *consumer.Queue) (err error) {
		leased, err = q.Lease(ctx, consumer.Loan{MaxCount: c.limit, For: c.lease, Wait: c.wait})
		return err
	})
	if errors.Is(err, errors.ErrUnsupported) {
		return answer.Refuse(http.StatusConflict, "only a Go program can work for this consumer")
	}
	if err != nil && ctx.Err() == nil {
		return err
	}
	body := []byte(pageStart)
	for i, msg := range leased {
		if i > 0 {
			body = append(body, ',')
		}
		body = wire.AppendLeased(body, msg.Message, msg.Receipt, msg.Try)
	}
	body = append(body, "]}\n"...)
	held, err := c.budget.output.take(r.Context(), int64(cap(body)))
	if err != nil {
		return err
	}
	defer held.release()
	c.sendJSON(w, body, &held)
	return nil
}

// settlement keeps the kinds of outcome apart, so that a field that got lost never acknowledges.
type settlement struct {
	Ack  []string `json:"ack"`
	Fail []struct {
		Receipt    string `json:"receipt"`
		Error      string `json:"error"`
		Permanent  bool   `json:"permanent"`
		RetryAfter string `json:"retry_after"`
	} `json:"fail"`
	Extend []struct {
		Receipt string `json:"receipt"`
		Lease   string `json:"lease"`
	} `json:"extend"`
}

func parseSettlement(body []byte) ([]consumer.Outcome, error) {
	if len(body) > maxSettlement {
		return nil, answer.Refuse(http.StatusRequestEntityTooLarge, "the body is over the limit of %d bytes", maxSettlement)
	}
	var s settlement
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&s); err != nil {
		return nil, badRequest("the body must be a JSON object with ack, fail or extend: %.200v", err)
	}
	if decoder.More() {
		return nil, badRequest("the body must be one JSON object")
	}
	if n := len(s.Ack) + len(s.Fail) + len(s.Extend); n > maxLimit {
		return nil, badRequest("%d outcomes are over the limit of %d", n, maxLimit)
	}
	return s.outcomes()
}

func (s settlement) outcomes() (outcomes []consumer.Outcome, err error) {
	for _, receipt := range s.Ack {
		outcomes = append(outcomes, consumer.Outcome{Receipt: receipt})
	}
	for _, f := range s.Fail {
		cause := errors.New(f.Error)
		pause, err := selection.ParseDuration(cmp.Or(f.RetryAfter, "0s"))
		switch {
		case err != nil:
			return nil, badRequest("retry_after: %.200v", err)
		case f.Permanent && f.RetryAfter != "":
			return nil, badRequest("a failure cannot be both permanent and have retry_after")
		case f.Permanent:
			cause = consumer.Permanent(cause)
		case f.RetryAfter != "":
			cause = consumer.RetryAfter(pause, cause)
		}
		outcomes = append(outcomes, consumer.Outcome{Receipt: f.Receipt, Err: cause})
	}
	for _, e := range s.Extend {
		lease, err := selection.ParseDuration(e.Lease)
		if err != nil || lease == 0 || lease > consumer.MaxLoanTime {
			const format = "lease is %.200q, and must be a duration such as 30s, above 0 and up to %v"
			return nil, badRequest(format, e.Lease, consumer.MaxLoanTime)
		}
		outcomes = append(outcomes, consumer.Outcome{Receipt: e.Receipt, Extend: lease})
	}
	return outcomes, nil
}

func (c consumerRequest) settle(w http.ResponseWriter, r *http.Request) error {
	uploaded := lease{share: c.budget.uploads}
	defer uploaded.release()
	body, err := c.receive(w, r, &uploaded)
	if err != nil {
		return err
	}
	outcomes, err := parseSettlement(body)
	if err != nil {
		return err
	}
	return c.queues.use(c.m, c.name, func(q *consumer.Queue) error {
		stale, err := q.Settle(r.Context(), outcomes)
		if err == nil {
			answer.JSON(w, http.StatusOK, map[string][]string{"stale": append([]string{}, stale...)})
		}
		return err
	})
}
