package main

import (
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
)

func TestDoctorNamesATableThatACrashWouldDamage(t *testing.T) {
	testdb.EachServer(t, func(t *testing.T, l testdb.Log) {
		sh := shell{t: t, log: l}
		sh.run("migrate", 0, "")
		sh.run("doctor --json", 0, `"durable tables","value":"all","ok":true`)
		change := map[migrations.Dialect]string{migrations.MySQL: " ENGINE = MyISAM", migrations.Postgres: " SET UNLOGGED"}
		testdb.Exec(t, l.DB(t), "ALTER TABLE "+l.Table("messages")+change[l.Dialect])
		sh.run("doctor --json", 1, `"durable tables","value":"not `+l.Table("messages")+`","ok":false`)
	})
}

func TestDoctorNamesStagedMessagesThatNobodyMoves(t *testing.T) {
	l := testdb.SQLite(t)
	m := l.Manager(t, kfka.WithoutSequencing())
	tx := testdb.Begin(t, l.DB(t))
	Check(t, m.PublishTx(m.Ctx, tx, kfka.Message{Topic: "t"}))
	Check(t, tx.Commit())
	sh := shell{t: t, log: l}
	sh.run("doctor --json", 1, `"staged messages","value":"stranded","ok":false`)
	l.Manager(t)
	sh.run("doctor --json", 0, `"staged messages"`)
}
