package consumer_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/postgres"
)

func TestHandlerWithAPgxTransactionTakesEffectOnce(t *testing.T) {
	l := testdb.Postgres(t)
	m := l.Manager(t)
	table := l.OwnTable(t, "own", "seq INT")
	pool, err := pgxpool.New(m.Ctx, l.Address)
	Check(t, err)
	t.Cleanup(pool.Close)
	m.Put(inTurns(200, 10)...)
	c := open(m, onT, byKey)
	run(m, c, consumer.EachIn(postgres.Begin(pool), func(ctx context.Context, tx pgx.Tx, msg kfka.Message) error {
		_, err := tx.Exec(ctx, "INSERT INTO "+table+" VALUES ($1)", msg.Seq)
		if msg.Seq%67 == 0 && consumer.Try(ctx) == 1 {
			return errFlaky
		}
		return err
	}), quickly(consumer.Options{Workers: 4}))
	Check(t, c.WaitCaughtUp(m.Ctx))
	Equal(t, "rows", testdb.Number(t, l.DB(t), "SELECT COUNT(*) FROM "+table), 200)
	Equal(t, "different rows", testdb.Number(t, l.DB(t), "SELECT COUNT(DISTINCT seq) FROM "+table), 200)
}
