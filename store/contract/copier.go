package contract

import (
	"context"
	"time"
)

// Copier copies a log with its Seqs, its times of appending and its identity.
type Copier interface {
	// Export returns the first few rows with after < Seq <= through, expired or not.
	Export(ctx context.Context, after, through int64) ([]Row, error)
	// Import stores all of rows as they are, or none. Nobody else writes to the log meanwhile.
	Import(ctx context.Context, rows []Row) error
	// ExportStubs returns the first few stubs above a Seq, each with the time of its removal.
	ExportStubs(ctx context.Context, after int64) ([]Row, error)
	// ImportStubs stores stubs. The stub of an erasure replaces its row; any other stub is left out if its row exists.
	ImportStubs(ctx context.Context, stubs []Row) error
	// ExportVersions returns the first few versions whose digests are above after.
	ExportVersions(ctx context.Context, after string) ([]KeyVersion, error)
	// ImportVersions stores versions in the place of the versions that their keys have.
	ImportVersions(ctx context.Context, versions []KeyVersion) error
	// ExportSchedule returns the first few scheduled records and their stubs, above a number.
	// A stub has no time.
	ExportSchedule(ctx context.Context, after int64) ([]Scheduled, error)
	// ImportSchedule adds what ExportSchedule has returned, and ClearSchedule deletes the whole schedule.
	ImportSchedule(ctx context.Context, recs []Scheduled) error
	ClearSchedule(ctx context.Context) error
	// Adopt gives the log the identity, the horizon and the settled mark of st.
	Adopt(ctx context.Context, st State) error
}

// Row is a record with what the store has added to it.
type Row struct {
	Record
	Appended time.Time
}

// KeyVersion is a key's version as it is stored: under a digest of the topic and the key.
type KeyVersion struct {
	Digest  string
	Version int64
}
