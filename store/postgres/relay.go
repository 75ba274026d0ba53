package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/jackc/pgx/v5"
)

// The shared store runs its statements through database/sql, which cannot take over a pgx.Tx.
// So a relay stands in for a driver: it has no connection, and hands each query to the
// pgx.Tx that comes with it.

// relayed is a Querier on one pgx.Tx.
type relayed struct {
	db *sql.DB
	tx pgx.Tx
}

// call is the one argument that a relay gets.
type call struct {
	tx   pgx.Tx
	args []any
}

func (r relayed) ExecContext(ctx context.Context, text string, args ...any) (sql.Result, error) {
	tag, err := r.tx.Exec(ctx, text, args...)
	return driver.RowsAffected(tag.RowsAffected()), err
}

func (r relayed) QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error) {
	return r.db.QueryContext(ctx, text, call{r.tx, args})
}

func (r relayed) QueryRowContext(ctx context.Context, text string, args ...any) *sql.Row {
	return r.db.QueryRowContext(ctx, text, call{r.tx, args})
}

// relay is a connector, its driver and its connections.
type relay struct{}

func (relay) Connect(context.Context) (driver.Conn, error) { return relay{}, nil }
func (relay) Driver() driver.Driver                        { return relay{} }
func (relay) Open(string) (driver.Conn, error)             { return relay{}, nil }
func (relay) Prepare(string) (driver.Stmt, error)          { return nil, errors.ErrUnsupported }
func (relay) Begin() (driver.Tx, error)                    { return nil, errors.ErrUnsupported }
func (relay) Close() error                                 { return nil }
func (relay) CheckNamedValue(*driver.NamedValue) error     { return nil }

func (relay) QueryContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Rows, error) {
	c := args[0].Value.(call)
	rows, err := c.tx.Query(ctx, text, c.args...)
	if err != nil {
		return nil, asSQLError(err)
	}
	return relayedRows{rows}, nil
}

type relayedRows struct{ rows pgx.Rows }

func (r relayedRows) Columns() []string { return make([]string, len(r.rows.FieldDescriptions())) }

func (r relayedRows) Close() error {
	r.rows.Close()
	return r.rows.Err()
}

func (r relayedRows) Next(dest []driver.Value) error {
	if !r.rows.Next() {
		if err := r.rows.Err(); err != nil {
			return err
		}
		return io.EOF
	}
	values, err := r.rows.Values()
	for i, value := range values {
		dest[i] = value
	}
	return err
}
