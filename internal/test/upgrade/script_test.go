package upgrade

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	mysqldriver "github.com/go-sql-driver/mysql"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/predicate"
)

// runScript gives the script from format 1 to the database's own client.
func runScript(t *testing.T, l testdb.Log, stopAtError bool) error {
	t.Helper()
	statements, err := migrations.Statements(l.Dialect, l.Name, 1)
	Check(t, err)
	cmd := client(t, l, stopAtError)
	if cmd.Err != nil {
		testdb.Missing(t, "this test needs the database's own client: %v", cmd.Err)
	}
	cmd.Stdin = strings.NewReader(migrations.Script(statements))
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

func client(t *testing.T, l testdb.Log, stopAtError bool) *exec.Cmd {
	ctx := Context(t)
	switch l.Dialect {
	case migrations.Postgres:
		return exec.CommandContext(ctx, "psql", "-X", "-v", fmt.Sprint("ON_ERROR_STOP=", stopAtError), l.Address)
	case migrations.SQLite:
		cmd := exec.CommandContext(ctx, "sqlite3", "-cmd", ".timeout 30000", l.Address)
		if stopAtError {
			cmd.Args = append(cmd.Args, "-bail")
		}
		return cmd
	}
	cfg, err := mysqldriver.ParseDSN(l.Address)
	Check(t, err)
	host, port, err := net.SplitHostPort(cfg.Addr)
	Check(t, err)
	login := []string{"--no-defaults", "--protocol=tcp", "-h", host, "-P", port, "-u", cfg.User}
	cmd := exec.CommandContext(ctx, "mysql", append(login, fmt.Sprint("--force=", !stopAtError), cfg.DBName)...)
	cmd.Env = append(os.Environ(), "MYSQL_PWD="+cfg.Passwd)
	return cmd
}

func TestScriptMigratesForAUserWithDataPrivileges(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		before := ask[snapshot](startUsed(t, l, "user"), "snapshot")
		app, grant := asApplication(t, l)
		WantError(t, migrate(Context(t), app, dburl.WithoutMigrations()), migrations.ErrSchemaMissing)

		Check(t, runScript(t, l, true))
		if l.Dialect == migrations.MySQL {
			for _, table := range []string{"lock", "versions", "scheduled", "members", "acks", "deliveries"} {
				grant(table)
			}
		}
		wantMigrated(t, app, before)

		m := New(t, app.Open(t, dburl.WithoutMigrations(), dburl.WithIndexedProperties("user")))
		tx := testdb.Begin(t, app.DB(t))
		Check(t, m.PublishTx(m.Ctx, tx, kfka.Message{Topic: "orders", Key: "42", Version: 1}))
		_, err := m.ScheduleTx(m.Ctx, tx, time.Now().Add(time.Hour), kfka.Message{Topic: "reminders"})
		Check(t, err)
		Check(t, tx.Commit())
		Equal(t, "erased", m.EraseAll(predicate.Topic("reminders")), 1)
		publishWithHoles(t, app, m)
		WantSeqs(t, consumeAll(t, m, "audit", 1), Seqs(m.History(orders))...)
		wantExactTotals(t, l, m)
		Check(t, m.Clear(m.Ctx))
		m.PutOn("orders")
		Equal(t, "count after clearing", m.Figures().Count, 1)
	})
}

func TestInterruptedScriptIsFinishedByItselfOrByAStore(t *testing.T) {
	finishers := map[string]func(*testing.T, testdb.Log){
		"script": func(t *testing.T, l testdb.Log) { t.Log(runScript(t, l, false)) },
		"store":  func(t *testing.T, l testdb.Log) { Check(t, migrate(Context(t), l)) },
	}
	for name, finish := range finishers {
		t.Run(name, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, l testdb.Log) {
				before := ask[snapshot](startUsed(t, l), "snapshot")
				statements, err := migrations.Statements(l.Dialect, l.Name, 1)
				Check(t, err)
				db := l.DB(t)
				for _, statement := range statements {
					testdb.Exec(t, db, statement)
					if strings.Contains(statement, "DROP COLUMN total_size") {
						break
					}
				}
				finish(t, l)
				wantMigrated(t, l, before)
			})
		})
	}
}

func TestScriptThatGoesOnAfterAnErrorRecordsNoVersion(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		old := startUsed(t, l)
		db := l.DB(t)
		if l.Dialect == migrations.MySQL {
			testdb.Exec(t, db, "ALTER TABLE "+l.Table("messages")+" ADD COLUMN megabytes BIGINT AS (total_size DIV 1000000)")
		} else {
			testdb.Exec(t, db, "CREATE VIEW "+l.Table("sizes")+" AS SELECT total_size FROM "+l.Table("messages"))
			defer testdb.Exec(t, db, "DROP VIEW "+l.Table("sizes"))
		}
		t.Log(runScript(t, l, false))
		Equal(t, "version", testdb.Number(t, db, "SELECT schema_version FROM "+l.Table("head")), 1)
		old.do("fill", 1, "orders")
	})
}
