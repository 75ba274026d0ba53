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
	// it has had its first message, and that of short-lived topics up to replayThrough.
	anyThrough, replayThrough int64
}

// position returns where a reader at seq stands.
func (a *allowance) position(seq int64) contract.Position {
	if a.anyThrough > seq {
		return contract.Position{Seq: seq, Excused: -a.anyThrough}
	}
	return a.positionAfterMessage(seq)
}

func (a *allowance) positionAfterMessage(seq int64) contract.Position {
	pos := contract.Position{Seq: seq, Excused: a.known.ExpiredAfter(a.filter, seq)}
	if a.replayThrough > seq && len(a.known.Topics) > 0 {
		pos.Replay = a.replay(seq)
	}
	return pos
}

func (a *allowance) replay(seq int64) contract.Replay {
	return contract.Replay{Through: a.replayThrough, Excused: a.known.ExpiredInReplay(a.filter, seq, a.replayThrough)}
}

// accept takes in a newer horizon, or fails if a reader at seq has lost something by it.
func (a *allowance) accept(st contract.State, seq int64) error {
	if highestFloor(st.Horizon, a.filter) > a.anyThrough {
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
	if h.ExpiredAfter(filter, pos.Seq) <= pos.Excused {
		return nil
	}
	if pos.Replay.Through > pos.Seq && h.ExpiredInReplay(filter, pos.Seq, pos.Replay.Through) <= pos.Replay.Excused {
		return nil
	}
	return &HistoryLostError{
		After: pos.Seq, Oldest: highestFloor(h, filter) + 1,
		Resume: contract.Position{Seq: pos.Seq, Excused: -st.Last},
	}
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
