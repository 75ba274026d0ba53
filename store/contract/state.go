package contract

import "time"

// State is a log at one moment.
type State struct {
	// LogID is drawn at random when the log is created.
	LogID string
	// Settled is a mark up to which every number is settled.
	Settled Mark
	// Last is the highest Seq that has been committed, even if its row has been
	// deleted since. It is at least Settled.Seq.
	Last    int64
	Horizon Horizon
	// Replica is set if the server takes no writes, and so may be behind.
	Replica bool
	// FirstStaged and LastStaged are the lowest and the highest number of the records
	// that committed transactions have staged. Both are 0 if there is none.
	FirstStaged, LastStaged int64
	// NextDue is the time of the first scheduled record, or zero if there is none.
	NextDue time.Time
	// Now is the database's clock. A store does not follow a sudden jump ahead
	// before the jump has lasted, since following it would expire the whole log.
	Now time.Time
	// Jump is how far the database's clock is ahead of Now meanwhile.
	Jump time.Duration
}

// Mark is a place in the log, with the totals of all that was ever appended up to it.
type Mark struct {
	Seq          int64
	Count, Bytes int64
	// Appended is about when the last record up to Seq was appended.
	Appended time.Time
}

// Staged reports whether committed transactions have records that wait for a Seq.
func (st State) Staged() bool { return st.FirstStaged != 0 }

// Count returns the number of live messages up to the settled mark.
func (st State) Count() int64 { return st.Settled.Count - st.Horizon.Count }

// Bytes returns the size of the live messages up to the settled mark.
func (st State) Bytes() int64 { return st.Settled.Bytes - st.Horizon.Bytes }
