package consumer_test

import (
	"context"
	"database/sql"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

// refuseCommits makes PostgreSQL answer with a passing error at the commit of each change to a table.
// It returns the statement that ends the refusals.
func refuseCommits(t *testing.T, l testdb.Log, table string) (cure string) {
	db := l.DB(t)
	function := l.Name + "_refuse"
	const body = "BEGIN RAISE 'quota' USING errcode = '53400'; END"
	testdb.Exec(t, db, "CREATE FUNCTION "+function+"() RETURNS trigger LANGUAGE plpgsql AS $$ "+body+" $$")
	testdb.Exec(t, db, "CREATE CONSTRAINT TRIGGER quota AFTER INSERT ON "+table+
		" INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION "+function+"()")
	cure = "DROP FUNCTION IF EXISTS " + function + " CASCADE"
	t.Cleanup(func() {
		_, err := db.ExecContext(context.Background(), cure)
		Check(t, err)
	})
	return cure
}

// wantThirdIsDead runs spoil in the transaction of the third of five messages.
func wantThirdIsDead(t *testing.T, l testdb.Log, spoil func(context.Context, *sql.Tx) error) {
	m := l.Manager(t)
	m.Fill(5, kfka.Message{Topic: "t"})
	c := open(m, onT, consumer.WithLease(time.Second))
	var lastTry atomic.Int64
	run(m, c, consumer.EachTx(func(ctx context.Context, tx *sql.Tx, msg kfka.Message) error {
		if msg.Seq == 3 {
			return spoil(ctx, tx)
		}
		return nil
	}), consumer.Options{MaxTries: 2, DeadLetterTopic: "dead", OnError: func(f consumer.Failure) { lastTry.Store(int64(f.Try)) }})
	Check(t, c.WaitFor(m.Ctx, 5))
	WantSeqs(t, m.History(predicate.Topic("dead")), 6)
	Equal(t, "the last try reported", lastTry.Load(), 2)
}

func TestTransactionThatIsLostAgainAndAgainEndsAsADeadLetter(t *testing.T) {
	t.Run("its commit is refused", func(t *testing.T) {
		l := testdb.Postgres(t)
		table := l.OwnTable(t, "own", "seq INT")
		refuseCommits(t, l, table)
		wantThirdIsDead(t, l, func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, "INSERT INTO "+table+" VALUES (1)")
			return err
		})
	})
	t.Run("it outlasts the lease", func(t *testing.T) {
		testdb.EachServer(t, func(t *testing.T, l testdb.Log) {
			t.Parallel()
			wantThirdIsDead(t, l, func(context.Context, *sql.Tx) error {
				time.Sleep(1600 * time.Millisecond) // the server's own clock ends the idle transaction
				return nil
			})
		})
	})
}

func TestOutageCountsAsNoTry(t *testing.T) {
	l := testdb.Postgres(t)
	m := l.Manager(t)
	m.PutOn("t")
	c := open(m, onT)
	cure := refuseCommits(t, l, l.Table("acks"))
	var failures, highestTry atomic.Int64
	run(m, c, consumer.EachTx(func(context.Context, *sql.Tx, kfka.Message) error { return nil }), consumer.Options{
		MaxTries: 1, DeadLetterTopic: "dead",
		OnError: func(f consumer.Failure) {
			highestTry.Store(max(highestTry.Load(), int64(f.Try)))
			failures.Add(1)
		},
	})
	Eventually(t, "three transactions are lost", func() bool { return failures.Load() >= 3 })
	testdb.Exec(t, l.DB(t), cure)
	Check(t, c.WaitFor(m.Ctx, 1))
	Equal(t, "the highest try", highestTry.Load(), 1)
	WantSeqs(t, m.History(predicate.Topic("dead")))
}
