// Package contract says what a store must do for a kfka.Manager. Only those who
// write or wrap a store need it. Package storetest checks all of it.
//
// A log's Seqs rise, and may have holes. A number is settled once its record is
// committed or can never be. A store whose commits overlap shows some records
// before all lower numbers are settled; [State] says how far they are.
package contract

import (
	"context"
	"time"
)

// Store keeps the rows of one log. Programs know it as kfka.MessageStore.
//
// A store does not hide expired rows, batch, cache or wait for a database that
// is away: the Manager does. Every method may run at the same time as any other,
// in this process or another, and sees every commit that finished before it began.
// It does not wait for ever for an answer, and while the database is away its
// errors wrap [ErrUnavailable].
type Store interface {
	// State returns one consistent view of the log.
	State(ctx context.Context) (State, error)

	// Commit durably does all of c or none. The records get the Seqs first, first+1
	// and so on, which are above those of every commit that finished before the call.
	// It ignores Record.Seq, and neither changes nor keeps c. An empty commit
	// returns once all that can be read is as durable as a commit makes it.
	//
	// The error wraps [ErrDuplicateID] if an ID is taken or repeated, [ErrUnstaged]
	// if a record to be replaced is gone, [ErrUnavailable] if another attempt may succeed,
	// and [ErrOutcomeUnknown] if the commit may have happened. Any other error but
	// those of [Commit.Claims] is a refusal for good.
	Commit(ctx context.Context, c Commit) (first int64, err error)

	// Read returns the first records that match q, in its direction, and none is
	// missing from the range that the page covers. The caller owns them. No query
	// stays open after it returns, and however large the records are, little more
	// than the page is fetched.
	Read(ctx context.Context, q Query) (Page, error)

	// Lookup calls found with each record that has one of the IDs, or its stub, in any
	// order and perhaps more than once. found owns the record, and does not use the store.
	Lookup(ctx context.Context, ids []string, found func(Record)) error

	// SeqBefore returns the Seq before the first row that was appended at or after t,
	// by the database's clock. A row from the future is as old as the next that is not.
	SeqBefore(ctx context.Context, t time.Time) (int64, error)

	// Entries returns the first rows of each range, expired or not, in any order.
	Entries(ctx context.Context, ranges ...Range) ([]Entry, error)

	// SaveHorizon stores st.Horizon if the stored Version is one less, and reports
	// whether it was. It also raises the stored mark to st.Settled.
	SaveHorizon(ctx context.Context, st State) (bool, error)

	// Remove deletes the first few rows that r asks for, in one short step. No
	// Seq is given out again.
	Remove(ctx context.Context, r Removal) (Removed, error)

	// Abilities returns what else the store can do. It is the same at each call.
	Abilities() Abilities
}

// Abilities are the optional parts of a store. A store that embeds another has
// them too. A Manager refuses, by the field's name, what needs an ability that is nil.
type Abilities struct {
	// Outbox serves PublishTx.
	Outbox Outbox
	// Keys serves versions, and reads that start with the latest of each key.
	Keys Keys
	// Remover serves erasure and compaction.
	Remover Remover
	// Scheduler serves Schedule and Cancel.
	Scheduler Scheduler
	// Ledger serves consumers, and retention that waits for them.
	Ledger Ledger
	// Transactor serves consumers' handlers that run in a SQL transaction.
	Transactor Transactor
	// Catalog saves Topics from reading the whole log.
	Catalog Catalog
	// Settler is required of a store whose State.Settled can be behind State.Last.
	Settler Settler
	// Notifier saves listeners the wait for the next poll.
	Notifier Notifier
	// Copier lets package transfer copy a log exactly.
	Copier Copier
	// Concurrent says that several commits at once end sooner than in turn.
	Concurrent bool
}

// Commit is one atomic write.
type Commit struct {
	Records []Record
	// Claims has at most one claim for each key, and needs Records. They fail the commit before it
	// draws a number: with a [*ClaimError], with [ErrKeyStaged], or with [ErrKeyHeld] instead of a long wait.
	Claims []Claim
	// Unstage and Unschedule have the numbers of the records that this commit replaces.
	Unstage, Unschedule []int64
	// Reject has the replaced records that are kept apart from the log.
	Reject []Rejection
}

// Settler moves the settled mark.
type Settler interface {
	// Extend returns the mark at through if no number between from and through
	// is missing, and otherwise from. It takes no lock and writes nothing.
	Extend(ctx context.Context, from Mark, through int64) (Mark, error)

	// Settle stores a mark at or above through, which the log must have reached.
	// If a number is missing, it first waits for every commit in flight. That holds
	// up new commits, so Settle soon gives up with [ErrUnavailable].
	Settle(ctx context.Context, through int64) error
}

// Notifier tells when another process may have appended. It may miss an append, or hint when there was none.
type Notifier interface {
	// Watch calls hint until ctx ends, or until it finds that it cannot work.
	Watch(ctx context.Context, hint func())
}
