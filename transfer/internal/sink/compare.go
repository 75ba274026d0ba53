package sink

import (
	"context"
	"errors"
	"fmt"

	"github.com/kfka-go/eventlog/transfer/internal/data"
)

// namedDifferences is how many differences a [Comparison] names.
const namedDifferences = 10

// Comparison says how a sink differs from what a source's rows would make of it.
type Comparison struct {
	// Missing counts the source's rows that the sink lacks, and Different the rows that it has with other values.
	Missing   int64 `json:"missing"`
	Different int64 `json:"different"`
	// Extra counts what only the sink has. In a log, which others publish to, that is no fault.
	Extra int64 `json:"extra"`
	// MaybeEvicted counts the missing rows that are older than messages that the log has evicted.
	MaybeEvicted int64 `json:"maybe_evicted,omitempty"`
	// First names the first faults. Without any, the two agree.
	First []Mismatch `json:"first"`
}

// Mismatch is one difference.
type Mismatch struct {
	// Row names a row, or is a message's ID.
	Row     string `json:"row"`
	Problem string `json:"problem"`
}

func (c *Comparison) name(row, problem string) {
	if len(c.First) < namedDifferences {
		c.First = append(c.First, Mismatch{row, problem})
	}
}

// Comparer is given a source's rows in the place of a sink.
type Comparer interface {
	Add(ctx context.Context, rows []data.Row) error
	// Finish follows the last rows.
	Finish(ctx context.Context) (Comparison, error)
	Close() error
}

// NewComparer returns the Comparer for a sink that has been opened for a dry run.
func NewComparer(ctx context.Context, s data.Sink) (Comparer, error) {
	if own, ok := asBuiltIn(s); ok {
		return own.comparer(ctx)
	}
	return nil, errNoReadingBack
}

var errNoReadingBack = fmt.Errorf("%w: it cannot be read back", errors.ErrUnsupported)
