package upgrade

import (
	"context"
	"net/url"
	"testing"

	mysqldriver "github.com/go-sql-driver/mysql"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/migrations"
)

// asApplication returns the log for a new user, who may only read and write the rows of
// format 1's tables, and of the tables that grant adds.
func asApplication(t *testing.T, l testdb.Log) (app testdb.Log, grant func(table string)) {
	if l.Dialect == migrations.SQLite {
		return l, nil
	}
	app = l
	var user string
	if l.Dialect == migrations.MySQL {
		user, app.Address = createMySQLUser(t, l)
	} else {
		user, app.Address = createPostgresUser(t, l)
	}
	db := l.DB(t)
	grant = func(table string) {
		testdb.Exec(t, db, "GRANT SELECT, INSERT, UPDATE, DELETE ON "+l.Table(table)+" TO "+user)
	}
	for _, table := range []string{"head", "messages", "staged", "rejected", "consumers", "positions", "leases"} {
		grant(table)
	}
	return app, grant
}

// createMySQLUser names this host, because MariaDB's anonymous user would come before a user for any host.
func createMySQLUser(t *testing.T, l testdb.Log) (user, address string) {
	db := l.DB(t)
	var host string
	Check(t, db.QueryRowContext(Context(t), "SELECT SUBSTRING_INDEX(USER(), '@', -1)").Scan(&host))
	cfg, err := mysqldriver.ParseDSN(l.Address)
	Check(t, err)
	cfg.User = l.Name
	cfg.Passwd = "for-" + l.Name
	user = l.Name + "@'" + host + "'"
	testdb.Exec(t, db, "CREATE USER "+user+" IDENTIFIED BY '"+cfg.Passwd+"'")
	execAtCleanup(t, l, "DROP USER "+user)
	return user, cfg.FormatDSN()
}

func createPostgresUser(t *testing.T, l testdb.Log) (user, address string) {
	parsed, err := url.Parse(l.Address)
	Check(t, err)
	password := "for-" + l.Name
	parsed.User = url.UserPassword(l.Name, password)
	testdb.Exec(t, l.DB(t), "CREATE USER "+l.Name+" PASSWORD '"+password+"'")
	execAtCleanup(t, l, "DROP OWNED BY "+l.Name+"; DROP USER "+l.Name)
	return l.Name, parsed.String()
}

func execAtCleanup(t *testing.T, l testdb.Log, statement string) {
	db := l.DB(t)
	t.Cleanup(func() {
		_, err := db.ExecContext(context.Background(), statement)
		Check(t, err)
	})
}
