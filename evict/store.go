package evict

import (
	"context"
	"time"
)

// Store is what eviction needs of a log. Every method may run at the same time
// as any other, in this process or another.
type Store interface {
	// State returns one consistent view that includes every commit that
	// finished before the call.
	State(ctx context.Context) (State, error)

	// Entries returns the first limit rows with after < Seq <= through, in
	// order, expired or not. A topic that is not empty narrows them to it.
	Entries(ctx context.Context, topic string, after, through int64, limit int) ([]Entry, error)

	// SaveHorizon stores st.Horizon if the stored Version is one less, and
	// reports whether it was. It also remembers st.Tip, so that the log goes on
	// from there when every row has been deleted.
	SaveHorizon(ctx context.Context, st State) (bool, error)

	// Delete removes the rows with these Seqs, given in rising order, and
	// returns how many were still there.
	Delete(ctx context.Context, seqs []int64) (int64, error)
}

// Consumed is a Store that has durable consumers.
type Consumed interface {
	// LowestPosition returns the Seq that every consumer has passed, or false if there is none.
	LowestPosition(ctx context.Context) (int64, bool, error)
}

// TopicReader is a Store that answers for many topics in few queries.
type TopicReader interface {
	// TopicEntries returns what Entries would for each of the ranges, in any order.
	TopicEntries(ctx context.Context, ranges []TopicRange, through int64) ([]Entry, error)
}

// TopicRange asks for the first entries of a topic after a Seq.
type TopicRange struct {
	Topic string
	After int64
	Limit int
}

// State is a log at one moment.
type State struct {
	// LogID is drawn at random when the log is created.
	LogID string
	Tip
	Horizon Horizon
	// Replica is set if the server takes no writes, and so may be behind.
	Replica bool
	// Staged is set if committed transactions have messages that wait for a Seq.
	Staged bool
	// FirstStaged and LastStaged are the lowest and the highest of their keys. If a
	// store leaves both 0, a read waits until nothing at all is staged.
	FirstStaged, LastStaged int64
	// Now is the database's clock.
	Now time.Time
}

// Tip describes the last message appended, even if it has been deleted.
type Tip struct {
	Head     int64 // its Seq; 0 in a new log
	Appended time.Time
	Total    int64 // the size of all messages up to and including it
}

// Count returns the number of live messages.
func (st State) Count() int64 { return st.Head - st.Horizon.Count }

// Bytes returns the size of the live messages.
func (st State) Bytes() int64 { return st.Total - st.Horizon.Bytes }

// Entry is what retention knows of a message.
type Entry struct {
	Seq      int64
	Topic    string
	Size     int64
	Appended time.Time // never decreases along Seq
}
