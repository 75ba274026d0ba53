package migrations_test

import (
	"fmt"
	"testing"

	"github.com/kfka-go/eventlog/migrations"
)

func TestLatestIsTheLastFileOfEveryDialect(t *testing.T) {
	for _, dialect := range []migrations.Dialect{migrations.MySQL, migrations.Postgres, migrations.SQLite} {
		last, err := migrations.Statements(dialect, "", migrations.Latest-1)
		if err != nil || len(last) == 0 {
			t.Errorf("%s: no statements lead to the latest version: %v", dialect, err)
		}
		if more, err := migrations.Statements(dialect, "", migrations.Latest); err != nil || len(more) > 0 {
			t.Errorf("%s: %d statements lie beyond the latest version: %v", dialect, len(more), err)
		}
	}
}

func ExampleTablePrefix() {
	fmt.Println(migrations.TablePrefix(""))
	fmt.Println(migrations.TablePrefix("orders"))
	// Output:
	// kfka <nil>
	// kfka_orders <nil>
}
