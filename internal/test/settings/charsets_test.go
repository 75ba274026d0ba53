//go:build linux

package settings

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/predicate"
)

// characterSets are given in the address, since a login overrides the server's own.
var characterSets = []string{
	"collation_connection=utf8_unicode_ci",
	"character_set_client=latin1",
	"character_set_connection=latin1",
	"character_set_connection=utf16",
	"character_set_results=latin1",
	"character_set_results=NULL",
	"charset=latin1",
	"character_set_client=gbk", // in which a backslash can be the second byte of a character
}

func TestBytesAreExactInEveryCharacterSet(t *testing.T) {
	eachServer(t, func(t *testing.T, s *server) {
		if s.Dialect == migrations.Postgres {
			publishTxRefusesToRecode(t, s.newLog())
			return
		}
		onEachPool := func(t *testing.T, newLog func() testdb.Log) {
			t.Run("owned", func(t *testing.T) { bytesAreExact(t, newLog(), false) })
			t.Run("borrowed, prepared", func(t *testing.T) { bytesAreExact(t, newLog(), true) })
			t.Run("borrowed, interpolated", func(t *testing.T) { bytesAreExact(t, newLog().With("interpolateParams=true"), true) })
		}
		for _, parameter := range characterSets {
			t.Run(parameter, func(t *testing.T) { onEachPool(t, func() testdb.Log { return s.newLog().With(parameter) }) })
		}
		t.Run("init_connect", func(t *testing.T) {
			initConnect := []setting{{"init_connect", "'SET collation_connection = utf8_unicode_ci'"}}
			s.apply(t, initConnect)
			defer s.reset(t, initConnect)
			onEachPool(t, func() testdb.Log {
				l := s.newLog()
				openStore(t, l, false)
				return s.unprivileged(l) // root is exempt from init_connect
			})
		})
	})
}

func bytesAreExact(t *testing.T, l testdb.Log, borrowed bool) {
	const text = "hé😀"
	store, db := openStore(t, l, borrowed)
	db.SetMaxOpenConns(1) // so that PublishTx on a borrowed pool looks for IDs inside the transaction
	before := characterSetsOf(t, db)
	m := New(t, store)
	var sent []kfka.Message
	for i := range 4 {
		sent = append(sent, kfka.Message{
			ID: fmt.Sprint(text, i), Topic: text, Type: text, Properties: map[string]string{text: text},
			Payload: []byte(text + "\xbf'\xbf\\\x00\xff?"),
		})
	}
	m.Put(sent[0])      // on an owned pool one row is prepared,
	m.Put(sent[1:3]...) // and a new number of rows is interpolated

	tx := testdb.Begin(t, db)
	WantError(t, m.PublishTx(m.Ctx, tx, kfka.Message{ID: sent[0].ID, Topic: "other"}), kfka.ErrIDConflict)
	Check(t, m.PublishTx(m.Ctx, tx, sent[0], sent[3]))
	Check(t, tx.Commit())

	got := m.History(predicate.Topic(text).Property(text, text))
	WantSeqs(t, got, 1, 2, 3, 4)
	content := func(msg kfka.Message) string {
		return fmt.Sprintf("%q %q %q %q %q", msg.ID, msg.Topic, msg.Type, msg.Properties, msg.Payload)
	}
	for i := range sent {
		Equal(t, "the message", content(got[i]), content(sent[i]))
	}
	Equal(t, "the pool's character sets", characterSetsOf(t, db), before)

	db.SetMaxOpenConns(0)
	c, err := consumer.Open(m.Ctx, m.Manager, text, predicate.Topic(text))
	Check(t, err)
	running, stop := context.WithCancel(m.Ctx)
	defer stop()
	handler := consumer.EachTx(func(_ context.Context, _ *sql.Tx, msg kfka.Message) error {
		if msg.Seq == 4 {
			stop()
		}
		return nil
	})
	Check(t, c.Run(running, handler, consumer.Options{OnError: func(f consumer.Failure) {
		t.Error(f.Err)
		stop()
	}}))
	Equal(t, "the position committed", committed(t, l, "MIN(seq)", "positions"), 4)
}

func characterSetsOf(t *testing.T, db *sql.DB) string {
	t.Helper()
	var client, connection, results sql.NullString
	const query = "SELECT @@character_set_client, @@collation_connection, @@character_set_results"
	Check(t, db.QueryRowContext(t.Context(), query).Scan(&client, &connection, &results))
	return fmt.Sprint(client, connection, results)
}

func publishTxRefusesToRecode(t *testing.T, l testdb.Log) {
	m := l.Manager(t)
	tx := testdb.Begin(t, l.With("client_encoding=LATIN1").DB(t))
	err := m.PublishTx(m.Ctx, tx, kfka.Message{Topic: "t", Properties: map[string]string{"name": "é"}})
	if err == nil || !strings.Contains(err.Error(), "client_encoding") {
		t.Fatalf("got %v, want an error about client_encoding", err)
	}
	Check(t, m.PublishTx(m.Ctx, tx, kfka.Message{Topic: "t", Payload: []byte("é")}))
	Check(t, tx.Commit())
	got := m.History(predicate.All())
	WantSeqs(t, got, 1)
	Equal(t, "the payload", string(got[0].Payload), "é")
}
