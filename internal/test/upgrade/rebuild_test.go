package upgrade

import (
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/migrations"
)

// The suffixes of the tables that MySQL's rebuild works with.
const (
	copyTable     = "messages_format2"
	stoppedTable  = "messages_format1"
	replacedTable = "messages_replaced"
	newLockTable  = "lock_format2"
)

// onMySQL returns a log, and a function that runs SQL in which $ stands for the start of its tables' names.
func onMySQL(t *testing.T) (l testdb.Log, exec func(statement string)) {
	l = testdb.MySQL(t)
	db := l.DB(t)
	for _, table := range []string{copyTable, stoppedTable, replacedTable, newLockTable} {
		execAtCleanup(t, l, "DROP TABLE IF EXISTS "+l.Table(table))
	}
	return l, func(statement string) {
		t.Helper()
		testdb.Exec(t, db, strings.ReplaceAll(statement, "$", l.Table("")))
	}
}

func isRename(statement string) bool { return strings.HasPrefix(statement, "RENAME") }

func isInPlaceChange(statement string) bool { return strings.Contains(statement, "_messages MODIFY") }

func rowsIn(t *testing.T, l testdb.Log, table string) int64 {
	return testdb.Number(t, l.DB(t), "SELECT COUNT(*) FROM "+l.Table(table))
}

// wantRefusal also checks that the old process is still in service.
func wantRefusal(t *testing.T, l testdb.Log, old *oldProcess, text string) {
	t.Helper()
	wantErrorWith(t, migrate(Context(t), l), text)
	old.do("fill", 1, "orders")
}

func wantMigrates(t *testing.T, l testdb.Log, old *oldProcess) {
	t.Helper()
	before := ask[snapshot](old, "snapshot")
	Check(t, migrate(Context(t), l))
	wantMigrated(t, l, before)
}

func TestRebuildResumesInTheMiddleOfTheCopy(t *testing.T) {
	l, _ := onMySQL(t)
	old := startOld(t, l)
	old.do("fill", 10_500, "orders")
	interrupt(t, l, nth(2, beginsWith("BEGIN")))
	Equal(t, "copied rows", rowsIn(t, l, copyTable), 10_000)
	old.do("keep", 2000)
	wantMigrates(t, l, old)
	Equal(t, "rows, with the two new ones and without the evicted", rowsIn(t, l, "messages"), 2002)
}

func TestCopyThatIsDroppedAndBegunAgainLosesNothing(t *testing.T) {
	l, exec := onMySQL(t)
	old := startOld(t, l)
	old.do("fill", 10_500, "orders")
	isDue := nth(2, beginsWith("BEGIN"))
	Check(t, migrateInSteps(Context(t), t, l, func(statement string) {
		if isDue(statement) {
			exec("DROP TABLE $" + copyTable)
			interrupt(t, l, beginsWith("BEGIN"))
		}
	}))
	Equal(t, "rows", rowsIn(t, l, "messages"), 10_500)
}

func TestLogThatIsClearedAfterAnInterruptionKeepsNoCopy(t *testing.T) {
	l, _ := onMySQL(t)
	old := startUsed(t, l)
	interrupt(t, l, isRename)
	old.do("clear")
	wantMigrates(t, l, old)
}

func TestChangeInPlaceThatMeetsAFirstMessageCanBeInterrupted(t *testing.T) {
	l, _ := onMySQL(t)
	old := startOld(t, l)
	var before snapshot
	changed := false
	interrupt(t, l, func(statement string) bool {
		if changed {
			return true
		}
		if isInPlaceChange(statement) {
			old.do("put", "first", "orders")
			before = ask[snapshot](old, "snapshot")
			changed = true
		}
		return false
	})
	Check(t, migrate(Context(t), l))
	wantMigrated(t, l, before)
}

// One process has seen no message and changes the table in place. Another has seen a message,
// and dies between its renames.
func TestChangeInPlaceAndRebuildMayCross(t *testing.T) {
	l, exec := onMySQL(t)
	old := startOld(t, l)
	var before snapshot
	changed := false
	isNext := nth(1, func(string) bool { return changed })
	Check(t, migrateInSteps(Context(t), t, l, func(statement string) {
		if isNext(statement) {
			exec("RENAME TABLE $messages TO $" + stoppedTable + ", $" + newLockTable + " TO $lock")
		}
		if isInPlaceChange(statement) && !changed {
			old.do("put", "copied", "orders")
			interrupt(t, l, isRename)
			old.do("put", "not-copied", "orders")
			before = ask[snapshot](old, "snapshot")
			changed = true
		}
	}))
	wantMigrated(t, l, before)
}

func TestCopyOfAnotherLogIsRefused(t *testing.T) {
	histories := map[string][]string{
		"shorter":                 {"fill 5 orders"},
		"longer":                  {"fill 50 orders"},
		"evicted where that ends": {"fill 15 orders", "fill 10 short", "expire short"},
	}
	for name, commands := range histories {
		t.Run(name, func(t *testing.T) {
			other, _ := onMySQL(t)
			startOld(t, other).do("fill", 20, "secrets")
			interrupt(t, other, isRename)
			l, exec := onMySQL(t)
			exec("RENAME TABLE " + other.Table(copyTable) + " TO $" + copyTable)
			old := startOld(t, l)
			for _, command := range commands {
				old.do(command)
			}
			wantRefusal(t, l, old, l.Table(copyTable)+" is left from a migration of another log")
			exec("DROP TABLE $" + copyTable)
			wantMigrates(t, l, old)
		})
	}
}

func TestCopyFromBeforeARestoreIsRefused(t *testing.T) {
	l, exec := onMySQL(t)
	old := startOld(t, l)
	old.do("fill", 20, "orders")
	interrupt(t, l, isRename)
	exec("DELETE FROM $" + copyTable + " WHERE seq <= 10") // had been evicted, and are back with the restore
	wantRefusal(t, l, old, "or from before a restore; drop it")
}

// A dump of format 1 does not know the lock table, so a restore leaves that table behind.
func TestLockTableFromBeforeARestoreDoesNotPassForAMigration(t *testing.T) {
	restored := func(t *testing.T) (testdb.Log, func(string), *oldProcess) {
		l, exec := onMySQL(t)
		exec("CREATE TABLE $lock (id INT NOT NULL PRIMARY KEY, removed_seq BIGINT)")
		exec("INSERT INTO $lock VALUES (1, NULL)")
		return l, exec, startUsed(t, l)
	}
	t.Run("with messages", func(t *testing.T) {
		l, exec, old := restored(t)
		wantRefusal(t, l, old, l.Table("lock")+" is left from")
		exec("DROP TABLE $lock")
		wantMigrates(t, l, old)
	})
	t.Run("cleared", func(t *testing.T) {
		l, _, old := restored(t)
		old.do("clear")
		wantMigrates(t, l, old)
	})
}

func TestLeftoverOriginalDoesNotStopTheLog(t *testing.T) {
	l, exec := onMySQL(t)
	old := startUsed(t, l)
	exec("CREATE TABLE $" + stoppedTable + " LIKE $messages")
	wantRefusal(t, l, old, l.Table(stoppedTable)+" exist")
	exec("RENAME TABLE $" + stoppedTable + " TO $" + replacedTable)
	wantMigrates(t, l, old)
}

func TestRebuildDropsNoTriggerOrForeignKey(t *testing.T) {
	l, exec := onMySQL(t)
	old := startUsed(t, l)
	exec("CREATE TRIGGER $audit BEFORE INSERT ON $messages FOR EACH ROW SET @audited = 1")
	wantRefusal(t, l, old, "the trigger "+l.Table("audit"))
	exec("DROP TRIGGER $audit")
	notes := l.OwnTable(t, "notes", "seq BIGINT, CONSTRAINT "+l.Table("fk")+" FOREIGN KEY (seq) REFERENCES "+l.Table("messages")+" (seq)")
	wantRefusal(t, l, old, "the foreign key "+l.Table("fk"))
	exec("DROP TABLE " + notes)
	wantMigrates(t, l, old)
}

func TestViewOnTheDroppedColumnFailsTheMigration(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		if l.Dialect == migrations.MySQL {
			t.Skip("MySQL lets a view lose its column")
		}
		old := startUsed(t, l)
		db := l.DB(t)
		testdb.Exec(t, db, "CREATE VIEW "+l.Table("sizes")+" AS SELECT total_size FROM "+l.Table("messages"))
		wantRefusal(t, l, old, "total_size")
		testdb.Exec(t, db, "DROP VIEW "+l.Table("sizes"))
		wantMigrates(t, l, old)
	})
}
