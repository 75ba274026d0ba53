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
	// Revision changes when the members must look at the group again, and Edits when they
	// must also forget what they have read.
	Revision, Edits int64
	// Redriven, SeekTo and SeekHead say which dead letters of format 1 are settled.
	Redriven, SeekTo, SeekHead int64
	Partitions                 []Partition
	Members                    []Member // by ID, also those whose leases have run out
	// Now is the database's clock.
	Now time.Time
}

// PositionOf returns how far a partition has come: to its own Position, or to its owner's if that is further.
func (g *Group) PositionOf(part int) Position {
	p := g.Partitions[part]
	for _, m := range g.Members {
		if m.ID == p.Owner && m.Position.Seq > p.Position.Seq {
			return m.Position
		}
	}
	return p.Position
}

// Partition is a share of the messages.
type Partition struct {
	Position Position
	Owner    string
}

// Member is a process that runs a consumer.
type Member struct {
	ID string // unique over all groups
	// Role is opaque.
	Role string
	// Term is unique, and changes with the member's partitions. A position from another term is not stored.
	Term     string
	Expires  time.Time
	Position Position
}

// Ack is a set of Seqs that a consumer has passed out of turn.
type Ack struct {
	ID   int64 // unique
	Last int64 // the highest of the Seqs
	Seqs string
	// Final says that the messages are done even if they have a [Delivery].
	Final bool
}

// Progress renews a member's lease, and stores how far the member has come.
type Progress struct {
	Name, Member string
	Lease        time.Duration
	// Position is stored if it is further, and of the member's Term.
	Position Position
	Term     string
	Ack      Ack // unless its Last is 0
}

// Pulse is what the members of a group watch.
type Pulse struct {
	Revision int64
	// HasExpired says that a member's lease has run out.
	HasExpired bool
	// DueIn is how long it is until the first delivery is [Due], if there is one.
	DueIn *time.Duration
}

// Ledger keeps groups. Each method is durable and safe beside any other, in any
// process, and has the errors of a [Store].
type Ledger interface {
	// Groups returns the named group if it exists, or all of them, by name, if name is empty.
	Groups(ctx context.Context, name string) ([]Group, error)

	// Update locks a group against every other Update, and stores all that change does
	// to its book, or nothing. An empty definition deletes the group and all that it has.
	// change may be called again, and uses the store only through the book. Its error is returned.
	Update(ctx context.Context, name string, change func(Book) error) error

	// View lets look read a group's book, which may change meanwhile.
	View(ctx context.Context, name string, look func(Book) error) error

	// Save stores the progress of members, and returns the IDs of the members that do not exist,
	// of which it stores nothing. It may be repeated, and does not wait for an Update.
	Save(ctx context.Context, all []Progress) (fenced []string, err error)

	// Pulses returns the pulse of each group, by the group's name.
	Pulses(ctx context.Context) (map[string]Pulse, error)

	// LowestPosition returns the Seq that every consumer has passed, or false if there is no consumer.
	LowestPosition(ctx context.Context) (int64, bool, error)
}

// Transactor adds an [Ack] to the transaction in which a handler works. If the member does not
// exist it fails with [ErrFenced], and an Update that removes the member waits for the commit.
//
// The database may end a transaction that lies idle for longer than the progress's Lease; its
// Position is ignored. An error of work is returned unchanged.
type Transactor interface {
	// Transact runs work in a transaction of the store's.
	Transact(ctx context.Context, p Progress, work func(*sql.Tx) error) error
	// Finish runs work, and commits a transaction that its caller has begun.
	Finish(ctx context.Context, tx Tx, p Progress, work func() error) error
}
