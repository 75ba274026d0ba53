package transfer

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/store/sqlite"
)

// database is a pool of the task's own, so its sessions can be set up as the task needs.
type database struct {
	*sql.DB
	dialect migrations.Dialect
}

var errNoTable = errors.New("there is no such table")

// openDatabase fails with errNoTable rather than create a SQLite file, unless it may.
func openDatabase(address string, create bool) (*database, error) {
	dialect, err := dburl.Dialect(address)
	if err != nil {
		return nil, err
	}
	if dialect == migrations.SQLite && !create {
		path, err := sqlite.Path(address)
		if _, statErr := os.Stat(path); err != nil || statErr != nil {
			return nil, fmt.Errorf("%w: %w", errNoTable, cmp.Or(err, statErr))
		}
	}
	db, _, err := dburl.OpenDB(address)
	if err != nil {
		return nil, err
	}
	return &database{db, dialect}, nil
}

func (d *database) close() error {
	if d == nil {
		return nil
	}
	return d.Close()
}

// sessionSetUp makes values be spelled the same everywhere and never cut, keys be
// checked, uncommitted rows stay unseen, and commits be durable.
var sessionSetUp = map[migrations.Dialect][]string{
	migrations.MySQL: {
		"SET NAMES utf8mb4, time_zone = '+00:00', net_write_timeout = 86400, sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO', " +
			"unique_checks = 1, sql_big_selects = 1",
		"SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
	},
	migrations.Postgres: {
		"SELECT set_config('TimeZone', 'UTC', false), set_config('DateStyle', 'ISO', false), set_config('extra_float_digits', '3', false), " +
			"set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false)",
	},
}

// session returns a connection that is set up for a task.
func (d *database) session(ctx context.Context) (*sql.Conn, error) {
	conn, err := d.Conn(ctx)
	if err != nil {
		return nil, err
	}
	for _, statement := range sessionSetUp[d.dialect] {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return nil, errors.Join(err, conn.Close())
		}
	}
	return conn, nil
}

func (d *database) quote(name string) string {
	mark := "`" // SQLite would take an unknown name in double quotes for a string
	if d.dialect == migrations.Postgres {
		mark = `"`
	}
	return mark + strings.ReplaceAll(name, mark, mark+mark) + mark
}

func (d *database) quoteAll(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = d.quote(name)
	}
	return strings.Join(quoted, ", ")
}

// literal is for DDL, which takes no arguments.
func (d *database) literal(s string) string {
	quoted := "'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(s) + "'"
	if d.dialect == migrations.Postgres {
		return "E" + quoted
	}
	return quoted
}

// placeholder returns the nth, from 1.
func (d *database) placeholder(n int) string {
	if d.dialect == migrations.Postgres {
		return "$" + strconv.Itoa(n)
	}
	return "?"
}

// argument returns v as a driver takes it.
func (d *database) argument(v Value, c Column) any {
	switch {
	case v == nil:
		return nil
	case c.Kind == Bytes:
		return []byte(v)
	case d.dialect == migrations.Postgres: // it parses text as the column's type
	case c.Kind == Uint && d.dialect == migrations.MySQL:
		if n, err := strconv.ParseUint(string(v), 10, 64); err == nil {
			return n
		}
	case c.Kind == Int, c.Kind == Bool:
		if n, err := strconv.ParseInt(string(v), 10, 64); err == nil {
			return n
		}
	case c.Kind == Float:
		if f, err := strconv.ParseFloat(string(v), 64); err == nil {
			return f
		}
	}
	return string(v)
}
