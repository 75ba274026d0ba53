package storetest

import (
	"fmt"
	"slices"
	"strings"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

var outboxTests = []test{
	{"StagedTransactionsComeWhole", stagedComeWhole},
	{"CommitReplacesStagedRecordsOnce", unstageOnce},
	{"KnownConflictFailsBeforeTheCommit", knownConflict},
	{"LaterConflictRejectsTheWholeTransaction", laterConflict},
	{"PublishFollowsACommittedTransaction", publishFollowsTransaction},
}

// outbox returns a store that has an Outbox, and knows how to begin a transaction.
func (f fixture) outbox() (transacting, contract.Outbox) {
	f.Helper()
	store := f.open()
	outbox := store.Abilities().Outbox
	if outbox == nil {
		f.Skip("the store has no Outbox")
	}
	withBegin, ok := store.(transacting)
	if !ok {
		f.Fatal("the store has an Outbox; return it through storetest.WithTransactions")
	}
	return withBegin, outbox
}

// stageEach commits one transaction, with a call for each batch.
func stageEach(f fixture, store transacting, batches ...[]contract.Record) {
	f.Helper()
	tx := store.begin()
	for _, recs := range batches {
		Check(f, store.Abilities().Outbox.Stage(f.Context(), tx, recs, nil))
	}
	Check(f, tx.Commit())
}

func stagedIDs(f fixture, outbox contract.Outbox, maxRecords, maxBytes int) (ids string, keys []int64) {
	f.Helper()
	transactions, err := outbox.Staged(f.Context(), maxRecords, maxBytes)
	Check(f, err)
	var all []string
	for _, recs := range transactions {
		var own string
		for _, r := range recs {
			own += r.ID
			keys = append(keys, r.Seq)
		}
		all = append(all, own)
	}
	return strings.Join(all, " "), keys
}

func stagedComeWhole(f fixture) {
	store, outbox := f.outbox()
	rolledBack := store.begin()
	Check(f, outbox.Stage(f.Context(), rolledBack, records("t", "x"), nil))
	Check(f, rolledBack.Rollback())
	Equal(f, "the first staged number after a rollback", f.state(store).FirstStaged, 0)

	stageEach(f, store, records("t", "a", "b"), records("t", "c"))
	stageEach(f, store, records("t", "d"))
	stageEach(f, store, records("t", "e", "f"))
	for limits, want := range map[[2]int]string{{1, 1000}: "abc", {1000, 1}: "abc", {4, 1000}: "abc d", {1000, 1000}: "abc d ef"} {
		got, _ := stagedIDs(f, outbox, limits[0], limits[1])
		Equal(f, fmt.Sprint("staged within ", limits), got, want)
	}
	_, keys := stagedIDs(f, outbox, 1000, 1000)
	st := f.state(store)
	Equal(f, "the first and last keys", [2]int64{st.FirstStaged, st.LastStaged}, [2]int64{slices.Min(keys), slices.Max(keys)})
}

func unstageOnce(f fixture) {
	store, outbox := f.outbox()
	commit(f, store, records("t", "taken"))
	stageEach(f, store, records("t", "a"))
	stageEach(f, store, records("t", "b"))
	_, keys := stagedIDs(f, outbox, 10, 1000)
	move := contract.Commit{
		Records: records("t", "taken"), Unstage: keys,
		Reject: []contract.Rejection{{Record: records("t", "b")[0], Reason: "no"}},
	}
	_, err := store.Commit(f.Context(), move)
	WantError(f, err, contract.ErrDuplicateID)

	move.Records = records("t", "a")
	_, err = store.Commit(f.Context(), move)
	Check(f, err)
	move.Records = records("t", "again")
	_, err = store.Commit(f.Context(), move)
	WantError(f, err, contract.ErrUnstaged)

	st := f.state(store)
	Equal(f, "the first staged number", st.FirstStaged, 0)
	Equal(f, "count", st.Count(), 2)
	rejected, err := outbox.Rejections(f.Context(), 0, 10, 1000)
	Check(f, err)
	if len(rejected) != 1 || rejected[0].ID != "b" || rejected[0].Reason != "no" {
		f.Fatalf("rejected: %+v", rejected)
	}
}

func knownConflict(f fixture) {
	store, _ := f.outbox()
	stageEach(f, store, records("a", "x"))
	m := New(f, store, kfka.WithoutSequencing()) // so that x stays staged
	tx := store.begin()
	err := m.PublishTx(m.Ctx, tx, kfka.Message{ID: "x", Topic: "b"}, kfka.Message{ID: "y", Topic: "b"})
	WantError(f, err, kfka.ErrIDConflict)
	Check(f, m.PublishTx(m.Ctx, tx, kfka.Message{ID: "x", Topic: "a"}, kfka.Message{ID: "z", Topic: "a"}))
	WantError(f, m.PublishTx(m.Ctx, tx, kfka.Message{ID: "z", Topic: "b"}), kfka.ErrIDConflict)
	Check(f, tx.Commit())
	Equal(f, "the log", idsOf(f.manager().History(predicate.All())), "x z")
}

func idsOf(msgs []kfka.Message) string {
	var ids []string
	for _, msg := range msgs {
		ids = append(ids, msg.ID)
	}
	return strings.Join(ids, " ")
}

func laterConflict(f fixture) {
	store, _ := f.outbox()
	var many []string // more than one move takes
	for i := range 1500 {
		many = append(many, fmt.Sprint(i))
	}
	stageEach(f, store, records("a", "x"))
	stageEach(f, store, records("b", many...), records("b", "x"), records("b", "y"))
	stageEach(f, store, records("c", "y"))
	m := f.manager()
	Equal(f, "the log", idsOf(m.History(predicate.All())), "x y")

	var after int64
	count := 0
	for {
		page, err := m.Rejected(m.Ctx, after)
		Check(f, err)
		if len(page) == 0 {
			break
		}
		for _, r := range page {
			if r.Topic != "b" || !strings.Contains(r.Reason, `"x"`) {
				f.Fatalf("rejected: %+v", r)
			}
			after = r.Seq
			count++
		}
	}
	Equal(f, "rejected messages", count, len(many)+2)
}

func publishFollowsTransaction(f fixture) {
	store, _ := f.outbox()
	m := New(f, store)
	var want []string
	for i := range 10 {
		cause, effect := fmt.Sprint("cause", i), fmt.Sprint("effect", i)
		tx := store.begin()
		Check(f, m.PublishTx(m.Ctx, tx, kfka.Message{ID: cause, Topic: "t"}))
		Check(f, tx.Commit())
		m.Put(kfka.Message{ID: effect, Topic: "t"})
		want = append(want, cause, effect)
	}
	Equal(f, "the log", idsOf(m.History(predicate.All())), strings.Join(want, " "))
}
