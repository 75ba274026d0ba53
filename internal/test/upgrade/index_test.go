package upgrade

import (
	"database/sql/driver"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/predicate"
)

func TestIndexIsKeptAndUsed(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		startOld(t, l, "user").do("fill", 1000, "orders")
		Check(t, migrate(Context(t), l))

		var mu sync.Mutex
		var query string
		var args []any
		db := watchedPool(t, l, func(statement string, values []driver.NamedValue) {
			mu.Lock()
			defer mu.Unlock()
			if strings.Contains(statement, "payload") && isRead(statement) {
				query = statement
				args = nil
				for _, value := range values {
					args = append(args, value.Value)
				}
			}
		})
		m := New(t, l.Borrow(t, db, dburl.WithoutMigrations(), dburl.WithIndexedProperties("user")))
		Equal(t, "matches", len(m.History(predicate.All().Property("user", "u7").FromStart())), 20)
		Check(t, m.Close(m.Ctx))
		if plan := explain(t, l, query, args); !strings.Contains(plan, l.Table("p_user_")) {
			t.Fatalf("the plan of %s has no property index:\n%s", query, plan)
		}
	})
}

// explain returns the last column of a query's plan.
func explain(t *testing.T, l testdb.Log, query string, args []any) (plan string) {
	db := l.DB(t)
	prefix := "EXPLAIN FORMAT=JSON "
	switch l.Dialect {
	case migrations.Postgres:
		testdb.Exec(t, db, "ANALYZE "+l.Table("messages"))
		prefix = "EXPLAIN "
	case migrations.SQLite:
		prefix = "EXPLAIN QUERY PLAN "
	}
	rows, err := db.QueryContext(Context(t), prefix+query, args...)
	Check(t, err)
	defer rows.Close()
	columns, err := rows.Columns()
	Check(t, err)
	for rows.Next() {
		var line string
		Check(t, rows.Scan(slices.Repeat([]any{&line}, len(columns))...))
		plan += line + "\n"
	}
	Check(t, rows.Err())
	return plan
}
