package e2e

import (
	"slices"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

func TestClearCoversEveryCommittedTransaction(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, stores testdb.Stores) {
		m := New(t, stores.Open())
		tx := stores.Begin()
		Check(t, m.PublishTx(m.Ctx, tx, slices.Repeat([]kfka.Message{{Topic: "t"}}, 3000)...))
		Check(t, tx.Commit())
		Check(t, m.Clear(m.Ctx))
		WantSeqs(t, m.History(predicate.All()))
	})
}
