package write

import (
	"errors"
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

	versions VersionRule
	// numbers identify the records among the staged or scheduled rows. It is nil for a direct publish.
	numbers []int64

	// Whoever sets claimed first decides: the committer, to write the request,
	// or the caller, to withdraw it.
	claimed atomic.Bool
	// abandoned is set when the caller has left after the committer claimed it.
	abandoned atomic.Bool

	// The rest belongs to the committer until done is closed.
	predicted      bool // one of its IDs is likely to be a repeat
	maybeCommitted bool // an attempt may have been committed
	// duplicate says per record whether it repeats another message. It is nil if none does.
	duplicate []bool
	err       error
	done      chan struct{}
}

func newRequest(b Batch) *request {
	return &request{size: b.Size, generated: b.Generated, unique: b.Unique, versions: b.Versions, done: make(chan struct{})}
}

// again returns a new request that retries r, which has been answered.
func (r *request) again() *request {
	return &request{
		recs: r.recs, size: r.size, generated: r.generated, unique: r.unique, offered: r.offered, versions: r.versions,
		maybeCommitted: r.maybeCommitted, duplicate: r.duplicate, done: make(chan struct{}),
	}
}

// noteDuplicate says that record i repeats another message.
func (r *request) noteDuplicate(i int) {
	if r.duplicate == nil {
		r.duplicate = make([]bool, len(r.recs))
	}
	r.duplicate[i] = true
}

// repeat gives record i the Seq and the time of the message that has its ID.
func (r *request) repeat(i int, h holder) {
	if !r.wrote(i, h) {
		r.noteDuplicate(i)
	}
	r.recs[i].Seq = h.seq
	if !h.isStub {
		r.recs[i].Time = h.time
	}
}

// failure returns err as the request's caller must see it.
func (r *request) failure(err error) error {
	if _, told := errors.AsType[*OutcomeUnknownError](err); r.maybeCommitted && !told {
		return r.outcomeUnknown(err)
	}
	return err
}

func (r *request) receipt() Receipt { return Receipt{Records: r.recs, duplicate: r.duplicate} }

func (r *request) isGenerated(i int) bool { return r.generated != nil && r.generated[i] }

// wrote reports whether the holder of a record's ID can be that very record, from an
// attempt whose answer was lost. Another message under the same ID has a time of its own.
func (r *request) wrote(i int, h holder) bool {
	attempted := r.maybeCommitted || r.offered != nil && r.offered[i]
	return attempted && (h.isStub || h.time.Equal(r.recs[i].Time))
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

func (r *request) hasKey() bool {
	for i := range r.recs {
		if r.recs[i].Key != "" {
			return true
		}
	}
	return false
}
