package contract

import (
	"context"
	"time"
)

// A row that is removed on purpose leaves a stub: a [Record] with its Seq and its ID, no
// topic, and the cause as its type. A stub keeps the ID taken, so that a late retry does
// not bring the message back. Only look-ups by ID return it.

// Cause is why a row has been removed.
type Cause string

// The causes.
const (
	Erased    Cause = "erased"
	Compacted Cause = "compacted"
)

// Stub returns what stays of a removed record.
func Stub(seq int64, id string, cause Cause) Record {
	return Record{Seq: seq, ID: id, Type: string(cause), Time: time.UnixMicro(0).UTC()}
}

// IsStub reports whether the record is what stays of a removed record.
func (r *Record) IsStub() bool { return r.Topic == "" }

// Remover removes rows from the middle of a log.
type Remover interface {
	// Discard turns the rows that still exist into stubs, in short steps, and returns
	// how many there were. No Seq is given out again.
	Discard(ctx context.Context, d Discard) (int64, error)

	// Causes returns the cause for each of the Seqs whose row is a stub.
	Causes(ctx context.Context, seqs []int64) (map[int64]Cause, error)

	// Purge deletes the stubs that p asks for, in short steps.
	Purge(ctx context.Context, p Purge) error
}

// Discard asks to remove rows, whether they have expired or not.
type Discard struct {
	Seqs  []int64 // in order
	Cause Cause
	// Settled is at least the last of Seqs. The stored mark is raised to it first.
	Settled int64
	// Account is called for each step that finds rows, while the horizon is locked. What it
	// makes of the horizon is stored with the step, under the next Version. It may be called
	// again, and does not use the store. Its error undoes the step, and is returned.
	Account func(h *Horizon, rows []Entry) error
}

// Purge asks to delete the stubs of one cause that were made before a time, up to a Seq.
type Purge struct {
	Cause   Cause
	Before  time.Time
	Through int64
}
