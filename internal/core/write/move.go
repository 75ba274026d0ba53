package write

import (
	"context"
	"errors"

	"github.com/kfka-go/eventlog/internal/base/batch"
	"github.com/kfka-go/eventlog/store/contract"
)

// A move appends records that wait in the database, staged or scheduled, and deletes them in
// the same commit. If several processes race, only one succeeds.

// moveRecords is how many records one move takes on, besides the rest of a transaction.
const moveRecords = 1000

// source is where the records of a move wait.
type source struct {
	what      string // names the records in a line for the logger
	replacing func(numbers []int64) contract.Commit
}

var (
	fromStaged   = source{"the messages of a committed transaction", func(n []int64) contract.Commit { return contract.Commit{Unstage: n} }}
	fromSchedule = source{"scheduled messages", func(n []int64) contract.Commit { return contract.Commit{Unschedule: n} }}
)

// waitingRequest returns records that enter the log together, each with its number as its Seq.
func waitingRequest(recs []contract.Record) *request {
	req := &request{recs: recs, size: contract.Footprint(recs), versions: claimed}
	for i := range recs {
		req.numbers = append(req.numbers, recs[i].Seq)
	}
	return req
}

// move appends the requests in order, and rejects the requests that the log refuses.
func (w *Writer) move(ctx context.Context, from source, group []*request, isFirst bool) error {
	return batch.Bisect(group, func(part []*request) (refused []*request, err error) {
		err = w.moveTogether(ctx, from, part, isFirst)
		if errors.Is(err, contract.ErrInvalidMessage) && len(part) > 1 {
			return part, nil
		}
		return nil, err
	})
}

func (w *Writer) moveTogether(ctx context.Context, from source, group []*request, isFirst bool) error {
	var numbers []int64
	for _, req := range group {
		numbers = append(numbers, req.numbers...)
	}
	c := from.replacing(numbers)
	_, err := w.attempt(ctx, group, c, w.repeats.predicts(group), isFirst)
	if errors.Is(err, contract.ErrDuplicateID) {
		_, err = w.attempt(ctx, group, c, true, isFirst)
	}
	if len(group) == 1 && errors.Is(err, contract.ErrInvalidMessage) {
		group[0].err = err
		err = w.reject(ctx, group, c)
	}
	if err != nil {
		return err
	}
	for _, req := range group {
		if req.err != nil {
			w.cfg.Logger.Error("kfka: "+from.what+" were rejected, and are kept",
				"count", len(req.recs), "first_id", req.recs[0].ID, "reason", req.err)
		}
	}
	return nil
}

func (w *Writer) reject(ctx context.Context, group []*request, c contract.Commit) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTime(group, false))
	defer cancel()
	c.Reject = rejections(group)
	return w.commit(ctx, c, plan{})
}

// rejections returns every record of the requests that have failed.
func rejections(group []*request) (rejected []contract.Rejection) {
	for _, req := range group {
		if req.err == nil {
			continue
		}
		reason := req.err.Error()
		for _, r := range req.recs {
			rejected = append(rejected, contract.Rejection{Record: r, Reason: reason})
		}
	}
	return rejected
}
