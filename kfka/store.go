package kfka

import (
	"context"
	"errors"
	"time"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/props"
	"github.com/kfka-go/eventlog/predicate"
)

// MessageStore keeps the rows of one log. Package storetest checks an
// implementation against this contract.
//
// A store does not hide expired rows, batch, cache or wait for a database that
// is away: the Manager does. Every method may run at the same time as any other,
// in this process or another, and sees every commit that finished before it began.
// It does not wait for ever for an answer, and while the database is away its
// errors wrap [ErrUnavailable].
type MessageStore interface {
	evict.Store

	// Append durably stores all of recs or none, under the Seqs first, first+1
	// and so on, directly after the head. No reader sees a Seq before all lower
	// ones. It ignores Record.Seq, and neither changes nor keeps recs.
	//
	// The error wraps [ErrDuplicateID] if an ID is taken or repeated,
	// [ErrUnavailable] if another attempt may succeed, and [ErrOutcomeUnknown]
	// if the commit may have happened. Any other error is a refusal for good.
	Append(ctx context.Context, recs []Record) (first int64, err error)

	// Read returns the first records that match q, in its direction. The caller
	// owns them. No query stays open after it returns, and however large the
	// records are, little more than the page is fetched.
	Read(ctx context.Context, q Query) (Page, error)

	// Lookup calls found with each record that has one of the IDs, in any order
	// and perhaps more than once. found owns the record, and does not use the store.
	Lookup(ctx context.Context, ids []string, found func(Record)) error

	// SeqBefore returns a Seq such that exactly the rows above it were appended
	// at or after t, by the database's clock.
	SeqBefore(ctx context.Context, t time.Time) (int64, error)
}

// ErrDuplicateID is how a [MessageStore] refuses an ID that it holds. Callers of
// a Manager never see it.
var ErrDuplicateID = errors.New("duplicate ID")

// Record is a message as it is stored.
type Record struct {
	Seq   int64
	ID    string
	Topic string
	Type  string
	Time  time.Time // in UTC, to the microsecond
	// Properties is a JSON object, which a store must keep byte for byte.
	Properties string
	// Encoding names the payload's [Compressor], or is empty.
	Encoding string
	Payload  []byte
}

// Size is what the record adds to [Stats].Bytes and to retention by bytes.
func (r *Record) Size() int {
	return len(r.ID) + len(r.Topic) + len(r.Type) + len(r.Properties) + len(r.Payload)
}

// Matches reports whether the record passes the filter.
func (r *Record) Matches(filter predicate.Predicate) bool {
	return filter.Match(r.Topic, r.Type, func(name string) (string, bool) { return props.Get(r.Properties, name) })
}

// recordOverhead is roughly the memory that a record takes besides its Size.
const recordOverhead = 160

func footprint(recs []Record) (bytes int) {
	for i := range recs {
		bytes += recs[i].Size() + recordOverhead
	}
	return bytes
}

// Query asks for records with After < Seq <= Through that pass Filter.
type Query struct {
	Filter         predicate.Predicate // its start position is ignored
	After, Through int64
	Backward       bool // newest first
	// A page ends with the record that reaches either limit. Both are above 0.
	MaxRecords, MaxBytes int
	// NoPayload allows the store to leave the payloads out.
	NoPayload bool
	// WithState asks for Page.State.
	WithState bool
}

// Page is the answer to a [Query]. A store may stop early, even with no
// records, to keep its statements short, as long as it makes progress.
type Page struct {
	Records []Record
	// Rest is the query with its range cut to what has not been searched yet.
	Rest Query
	// State is the log's as the same server has it after the search. The horizon
	// moves before any row is deleted, so if that shows no loss, the page is whole.
	State evict.State
}

// Done reports whether the range is empty.
func (q Query) Done() bool { return q.After >= q.Through }

// Past returns q without the part of its range up to and including seq, in its direction.
func (q Query) Past(seq int64) Query {
	if q.Backward {
		q.Through = seq - 1
	} else {
		q.After = seq
	}
	return q
}

// Last returns the last Seq of the range, in the query's direction.
func (q Query) Last() int64 {
	if q.Backward {
		return q.After + 1
	}
	return q.Through
}

// Confirmer is a [MessageStore] in which a commit can be seen before it is durable,
// as when the wait for a replica was cut short.
type Confirmer interface {
	// Confirm returns once all that has been committed is as durable as an Append
	// makes it. It fails as Append does.
	Confirm(ctx context.Context) error
}

// Notifier is a [MessageStore] that can tell when another process may have
// appended. That only saves waiting for the next poll, so it may miss or invent.
type Notifier interface {
	// Watch calls hint until ctx ends, or until it finds that it cannot work.
	Watch(ctx context.Context, hint func())
}
