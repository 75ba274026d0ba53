package backlog

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/kfka-go/eventlog/store/contract"
)

// An ack spells its Seqs as runs, in base 36: the distance from the end of the run before,
// and after a plus sign how many more follow directly.
const seqBase = 36

// NewAck returns an ack for the Seqs, which it sorts. Without any Seqs, the ack's Last is 0.
func NewAck(seqs []int64, final bool) contract.Ack {
	slices.Sort(seqs)
	ack := contract.Ack{ID: rand.Int64(), Final: final}
	var text []byte
	for len(seqs) > 0 {
		more := 0
		for more+1 < len(seqs) && seqs[more+1] == seqs[more]+1 {
			more++
		}
		text = strconv.AppendInt(append(text, ' '), seqs[0]-ack.Last, seqBase)
		if more > 0 {
			text = strconv.AppendInt(append(text, '+'), int64(more), seqBase)
		}
		ack.Last = seqs[more]
		seqs = seqs[more+1:]
	}
	ack.Seqs = strings.TrimSpace(string(text))
	return ack
}

type run struct{ first, last int64 }

// Passed is a set of Seqs.
type Passed struct{ runs []run } // in order, and apart

// Union returns the Seqs of the acks.
func Union(acks []contract.Ack) (Passed, error) {
	var all []run
	for _, ack := range acks {
		var last int64
		for text := range strings.FieldsSeq(ack.Seqs) {
			distance, length, _ := strings.Cut(text, "+")
			step, stepErr := strconv.ParseInt(distance, seqBase, 64)
			more, moreErr := strconv.ParseInt(cmp.Or(length, "0"), seqBase, 64)
			if err := cmp.Or(stepErr, moreErr); err != nil {
				return Passed{}, fmt.Errorf("the acknowledgement %d is damaged: %w", ack.ID, err)
			}
			all = append(all, run{last + step, last + step + more})
			last += step + more
		}
	}
	slices.SortFunc(all, func(a, b run) int { return cmp.Compare(a.first, b.first) })
	var p Passed
	for _, r := range all {
		if end := len(p.runs) - 1; end >= 0 && r.first <= p.runs[end].last+1 {
			p.runs[end].last = max(p.runs[end].last, r.last)
		} else {
			p.runs = append(p.runs, r)
		}
	}
	return p, nil
}

// AllPassed returns the Seqs of all a group's acks.
func AllPassed(b contract.Book) (Passed, error) {
	acks, err := b.Acks(math.MaxInt64)
	if err != nil {
		return Passed{}, err
	}
	return Union(acks)
}

// Has reports whether the set holds seq.
func (p Passed) Has(seq int64) bool {
	i := sort.Search(len(p.runs), func(i int) bool { return p.runs[i].last >= seq })
	return i < len(p.runs) && p.runs[i].first <= seq
}
