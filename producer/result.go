package producer

import (
	"context"
	"errors"
	"fmt"
)

// Errors to test for with [errors.Is].
var (
	// ErrFull means that Send did not accept the message, for lack of room.
	ErrFull = errors.New("the buffer is full")
	// ErrDropped means that [DropOldest] gave the message up.
	ErrDropped = errors.New("dropped to make room")
	// ErrUnsent means that the producer was closed first. Its typed form is [UnsentError].
	ErrUnsent = errors.New("not sent before the producer closed")
	// ErrSpill means that the spill cannot be written or read. Its file is kept.
	ErrSpill = errors.New("the spill has failed")
)

// UnsentError says what Close left behind.
type UnsentError struct {
	// Saved messages are in Dir, and the next producer there sends them.
	Saved int64
	Dir   string
	// Lost messages are gone. The first few may have been committed unacknowledged.
	Lost int64
}

func (e *UnsentError) Error() string {
	if e.Saved == 0 {
		return fmt.Sprintf("%v: %d messages are lost", ErrUnsent, e.Lost)
	}
	return fmt.Sprintf("%v: %d messages are saved in %s for the next start, and %d are lost", ErrUnsent, e.Saved, e.Dir, e.Lost)
}

// Unwrap returns [ErrUnsent].
func (e *UnsentError) Unwrap() error { return ErrUnsent }

// Result is the fate of one message.
type Result struct {
	// ID is the message's, given or generated.
	ID string

	done chan struct{}
	seq  int64
	err  error
}

func newResult(id string) *Result { return &Result{ID: id, done: make(chan struct{})} }

// settle does nothing for a message that nobody tracks.
func (r *Result) settle(seq int64, err error) {
	if r != nil {
		r.seq, r.err = seq, err
		close(r.done)
	}
}

// Wait returns the message's Seq once it is committed, or why it will not be.
func (r *Result) Wait(ctx context.Context) (int64, error) {
	select {
	case <-r.done:
		return r.seq, r.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// Stats count a producer's messages.
type Stats struct {
	// Buffered are in memory now, and Spilled on disk.
	Buffered, BufferedBytes int64
	Spilled, SpilledBytes   int64
	// Sent were committed to the log, and Dropped will not be.
	Sent, SentBytes, Dropped int64
	// Err is the present trouble with the database or the spill, if any.
	Err error
}
