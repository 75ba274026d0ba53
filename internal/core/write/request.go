package write

import (
	"sync/atomic"

	"github.com/kfka-go/eventlog/store/contract"
)

// request is records that enter the log together or not at all.
type request struct {
	recs []contract.Record
	size int
	// generated says per record whether its ID was generated. It is nil if that is not known.
	generated []bool
	unique    bool // no ID can be in use, but by an earlier attempt of this request
	// offered says per record whether an earlier call may have committed it. It is nil if none can have.
	offered []bool

	// Whoever sets claimed first decides: the committer, to write the request,
	// or the caller, to withdraw it.
	claimed atomic.Bool
	// abandoned is set when the caller has left after the committer claimed it.
	abandoned atomic.Bool

	// The rest belongs to the committer until done is closed.
	foreseen bool // one of its IDs is likely to be a repeat
	doubtful bool // an attempt may have been committed
	err      error
	done     chan struct{}
}

func newRequest(b Batch) *request {
	return &request{size: b.Size, generated: b.Generated, unique: b.Unique, done: make(chan struct{})}
}

func (r *request) isGenerated(i int) bool { return r.generated != nil && r.generated[i] }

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

func (r *request) isDone() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// weight lets a request larger than the queue through, on its own.
func (r *request) weight() int64 { return int64(min(r.size, queueBytes)) }
