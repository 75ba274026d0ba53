package contract

import (
	"time"

	"github.com/kfka-go/eventlog/predicate"
)

// Limits on a batch, and on all that one transaction stages.
const (
	MaxBatchRecords = 1_000_000
	MaxBatchBytes   = 256 << 20
)

// Record is a message as it is stored.
type Record struct {
	Seq   int64
	ID    string
	Topic string
	Key   string
	Type  string
	Time  time.Time // in UTC, to the microsecond
	// Only a record with a key has a Version, or is a Tombstone.
	Version   int64
	Tombstone bool
	// Properties is a JSON object, which a store must keep byte for byte.
	Properties string
	// Encoding names the payload's compressor, or is empty.
	Encoding string
	Payload  []byte
}

// Size is what the record adds to the log's totals, and to retention by bytes.
func (r *Record) Size() int {
	return len(r.ID) + len(r.Topic) + len(r.Key) + len(r.Type) + len(r.Properties) + len(r.Payload)
}

// RecordOverhead is roughly the memory that a record takes besides its Size.
const RecordOverhead = 192

// Footprint returns roughly the memory that the records take.
func Footprint(recs []Record) (bytes int) {
	for i := range recs {
		bytes += recs[i].Size() + RecordOverhead
	}
	return bytes
}

// Matches reports whether the record passes the filter.
func (r *Record) Matches(filter predicate.Predicate) bool {
	return filter.Matches(predicate.Fields{Topic: r.Topic, Key: r.Key, Type: r.Type, Stored: r.Properties})
}

// Query asks for records with After < Seq <= Through that pass Filter.
type Query struct {
	Filter         predicate.Predicate // its start position is ignored
	After, Through int64
	Backward       bool // newest first
	// Seqs, unless nil, are the only Seqs that are wanted of the range. They are in order.
	Seqs []int64
	// A page ends with the record that reaches either limit. Both are above 0.
	MaxRecords, MaxBytes int
	// NoPayload allows the store to leave the payloads out.
	NoPayload bool
	// WithState asks for Page.State.
	WithState bool
	// Unsettled says that the range may not be settled. The page then has what
	// is committed by now, and a number that it lacks may still come.
	Unsettled bool
}

// Page is the answer to a [Query]. A store may stop early, even with no
// records, to keep its statements short, as long as it makes progress.
type Page struct {
	Records []Record
	// Rest is the query with its range cut to what has not been searched yet.
	Rest Query
	// State is the log's state as the same server has it after the search. The horizon
	// moves before any row is evicted, so if the horizon shows no loss, the page is whole.
	State State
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

// Range asks for the first Limit entries with After < Seq <= Through, which are settled.
type Range struct {
	Topic          string // empty for every topic
	After, Through int64
	Limit          int
}

// Entry is what retention knows of a row.
type Entry struct {
	Seq   int64
	Topic string
	Size  int64
	// Appended is the database's clock at the time of appending. It need not rise with Seq.
	Appended time.Time
}

// Removal asks to delete the rows with After < Seq <= Through that pass Filter, and
// that the stored horizon hides. The range is settled.
type Removal struct {
	Filter         predicate.Predicate
	After, Through int64
}

// Removed is the result of one step of a [Removal].
type Removed struct {
	Count int64 // the rows that this step deleted
	// Through is how far the step came. It is above the Removal's After.
	Through int64
}
