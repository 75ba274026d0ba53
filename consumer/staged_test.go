package consumer_test

import (
	"slices"
	"testing"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
)

func TestLagCountsEveryCommittedTransaction(t *testing.T) {
	const count = 5000
	l := testdb.SQLite(t)
	m := l.Manager(t)
	open(m, onT)
	tx := testdb.Begin(t, l.DB(t))
	Check(t, m.PublishTx(m.Ctx, tx, slices.Repeat([]kfka.Message{{Topic: "t"}}, count)...))
	Check(t, tx.Commit())
	infos, err := consumer.List(m.Ctx, m.Manager)
	Check(t, err)
	Equal(t, "the lag", infos[0].Lag, count)
}
