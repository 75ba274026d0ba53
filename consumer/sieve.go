package consumer

import (
	"slices"

	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/core/backlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

// sieve tells which matches in the log a consumer has yet to take up. It has taken up those at
// or below their partition's position, those in its acks, and those that a former shape has passed.
type sieve struct {
	*group
	positions []int64
	passed    backlog.Passed
	decode    decoder
	// partitioners has the present partitioner first, and then the partitioner of each former shape.
	partitioners []Partitioner
	// isInexact says that one of the partitioners is a function of another program, so that too many messages may seem awaited.
	isInexact bool
}

func newSieve(m *kfka.Manager, b contract.Book, g *group, known []Partitioner) (*sieve, error) {
	s := &sieve{group: g, positions: g.seqs(), decode: hidden.In(m).Config().Decode}
	for _, f := range append([]former{{shape: g.def.shape, Seqs: s.positions}}, g.def.Formers...) {
		p, isKnown := partitionerNamed(f.Partitioner, known)
		s.isInexact = s.isInexact || !isKnown && !f.isLevel()
		s.partitioners = append(s.partitioners, p)
	}
	var err error
	s.passed, err = backlog.AllPassed(b)
	return s, err
}

// sifted is what a sieve knows of a message.
type sifted struct {
	key       string
	spread    int64
	isAwaited bool
}

func (s *sieve) sift(r *contract.Record) (out sifted, err error) {
	out.key, out.spread, err = s.partitioners[0].keyOf(r, s.decode)
	if err != nil {
		return out, err
	}
	isTakenUp := r.Seq <= positionOf(s.positions, s.partitioners[0], out.spread) || s.passed.Has(r.Seq)
	if isTakenUp || !s.concerns(r) {
		return out, nil
	}
	for i, f := range s.def.Formers {
		if r.Seq > slices.Max(f.Seqs) || !r.Matches(f.Filter) {
			continue
		}
		_, spread, err := s.partitioners[i+1].keyOf(r, s.decode)
		if err != nil || r.Seq <= positionOf(f.Seqs, s.partitioners[i+1], spread) {
			return out, err
		}
	}
	out.isAwaited = true
	return out, nil
}

// positionOf returns the position of a message's partition, or the lowest position if its partitioner is not known.
func positionOf(seqs []int64, p Partitioner, spread int64) int64 {
	if p.name == "" {
		return slices.Min(seqs)
	}
	return seqs[spread%int64(len(seqs))]
}

// concerns reports whether the consumer should get a message that matches its filter.
func (g *group) concerns(r *contract.Record) bool {
	if g.def.Format1Through == nil || r.Seq <= *g.def.Format1Through {
		if concerns, isSpecial := g.concernsInFormat1(r); isSpecial {
			return concerns
		}
	}
	announcer, isAnnouncement := announcerOf(r)
	return !isAnnouncement || announcer != g.Name && !g.def.Filter.MatchesAll()
}
