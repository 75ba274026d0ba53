package contract

import (
	"context"
	"database/sql"
	"time"
)

// Group is one consumer.
type Group struct {
	Name       string
	Definition string // opaque; empty if there is no such consumer
	// Redriven is the last dead letter driven again. SeekTo and SeekHead are where
	// the last seek went, and the log's head then.
	Redriven, SeekTo, SeekHead int64
	Partitions                 []Partition
	// Members are the owners whose leases have not run out, sorted.
	Members []string
}

// Partition is a position, and who may move it.
type Partition struct {
	Position Position
	Owner    string
}

// Progress is new positions for the partitions of one owner.
type Progress struct {
	Name, Owner string
	Positions   map[int]Position
}

// Ledger keeps groups. Each method is durable and safe beside any other, in any
// process, and has the errors of a [Store].
type Ledger interface {
	// Groups returns the named group if it exists, or all of them, by name, if name is empty.
	Groups(ctx context.Context, name string) ([]Group, error)

	// Rewrite locks a group, lets change alter all but its name and members, and
	// stores it; an empty definition deletes it. change may be called again, and
	// does not use the store. Its error is returned, and then nothing is stored.
	Rewrite(ctx context.Context, name string, change func(*Group) error) error

	// Renew makes owner a member for that long, by the database's clock. Zero ends the lease.
	Renew(ctx context.Context, name, owner string, lease time.Duration) error

	// Claim makes owner give up all other partitions, and take those of these
	// that no other member holds. It waits for any commit that is saving one of them.
	Claim(ctx context.Context, name, owner string, partitions []int) error

	// Save moves the Seq and Excused of positions, never backwards. It fails with [ErrFenced] if one of
	// the partitions has another owner.
	Save(ctx context.Context, progress Progress) error

	// LowestPosition returns the Seq that every consumer has passed, or false if there is none.
	LowestPosition(ctx context.Context) (int64, bool, error)
}

// Transactor saves positions in a SQL transaction.
type Transactor interface {
	// SaveWith runs work and then Save in one transaction, which the database may
	// end if it lies idle for longer than idle. It returns work's error unchanged.
	SaveWith(ctx context.Context, progress Progress, idle time.Duration, work func(*sql.Tx) error) error
}
