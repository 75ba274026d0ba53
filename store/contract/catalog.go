package contract

import "context"

// Catalog answers questions about topics without reading their records. Rows count whether they have expired or not.
type Catalog interface {
	// Topics returns the first topics that have rows, begin with prefix and sort above after, in the order of their bytes.
	Topics(ctx context.Context, prefix, after string, limit int) ([]string, error)

	// Tallies sums up the last rows of each range, in the order given. Each range has a Topic.
	Tallies(ctx context.Context, ranges []Range) ([]Tally, error)
}

// Tally sums up some rows. It is zero if there are none.
type Tally struct {
	Count, Bytes      int64
	FirstSeq, LastSeq int64
}
