package kfka

import (
	"context"
	"time"

	"github.com/kfka-go/eventlog/evict"
)

// Mover is a [MessageStore] whose log package transfer can copy exactly: with its
// Seqs, its times of appending and its identity.
type Mover interface {
	// Export returns the first few rows with after < Seq <= through, expired or not.
	Export(ctx context.Context, after, through int64) ([]StoredRecord, error)
	// Import stores all of rows as they are, or none. Nobody else uses the log meanwhile.
	Import(ctx context.Context, rows []StoredRecord) error
	// Adopt gives the log the identity, the horizon and at least the tip of st.
	Adopt(ctx context.Context, st evict.State) error
}

// StoredRecord is a record with what the store has added to it.
type StoredRecord struct {
	Record
	Appended time.Time
	Total    int64
}
