package kfka

import "sync/atomic"

// request is one call of Publish or PublishAll.
type request struct {
	recs  []Record
	fresh []bool // per record: its ID was generated, and not given
	// offered says per record whether an earlier call may have committed it. It is nil if none can have.
	offered []bool
	size    int

	// Whoever sets claimed first decides: the committer, to write the request,
	// or the caller, to withdraw it.
	claimed atomic.Bool
	// abandoned is set when the caller has left after the committer claimed it.
	abandoned atomic.Bool

	// The rest belongs to the committer until done is closed.
	doubtful bool // an attempt may have been committed
	err      error
	after    []*request // of a group's first: those to settle before the group is written
	done     chan struct{}
}

// wrote reports whether the holder of a record's ID can be that very record, from an
// attempt whose answer was lost. Another message under the same ID has a time of its own.
func (r *request) wrote(i int, h holder) bool {
	attempted := r.doubtful || r.offered != nil && r.offered[i]
	return attempted && h.time.Equal(r.recs[i].Time)
}

func (r *request) outcomeUnknown(cause error) error {
	ids := make([]string, len(r.recs))
	for i := range r.recs {
		ids[i] = r.recs[i].ID
	}
	return &OutcomeUnknownError{IDs: ids, Err: cause}
}

func (r *request) settled() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// weight lets a request larger than the queue through, on its own.
func weight(req *request) int64 { return int64(min(req.size, queueBytes)) }
