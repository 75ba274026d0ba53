package read

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// A scan that starts with the latest of each key first has the store find their Seqs, and
// then reads only those, up to the end that the log had when it began. On compacted topics
// that is nearly every message, so there it reads all, and drops the few that are superseded.

// snapshot is the Seqs of each key's last match up to a Seq.
type snapshot struct {
	filter  string
	logID   string
	through int64
	seqs    []int64 // in order; read-only
	// erasures is the log's count of erasures when the snapshot was taken. An erasure can make
	// an earlier message the last of its key.
	erasures int64
}

// snapshotKept is how long a client that reads a snapshot page by page may pause without
// its being found again.
const snapshotKept = time.Minute

// snapshotCache keeps the last snapshot that a reader has resumed in.
type snapshotCache struct {
	mu     sync.Mutex
	last   snapshot
	expiry *time.Timer
}

func (c *snapshotCache) get(wanted snapshot) ([]int64, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.last
	sameQuery := last.filter == wanted.filter && last.through == wanted.through
	if !sameQuery || last.logID != wanted.logID || last.erasures != wanted.erasures {
		return nil, false
	}
	c.expiry.Reset(snapshotKept)
	return last.seqs, true
}

func (c *snapshotCache) put(s snapshot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = s
	if c.expiry == nil {
		c.expiry = time.AfterFunc(snapshotKept, c.forget)
	}
	c.expiry.Reset(snapshotKept)
}

func (c *snapshotCache) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = snapshot{}
}

// takeLatest makes the scan pass over all but each key's last match, up to through.
func (s *Scan) takeLatest(ctx context.Context, through int64, isResumed bool) (err error) {
	keys := s.r.cfg.Store.Abilities().Keys
	if keys == nil {
		return contract.Lacks(s.r.cfg.Store, "Keys")
	}
	s.latest = through
	s.compacted = max(s.compacted, through)
	s.limit = firstLimit(s.opened, pageRecords)
	s.uncompacted, err = s.lastSinceCompaction(ctx)
	if err != nil || s.uncompacted != nil {
		return err
	}
	wanted := snapshot{filter: s.filter.String(), logID: s.opened.LogID, through: through, erasures: s.opened.Horizon.Erasures}
	if seqs, ok := s.r.snapshots.get(wanted); ok {
		s.latestSeqs = seqs
		return nil
	}
	wanted.seqs, err = limited(ctx, s.r, func(ctx context.Context) ([]int64, error) { return keys.Latest(ctx, s.filter, through) })
	if err != nil {
		return err
	}
	slices.Sort(wanted.seqs)
	wanted.seqs = slices.Compact(wanted.seqs)
	if isResumed {
		s.r.snapshots.put(wanted)
	}
	s.latestSeqs = wanted.seqs
	return nil
}

// lastSinceCompaction returns the last Seq of each key that has a match or a tombstone above the
// mark of compaction. It returns nil unless all the filter's topics are compacted, and their messages
// above the mark fit in one page.
func (s *Scan) lastSinceCompaction(ctx context.Context) (map[contract.Key]int64, error) {
	h := s.opened.Horizon
	if !h.CompactsAll(s.filter) || s.filter.TermsIn(predicate.FieldKey) != nil {
		return nil, nil
	}
	var topics []string
	for _, term := range s.filter.TermsIn(predicate.FieldTopic) {
		topics = append(topics, term.Value)
	}
	page, err := s.r.readPage(ctx, contract.Query{
		Filter: predicate.Topic(topics...), After: min(h.Compacted, s.latest), Through: s.latest,
		MaxRecords: pageRecords, MaxBytes: PageBytes, NoPayload: true,
	})
	if err != nil || !page.Rest.Done() {
		return nil, err
	}
	last := map[contract.Key]int64{}
	for i := range page.Records {
		if r := &page.Records[i]; r.Tombstone || r.Matches(s.filter) {
			last[contract.KeyOf(r)] = r.Seq
		}
	}
	return last, nil
}

// narrowToLatest makes q ask for the next of the snapshot's Seqs.
func (s *Scan) narrowToLatest(q contract.Query) contract.Query {
	q.Through = min(q.Through, s.latest)
	if s.uncompacted != nil {
		return q
	}
	first, _ := slices.BinarySearch(s.latestSeqs, q.After+1)
	rest := s.latestSeqs[first:]
	if len(rest) > q.MaxRecords {
		rest = rest[:q.MaxRecords]
		q.Through = min(q.Through, rest[len(rest)-1])
	}
	q.Seqs = append([]int64{}, rest...)
	return q
}

// isOutOfSnapshot reports whether a match that has been read is no key's present value.
func (s *Scan) isOutOfSnapshot(r contract.Record) bool {
	return r.Tombstone || r.Key == "" || r.Seq < s.uncompacted[contract.KeyOf(&r)]
}
