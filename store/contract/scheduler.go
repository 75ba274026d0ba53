package contract

import (
	"context"
	"time"

	"github.com/kfka-go/eventlog/predicate"
)

// Scheduler keeps records out of the log until a [Commit] replaces them. Each waits
// under a number above 0, which stands in for its Seq.
//
// A method that takes a transaction works inside it, or by itself if the transaction is nil.
type Scheduler interface {
	// Schedule durably adds all of recs or none. It fails with [ErrDuplicateID] if one of
	// the IDs is scheduled already.
	Schedule(ctx context.Context, tx Tx, recs []Scheduled) error

	// LookupScheduled is [Outbox.LookupBeside] that also finds scheduled records and their
	// stubs, with a Seq of 0. It cannot miss a record that enters the log meanwhile.
	LookupScheduled(ctx context.Context, tx Tx, ids []string, found func(Record)) (Horizon, error)

	// Cancel deletes the scheduled record with the ID, and reports whether there was one.
	Cancel(ctx context.Context, tx Tx, id string) (bool, error)

	// Scheduled returns the first records that match q, by their times and then their numbers.
	Scheduled(ctx context.Context, q ScheduleQuery) ([]Scheduled, error)

	// EraseScheduled turns the records with these numbers into stubs, which are never due,
	// and returns how many there were.
	EraseScheduled(ctx context.Context, numbers []int64) (int64, error)
}

// Scheduled is a record that waits for its time.
type Scheduled struct {
	Record
	Due time.Time // in UTC, to the microsecond
}

// Place returns where the record stands in the schedule.
func (s *Scheduled) Place() Place { return Place{Due: s.Due, Number: s.Seq} }

// Place is a position in the schedule. Its zero value is before the first record.
type Place struct {
	Due    time.Time
	Number int64
}

// ScheduleQuery asks for the scheduled records after a place that pass Filter.
type ScheduleQuery struct {
	Filter predicate.Predicate
	After  Place
	// DueBy, unless zero, leaves out the records that are due later.
	DueBy time.Time
	// A page ends with the record that reaches either limit. Only an empty page marks the end.
	MaxRecords, MaxBytes int
}
