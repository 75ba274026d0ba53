//go:build linux

package faults

import (
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testserver"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/predicate"
)

const year = 365 * 24 * time.Hour

func setClock(t *testing.T, db *sql.DB, ahead time.Duration) {
	t.Helper()
	value := "DEFAULT"
	if ahead > 0 {
		value = fmt.Sprint(time.Now().Add(ahead).Unix())
	}
	testdb.Exec(t, db, "SET timestamp = "+value)
}

// oneSession returns a pool of one connection, on which a session variable stays set.
func oneSession(t *testing.T, l testdb.Log) *sql.DB {
	db := l.DB(t)
	db.SetMaxOpenConns(1)
	return db
}

// appendFromTheFuture appends and settles one message while the database's clock is a year ahead.
func appendFromTheFuture(t *testing.T, l testdb.Log, id string) {
	t.Helper()
	db := oneSession(t, l)
	store := l.Borrow(t, db)
	if l.Dialect == migrations.MySQL {
		setClock(t, db, year)
	}
	seq := commit(t, store, id)
	if l.Dialect == migrations.Postgres {
		const postdate = "UPDATE %s SET appended_us = appended_us + %d WHERE seq = %d"
		testdb.Exec(t, db, fmt.Sprintf(postdate, l.Table("messages"), year.Microseconds(), seq))
	}
	Check(t, store.Abilities().Settler.Settle(t.Context(), seq))
	appended := time.UnixMicro(testdb.Number(t, db, "SELECT MAX(appended_us) FROM "+l.Table("messages")))
	if time.Until(appended) < year/2 {
		t.Fatalf("the message was appended at %v, which is not a year ahead", appended)
	}
}

// The server shares this host's clock.
func futureMessage(t *testing.T, _ *testserver.Server, l testdb.Log) {
	m := l.Manager(t)
	for _, clears := range []bool{false, true} {
		m.PutOn("t")
		appendFromTheFuture(t, l, fmt.Sprint("future ", clears))
		if clears {
			Check(t, m.Clear(m.Ctx))
		}
		m.PutOn("t")
		between := time.Now()
		later := m.PutOn("t", "t")
		WantSeqs(t, m.History(predicate.All().Since(between)), Seqs(later)...)
		WantSeqs(t, m.History(predicate.All().Since(time.Now())))

		m.Retain(evict.Policy{MaxAge: time.Hour})
		Equal(t, "messages that expire within their hour", m.Sweep(), 0)
		m.Retain(evict.Policy{MaxAge: 50 * time.Millisecond})
		Eventually(t, "every message has expired", func() bool {
			m.Sweep()
			return m.Figures().Count == 0
		})
		m.Retain(evict.Policy{})
	}
}

func clockJump(t *testing.T, _ *testserver.Server, l testdb.Log) {
	if l.Dialect != migrations.MySQL {
		t.Skip("only MySQL and MariaDB let a session set its clock")
	}
	db, hour := oneSession(t, l), kfka.WithRetention(evict.Policy{MaxAge: time.Hour})
	running := New(t, l.Borrow(t, db), hour)
	running.PutOn("t", "t")
	running.Sweep()

	setClock(t, db, year)
	running.PutOn("t")
	Equal(t, "messages that a running Manager expires", running.Sweep(), 0)
	Equal(t, "messages that a new Manager expires", New(t, l.Borrow(t, db), hour).Sweep(), 0)

	setClock(t, db, 0)
	running.PutOn("t")
	Equal(t, "messages that expire afterwards", running.Sweep(), 0)
	WantSeqs(t, running.History(predicate.All()), 1, 2, 3, 4)
}
