package contract

import "math"

// Position is a place in the log that can be stored, and resumed from with the same filter.
type Position struct {
	// Seq is the place: every match up to and including it has been returned.
	Seq int64
	// Excused stands for the messages after Seq whose expiry is no loss, because
	// the reader asked to begin with whatever is left. Store it with Seq.
	//
	// Before such a reader's first message it is minus the Seq up to which anything
	// may expire. Afterwards it is [Horizon.ExpiredAfter] for what had expired by then.
	Excused int64
	// Replay lets such a reader pass over the expiry of short-lived topics. Without
	// it that expiry is a loss, as it is for a consumer; a [Ledger] does not keep it.
	Replay Replay `json:",omitzero"`
	// Latest is the Seq up to which the reader gets only the last match of each key.
	Latest int64 `json:",omitzero"`
	// Compacted is the Seq up to which the reader needs no tombstone, because it began
	// after the messages that those tombstones supersede were gone.
	Compacted int64 `json:",omitzero"`
}

// Replay is the part of a [Position] that holds while its reader is in the history that it began with.
type Replay struct {
	// Through is the end of that history.
	Through int64
	// Excused is [Horizon.ExpiredInReplay] for what the reader has accepted.
	Excused int64
}

// WhateverIsLeft returns the position with every loss up to the moment of resuming accepted.
func (p Position) WhateverIsLeft() Position {
	return Position{Seq: p.Seq, Excused: -math.MaxInt64, Latest: p.Latest}
}
