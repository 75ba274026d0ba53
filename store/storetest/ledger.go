package storetest

import (
	"database/sql"
	"errors"
	"fmt"
	"math"
	"time"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

var ledgerTests = []test{
	{"GroupsAreUpdatedWholeOrNotAtAll", groupsAreUpdated},
	{"OnlyAMemberSavesAndOnlyInItsTerm", onlyMemberSaves},
	{"AckIsSavedWithItsWork", savedWithWork},
	{"DeliveriesAreFoundAsAsked", deliveriesAreFound},
	{"DeliveriesKeepTheirMessages", deliveriesKeepMessages},
	{"ErasedMessagesAreNotSetAside", erasedAreNotSetAside},
}

func (f fixture) ledger(store kfka.MessageStore) contract.Ledger {
	f.Helper()
	ledger := store.Abilities().Ledger
	if ledger == nil {
		f.Skip("the store has no Ledger")
	}
	return ledger
}

func update(f fixture, ledger contract.Ledger, name string, change func(contract.Book)) {
	f.Helper()
	Check(f, ledger.Update(f.Context(), name, func(b contract.Book) error {
		change(b)
		return nil
	}))
}

func createGroup(f fixture, ledger contract.Ledger, name string, partitions int) {
	f.Helper()
	update(f, ledger, name, func(b contract.Book) {
		b.Group().Definition = "definition"
		b.Group().Partitions = make([]contract.Partition, partitions)
	})
}

// wantGroup compares the group's members, and each partition as owner:seq:excused.
func wantGroup(f fixture, ledger contract.Ledger, name, want string) {
	f.Helper()
	groups, err := ledger.Groups(f.Context(), name)
	Check(f, err)
	var got string
	for _, g := range groups {
		var members []string
		for _, m := range g.Members {
			members = append(members, m.ID)
		}
		got += fmt.Sprint(g.Name, members)
		for part, p := range g.Partitions {
			got += fmt.Sprintf(" %s:%d:%d", p.Owner, g.PositionOf(part).Seq, g.PositionOf(part).Excused)
		}
		got += ";"
	}
	Equal(f, "groups", got, want)
}

func wantLowest(f fixture, ledger contract.Ledger, want int64) {
	f.Helper()
	lowest, held, err := ledger.LowestPosition(f.Context())
	Check(f, err)
	if !held {
		lowest = -1
	}
	Equal(f, "the lowest position, or -1 for none", lowest, want)
}

func groupsAreUpdated(f fixture) {
	ledger, other := f.ledger(f.open()), f.ledger(f.open())
	wantLowest(f, ledger, -1)
	createGroup(f, ledger, "b", 3)
	createGroup(f, ledger, "B", 1)
	wantGroup(f, other, "", "B[] :0:0;b[] :0:0 :0:0 :0:0;")

	refusal := errors.New("no")
	for _, outcome := range []error{refusal, nil} {
		err := ledger.Update(f.Context(), "b", func(b contract.Book) error {
			g := b.Group()
			Equal(f, "partitions before the change", len(g.Partitions), 3)
			g.Partitions = []contract.Partition{{Position: contract.Position{Seq: 7, Excused: 2}}}
			g.Redriven = 1
			g.SeekTo, g.SeekHead = 2, 3
			return outcome
		})
		WantError(f, err, outcome)
	}
	wantGroup(f, other, "b", "b[] :7:2;")
	groups, err := other.Groups(f.Context(), "b")
	Check(f, err)
	g := groups[0]
	Equal(f, "the definition", g.Definition, "definition")
	Equal(f, "Redriven, SeekTo and SeekHead", [3]int64{g.Redriven, g.SeekTo, g.SeekHead}, [3]int64{1, 2, 3})

	update(f, ledger, "B", func(b contract.Book) { b.Group().Definition = "" })
	wantGroup(f, other, "", "b[] :7:2;")
	wantLowest(f, other, 7)
}

// groupWithMember creates "g", of whose two partitions member x owns the first.
func groupWithMember(f fixture, ledger contract.Ledger) {
	f.Helper()
	createGroup(f, ledger, "g", 2)
	update(f, ledger, "g", func(b contract.Book) {
		g := b.Group()
		g.Members = []contract.Member{{ID: "x", Term: "first", Expires: g.Now.Add(time.Hour)}}
		g.Partitions[0].Owner = "x"
		g.Revision = 7
	})
}

func progress(term string, seq int64) contract.Progress {
	return contract.Progress{Name: "g", Member: "x", Term: term, Lease: time.Hour, Position: contract.Position{Seq: seq, Excused: seq}}
}

func acking(member string, seq int64) contract.Progress {
	ack := contract.Ack{ID: seq, Last: seq, Seqs: fmt.Sprint(seq), Final: true}
	return contract.Progress{Name: "g", Member: member, Lease: time.Hour, Ack: ack}
}

func wantAcks(f fixture, ledger contract.Ledger, want string) {
	f.Helper()
	Check(f, ledger.View(f.Context(), "g", func(b contract.Book) error {
		acks, err := b.Acks(math.MaxInt64)
		Equal(f, "acks", fmt.Sprint(acks), want)
		return err
	}))
}

func onlyMemberSaves(f fixture) {
	ledger := f.ledger(f.open())
	groupWithMember(f, ledger)
	save := func(all ...contract.Progress) string {
		fenced, err := ledger.Save(f.Context(), all)
		Check(f, err)
		return fmt.Sprint(fenced)
	}
	Equal(f, "fenced", save(progress("first", 5), acking("y", 9)), "[y]")
	save(progress("first", 4))
	save(progress("another", 8))
	save(acking("x", 7))
	save(acking("x", 7))
	wantGroup(f, ledger, "g", "g[x] x:5:5 :0:0;")
	wantAcks(f, ledger, "[{7 7 7 true}]")
	wantLowest(f, ledger, 0)

	pulse := func() contract.Pulse {
		pulses, err := ledger.Pulses(f.Context())
		Check(f, err)
		return pulses["g"]
	}
	Equal(f, "the pulse", pulse(), contract.Pulse{Revision: 7})
	save(contract.Progress{Name: "g", Member: "x", Lease: time.Microsecond})
	Eventually(f, "a lease has run out", func() bool { return pulse().HasExpired })
	update(f, ledger, "g", func(b contract.Book) { b.Group().Members = nil })
	Equal(f, "fenced", save(progress("first", 6)), "[x]")
}

func savedWithWork(f fixture) {
	ctx, store := f.Context(), f.open()
	ledger, transactor := f.ledger(store), store.Abilities().Transactor
	if transactor == nil {
		f.Skip("the store has no Transactor")
	}
	groupWithMember(f, ledger)
	outbox := store.Abilities().Outbox
	work := func(outcome error) func(*sql.Tx) error {
		return func(tx *sql.Tx) error {
			if outbox != nil {
				Check(f, outbox.Stage(ctx, tx, records("t", "work"), nil))
			}
			return outcome
		}
	}
	failure := errors.New("the work fails")
	WantError(f, transactor.Transact(ctx, acking("x", 1), work(failure)), failure)
	WantError(f, transactor.Transact(ctx, acking("y", 2), work(nil)), contract.ErrFenced)
	wantAcks(f, ledger, "[]")
	Equal(f, "the first staged number after failures", f.state(store).FirstStaged, 0)

	Check(f, transactor.Transact(ctx, acking("x", 3), work(nil)))
	wantAcks(f, ledger, "[{3 3 3 true}]")
	Equal(f, "work is committed", f.state(store).Staged(), outbox != nil)
}
