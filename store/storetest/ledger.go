package storetest

import (
	"database/sql"
	"errors"
	"fmt"
	"time"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

var ledgerTests = []test{
	{"GroupsAreRewrittenWholeOrNotAtAll", groupsAreRewritten},
	{"OnlyAPartitionsOwnerSaves", onlyOwnerSaves},
	{"PositionIsSavedWithItsWork", savedWithWork},
}

func (f fixture) ledger(store kfka.MessageStore) contract.Ledger {
	f.Helper()
	ledger := store.Abilities().Ledger
	if ledger == nil {
		f.Skip("the store has no Ledger")
	}
	return ledger
}

func createGroup(f fixture, ledger contract.Ledger, name string, partitions int) {
	f.Helper()
	Check(f, ledger.Rewrite(f.Context(), name, func(g *contract.Group) error {
		g.Definition = "definition"
		g.Partitions = make([]contract.Partition, partitions)
		return nil
	}))
}

// wantGroup compares the group's members, and each partition as owner:seq:excused.
func wantGroup(f fixture, ledger contract.Ledger, name, want string) {
	f.Helper()
	groups, err := ledger.Groups(f.Context(), name)
	Check(f, err)
	var got string
	for _, g := range groups {
		got += fmt.Sprint(g.Name, g.Members)
		for _, p := range g.Partitions {
			got += fmt.Sprintf(" %s:%d:%d", p.Owner, p.Position.Seq, p.Position.Excused)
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

func groupsAreRewritten(f fixture) {
	ledger, other := f.ledger(f.open()), f.ledger(f.open())
	wantLowest(f, ledger, -1)
	createGroup(f, ledger, "b", 3)
	createGroup(f, ledger, "B", 1)
	wantGroup(f, other, "", "B[] :0:0;b[] :0:0 :0:0 :0:0;")

	refusal := errors.New("no")
	for _, outcome := range []error{refusal, nil} {
		err := ledger.Rewrite(f.Context(), "b", func(g *contract.Group) error {
			Equal(f, "partitions before the change", len(g.Partitions), 3)
			g.Partitions = []contract.Partition{{Position: contract.Position{Seq: 7, Excused: 2}}}
			g.Redriven, g.SeekTo, g.SeekHead = 1, 2, 3
			return outcome
		})
		WantError(f, err, outcome)
	}
	wantGroup(f, other, "b", "b[] :7:2;")
	groups, err := other.Groups(f.Context(), "b")
	Check(f, err)
	Equal(f, "the other fields", fmt.Sprint(groups[0].Definition, groups[0].Redriven, groups[0].SeekTo, groups[0].SeekHead), "definition1 2 3")

	Check(f, ledger.Rewrite(f.Context(), "B", func(g *contract.Group) error {
		g.Definition = ""
		return nil
	}))
	wantGroup(f, other, "", "b[] :7:2;")
	wantLowest(f, other, 7)
}

// progress moves the first partition.
func progress(owner string, seq int64) contract.Progress {
	return contract.Progress{Name: "g", Owner: owner, Positions: map[int]contract.Position{0: {Seq: seq, Excused: seq}}}
}

func onlyOwnerSaves(f fixture) {
	ctx, ledger := f.Context(), f.ledger(f.open())
	createGroup(f, ledger, "g", 2)
	for _, owner := range []string{"x", "y"} {
		Check(f, ledger.Renew(ctx, "g", owner, time.Hour))
	}
	Check(f, ledger.Claim(ctx, "g", "x", []int{0}))
	Check(f, ledger.Claim(ctx, "g", "y", []int{0, 1}))
	Check(f, ledger.Save(ctx, progress("x", 5)))
	Check(f, ledger.Save(ctx, progress("x", 4)))
	WantError(f, ledger.Save(ctx, progress("y", 9)), contract.ErrFenced)
	wantGroup(f, ledger, "g", "g[x y] x:5:5 y:0:0;")
	wantLowest(f, ledger, 0)

	Check(f, ledger.Renew(ctx, "g", "x", time.Microsecond))
	Eventually(f, "a lease has run out", func() bool {
		Check(f, ledger.Claim(ctx, "g", "y", []int{0}))
		return errors.Is(ledger.Save(ctx, progress("x", 5)), contract.ErrFenced)
	})
	wantGroup(f, ledger, "g", "g[y] y:5:5 :0:0;")
	Check(f, ledger.Renew(ctx, "g", "y", 0))
	wantGroup(f, ledger, "g", "g[] y:5:5 :0:0;")
}

func savedWithWork(f fixture) {
	ctx, store := f.Context(), f.open()
	ledger, transactor := f.ledger(store), store.Abilities().Transactor
	if transactor == nil {
		f.Skip("the store has no Transactor")
	}
	createGroup(f, ledger, "g", 1)
	Check(f, ledger.Claim(ctx, "g", "x", []int{0}))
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
	WantError(f, transactor.SaveWith(ctx, progress("x", 1), time.Minute, work(failure)), failure)
	WantError(f, transactor.SaveWith(ctx, progress("y", 2), time.Minute, work(nil)), contract.ErrFenced)
	wantGroup(f, ledger, "g", "g[] x:0:0;")
	Equal(f, "work is committed after failures", f.state(store).Staged(), false)

	Check(f, transactor.SaveWith(ctx, progress("x", 3), time.Minute, work(nil)))
	wantGroup(f, ledger, "g", "g[] x:3:3;")
	Equal(f, "work is committed", f.state(store).Staged(), outbox != nil)
}
