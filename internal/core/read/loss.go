package read

import (
	"slices"

	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// allowance is the expiry that a reader does not take for a loss.
type allowance struct {
	filter predicate.Predicate
	// known is what had expired when the reader began, or has been accepted since.
	known contract.Horizon
	// A reader that begins with whatever is left accepts any expiry up to anyThrough until
	// it has had its first message, and the expiry of short-lived topics up to replayThrough.
	anyThrough, replayThrough int64
	// latest and compacted are as in a [contract.Position].
	latest, compacted int64
}

// position returns where a reader at seq stands.
func (a *allowance) position(seq int64) contract.Position {
	if a.anyThrough > seq {
		return contract.Position{Seq: seq, Excused: -a.anyThrough, Latest: ahead(a.latest, seq)}
	}
	return a.positionAfterMessage(seq)
}

func (a *allowance) positionAfterMessage(seq int64) contract.Position {
	pos := contract.Position{
		Seq: seq, Excused: a.known.ExpiredAfter(a.filter, seq), Latest: ahead(a.latest, seq), Compacted: ahead(a.compacted, seq),
	}
	if a.replayThrough > seq && len(a.known.Topics) > 0 {
		pos.Replay = a.replay(seq)
	}
	return pos
}

// ahead returns a mark that a reader at seq has yet to pass, and 0 for any other.
func ahead(mark, seq int64) int64 {
	if mark > seq {
		return mark
	}
	return 0
}

func (a *allowance) replay(seq int64) contract.Replay {
	return contract.Replay{Through: a.replayThrough, Excused: a.known.ExpiredInReplay(a.filter, seq, a.replayThrough)}
}

// accept takes in a newer horizon, or fails if a reader at seq has lost something by it.
func (a *allowance) accept(st contract.State, seq int64) error {
	lastTombstone := st.Horizon.LastTombstone(a.filter)
	if lastTombstone <= a.anyThrough {
		a.compacted = max(a.compacted, lastTombstone)
	}
	if lastLost(st.Horizon, a.filter) > a.anyThrough {
		pos := a.positionAfterMessage(seq)
		pos.Replay = a.replay(seq)
		if err := checkLoss(st, a.filter, pos); err != nil {
			return err
		}
	}
	a.known = st.Horizon
	return nil
}

func checkLoss(st contract.State, filter predicate.Predicate, pos contract.Position) error {
	h := st.Horizon
	if h.LastTombstone(filter) > max(pos.Seq, pos.Compacted) {
		return lostAt(st, filter, pos)
	}
	if h.ExpiredAfter(filter, pos.Seq) <= pos.Excused {
		return nil
	}
	if pos.Replay.Through > pos.Seq && h.ExpiredInReplay(filter, pos.Seq, pos.Replay.Through) <= pos.Replay.Excused {
		return nil
	}
	return lostAt(st, filter, pos)
}

func lostAt(st contract.State, filter predicate.Predicate, pos contract.Position) error {
	return &HistoryLostError{
		After: pos.Seq, Oldest: lastLost(st.Horizon, filter) + 1,
		Resume: contract.Position{Seq: pos.Seq, Excused: -st.Last, Latest: pos.Latest},
	}
}

// lastLost returns the Seq above which no match has expired, and no tombstone has gone.
func lastLost(h contract.Horizon, filter predicate.Predicate) int64 {
	return max(highestFloor(h, filter), h.LastTombstone(filter))
}

func dropExpired(recs []contract.Record, h contract.Horizon) []contract.Record {
	if len(recs) == 0 || min(recs[0].Seq, recs[len(recs)-1].Seq) > highestFloor(h, predicate.All()) {
		return recs
	}
	return slices.DeleteFunc(recs, func(r contract.Record) bool { return h.Hides(r.Topic, r.Seq) })
}

// highestFloor returns the Seq above which no match has expired.
func highestFloor(h contract.Horizon, filter predicate.Predicate) int64 {
	_, highest := h.Bounds(filter)
	return highest
}

// lowestFloor returns the Seq at and below which no match is live.
func lowestFloor(h contract.Horizon, filter predicate.Predicate) int64 {
	lowest, _ := h.Bounds(filter)
	return lowest
}
