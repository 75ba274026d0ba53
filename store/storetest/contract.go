package storetest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/test/testgen"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// generatedIDBytes is the length of the ID that a Manager gives a message without one.
const generatedIDBytes = 36

var contractTests = []test{
	{"RefusedCommitLeavesAtMostAHole", refusedCommit},
	{"OverlappingCommitsSkipNothing", overlappingCommits},
	{"HorizonMovesOnlyFromItsLastVersion", horizonVersions},
	{"RemovalKeepsTheTotals", removalKeepsTotals},
	{"CopyIsExact", copyIsExact},
}

func records(topic string, ids ...string) (recs []contract.Record) {
	for _, id := range ids {
		recs = append(recs, contract.Record{ID: id, Topic: topic, Properties: "{}", Time: time.Unix(1, 0).UTC()})
	}
	return recs
}

func commit(f fixture, store kfka.MessageStore, recs []contract.Record) (first int64) {
	f.Helper()
	first, err := store.Commit(f.Context(), contract.Commit{Records: recs})
	Check(f, err)
	return first
}

func removeAll(f fixture, store kfka.MessageStore, r contract.Removal) (count int64) {
	f.Helper()
	for r.After < r.Through {
		removed, err := store.Remove(f.Context(), r)
		Check(f, err)
		if removed.Through <= r.After {
			f.Fatalf("a removal after %d came to %d", r.After, removed.Through)
		}
		count += removed.Count
		r.After = removed.Through
	}
	return count
}

func refusedCommit(f fixture) {
	store := f.open()
	commit(f, store, records("t", "a"))
	in := f.manager().Listen(predicate.All().FromStart())
	for _, ids := range [][]string{{"b", "a"}, {"c", "c"}} {
		_, err := store.Commit(f.Context(), contract.Commit{Records: records("t", ids...)})
		WantError(f, err, contract.ErrDuplicateID)
	}
	commit(f, store, nil)
	first := commit(f, store, records("t", "b", "c"))

	got, err := Collect(f.manager(kfka.WithoutSequencing()).Read(Context(f), predicate.All()))
	Check(f, err)
	WantSeqs(f, got, 1, first, first+1)
	WantSeqs(f, in.All(), 1, first, first+1)
	mark := f.state(store).Settled
	Equal(f, "the mark's Seq, count and bytes", [3]int64{mark.Seq, mark.Count, mark.Bytes}, [3]int64{first + 1, 3, 12})
}

// overlappingCommits has writers of which some fail, beside a listener and a reader.
func overlappingCommits(f fixture) {
	const writers, commits = 6, 25
	m := f.manager()
	m.Put(kfka.Message{ID: "taken", Topic: "t"})
	in := m.Listen(predicate.All().FromStart())
	stores := []kfka.MessageStore{f.open(), f.open()}
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			g := testgen.New(uint64(w))
			for n := range commits {
				if err := commitAndRead(m, stores[w%2], g, fmt.Sprint(w, ".", n)); err != nil {
					f.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	all := m.History(predicate.All())
	WantSeqs(f, in.All(), Seqs(all)...)
	Equal(f, "count", m.Figures().Count, int64(len(all)))
}

// commitAndRead checks that a read has the batch that was committed before it, under consecutive Seqs.
func commitAndRead(m Log, store kfka.MessageStore, g testgen.Gen, topic string) error {
	var ids []string
	for i := range 1 + g.IntN(20) {
		ids = append(ids, fmt.Sprint(topic, ".", i))
	}
	mustFail := g.IntN(10) == 0
	if mustFail {
		ids = append(ids, "taken")
	}
	first, err := commitThroughConflicts(m.Ctx, store, records(topic, ids...))
	if mustFail && errors.Is(err, contract.ErrDuplicateID) {
		return nil
	}
	if err != nil || mustFail {
		return fmt.Errorf("commit %v: got %w", ids, errors.Join(err, errors.New("the wrong outcome")))
	}
	got, err := Collect(m.Read(m.Ctx, predicate.Topic(topic)))
	if want := Range(first, first+int64(len(ids))-1); err == nil && fmt.Sprint(Seqs(got)) != fmt.Sprint(want) {
		return fmt.Errorf("read Seqs %v, want %v", Seqs(got), want)
	}
	return err
}

func commitThroughConflicts(ctx context.Context, store kfka.MessageStore, recs []contract.Record) (int64, error) {
	for {
		first, err := store.Commit(ctx, contract.Commit{Records: recs})
		if !errors.Is(err, contract.ErrUnavailable) || ctx.Err() != nil {
			return first, err
		}
	}
}

func horizonVersions(f fixture) {
	store := f.open()
	commit(f, store, records("t", "a", "b"))
	st := f.state(store)
	st.Horizon = contract.Horizon{
		Floor: 1, Topics: map[string]contract.TopicFloor{"é": {Floor: 2, Inherited: 1, Trimmed: 2, Age: time.Hour, Brief: true}},
		Count: 1, Bytes: 4, Version: st.Horizon.Version + 1, Policy: `{"compact":["é"]}`,
		Retired: contract.Retired{Topics: 3, Floor: 2}, Spared: contract.Spared{Through: 2, Count: 1, Bytes: 4},
		LastRemoved: 2, Erasures: 5, LastErased: 1, Compacted: 1, Compacting: 2, Purged: time.Unix(7, 0).UTC(),
	}
	commit(f, store, records("t", "c"))
	newer := f.state(store).Settled
	for _, want := range []bool{true, false} {
		saved, err := store.SaveHorizon(f.Context(), st)
		Check(f, err)
		Equal(f, "saved", saved, want)
	}
	stored := f.state(f.open())
	Equal(f, "the horizon", fmt.Sprint(stored.Horizon), fmt.Sprint(st.Horizon))
	Equal(f, "the mark, which never falls", stored.Settled, newer)
}

func removalKeepsTotals(f fixture) {
	const each = 1500 // more than one step
	store := f.open()
	m := New(f, store)
	m.PutOn("gone")
	for range each / 100 {
		m.Fill(100, kfka.Message{Topic: "kept"})
		m.Fill(100, kfka.Message{Topic: "gone", Payload: []byte("x")})
	}
	in := m.Listen(predicate.All().Rewind(1))
	WantSeqs(f, in.All(), 1+2*each)
	everything := contract.Removal{Through: 1 + 2*each}
	Equal(f, "rows removed that have not expired", removeAll(f, store, everything), 0)

	f.need(store.Abilities().Remover, "Remover")
	Equal(f, "rows erased", m.EraseAll(predicate.Topic("gone")), each+1)
	Equal(f, "rows erased again", m.EraseAll(predicate.Topic("gone")), 0)
	const size = generatedIDBytes + len("kept") + len("{}")
	Equal(f, "stats", m.Figures(), kfka.Stats{Count: each, Bytes: int64(each * size), FirstSeq: 2, LastSeq: 1 + 2*each})
	Equal(f, "messages after a removed one", len(m.History(predicate.All().After(1))), each)
	Equal(f, "the last Seq removed", f.state(store).Horizon.LastRemoved, 1+2*each)
	WantSeqs(f, f.manager().PutOn("kept"), 2+2*each)
	WantSeqs(f, in.All(), 1+2*each, 2+2*each)
}

func copyIsExact(f fixture) {
	source := f.retaining(evict.Policy{MaxCount: 3})
	from := source.Store().Abilities().Copier
	f.need(from, "Copier")
	f.need(source.Store().Abilities().Remover, "Remover")
	source.PutOn("a", "b", "c", "d", "e")
	source.Sweep()
	source.EraseAll(predicate.Topic("e"))
	st := f.state(source.Store())
	rows, err := from.Export(source.Ctx, 0, st.Last)
	Check(f, err)

	target := newFixture(f.T, f.newLog).open()
	to := target.Abilities().Copier
	Check(f, to.Import(source.Ctx, rows))
	interrupted := newFixture(f.T, f.newLog).open()
	Check(f, interrupted.Abilities().Copier.Import(source.Ctx, rows))
	Equal(f, "the next Seq in an unfinished copy", commit(f, interrupted, records("t", "new")), 5)

	Check(f, to.Adopt(source.Ctx, st))
	again, err := to.Export(source.Ctx, 0, st.Last)
	Check(f, err)
	Equal(f, "the rows", fmt.Sprint(again), fmt.Sprint(rows))
	m := New(f, target)
	Equal(f, "stats", m.Figures(), source.Figures())
	Equal(f, "the identity", f.state(target).LogID, st.LogID)
	WantSeqs(f, m.PutOn("f"), 6)
}
