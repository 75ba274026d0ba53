package topics

import (
	"context"
	"math"
	"math/rand/v2"

	"github.com/kfka-go/eventlog/store/contract"
)

const (
	// countedRows is how many rows the topics of a page share in one round of counting.
	countedRows = 50_000
	// The sample is of this many runs of Seqs, each this long.
	sampledRuns = 400
	runLength   = 50
)

// count adds the earlier messages to each topic's last, and estimates what one round leaves unless the query is exact.
func (l listing) count(ctx context.Context, found []Topic) (err error) {
	unfinished := make([]*Topic, len(found))
	for i := range found {
		unfinished[i] = &found[i]
	}
	for len(unfinished) > 0 {
		unfinished, err = l.countMore(ctx, unfinished)
		if err != nil {
			return err
		}
		if !l.Exact && len(unfinished) > 0 {
			return l.estimate(ctx, unfinished)
		}
	}
	return nil
}

// countMore returns the topics that may have more.
func (l listing) countMore(ctx context.Context, topics []*Topic) (unfinished []*Topic, err error) {
	share := countedRows / len(topics)
	var ranges []contract.Range
	for _, t := range topics {
		ranges = append(ranges, contract.Range{Topic: t.Name, After: l.floorOf(t.Name), Through: t.FirstSeq - 1, Limit: share})
	}
	tallies, err := l.catalog.Tallies(ctx, ranges)
	for i, tally := range tallies {
		t := topics[i]
		t.Count += tally.Count
		t.Bytes += tally.Bytes
		if tally.Count == int64(share) {
			t.FirstSeq = tally.FirstSeq
			unfinished = append(unfinished, t)
		}
	}
	return unfinished, err
}

// estimate cuts what is left into equal stretches, and lets one run of each stand for it. A run's place is
// at random, or a publisher's rhythm could hide a topic, and seeded, so that an idle log's figures stand still.
func (l listing) estimate(ctx context.Context, topics []*Topic) error {
	byName := map[string]*Topic{}
	after, through := int64(math.MaxInt64), int64(0)
	for _, t := range topics {
		byName[t.Name] = t
		after = min(after, l.floorOf(t.Name))
		through = max(through, t.FirstSeq-1)
	}
	weight := (through-after)/(sampledRuns*runLength) + 1
	stretch := weight * runLength
	random := rand.New(rand.NewPCG(0, 0))
	var runs []contract.Range
	for start := after; start < through; start += stretch {
		place := start + random.Int64N(weight)*runLength
		runs = append(runs, contract.Range{After: min(place, through), Through: min(place+runLength, through), Limit: runLength})
	}
	entries, err := l.store.Entries(ctx, runs...)
	for _, e := range entries {
		if t := byName[e.Topic]; t != nil && e.Seq < t.FirstSeq && e.Seq > l.floorOf(e.Topic) {
			t.Count += weight
			t.Bytes += weight * e.Size
		}
	}
	for _, t := range topics {
		t.Estimated = weight > 1
	}
	return err
}
