package dialect

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/migrations"
	sqlitestore "github.com/kfka-go/eventlog/store/sqlite"
)

// ErrNoTable means that a table, or the SQLite file that would have it, does not exist.
var ErrNoTable = errors.New("there is no such table")

var dialects = map[migrations.Dialect]dialect{migrations.MySQL: mysql{}, migrations.Postgres: postgres{}, migrations.SQLite: sqlite{}}

// DB is a pool of a task's own. It connects as the stores do.
type DB struct {
	dialect
	pool *sql.DB
	// folder is deleted at the end, unless it is empty.
	folder string
}

// Open fails with [ErrNoTable] rather than create a SQLite file, unless it may.
func Open(address string, mayCreate bool) (*DB, error) {
	kind, err := dburl.Dialect(address)
	if err != nil {
		return nil, err
	}
	if kind == migrations.SQLite && !mayCreate {
		path, err := sqlitestore.Path(address)
		if _, statErr := os.Stat(path); err != nil || statErr != nil {
			return nil, fmt.Errorf("%w: %w", ErrNoTable, cmp.Or(err, statErr))
		}
	}
	pool, _, err := dburl.OpenDB(address)
	if err != nil {
		return nil, err
	}
	return &DB{dialect: dialects[kind], pool: pool}, nil
}

// OpenScratch returns a SQLite database that lives as long as its one session, in a temporary file that has no name.
func OpenScratch() (*DB, error) {
	pool, err := sql.Open("sqlite", "file:")
	return &DB{dialect: sqlite{}, pool: pool}, err
}

// Close may be called on nil.
func (db *DB) Close() error {
	if db == nil {
		return nil
	}
	return errors.Join(db.pool.Close(), os.RemoveAll(db.folder))
}

// ApartFromWriters takes the place of db, for reading while the same database is written.
func (db *DB) ApartFromWriters(ctx context.Context) (*DB, error) {
	if c, ok := db.dialect.(copier); ok {
		return c.copyIfLocking(ctx, db)
	}
	return db, nil
}

// Session is one transaction. Its settings end with it where a pooler may pass the connection on.
type Session struct {
	*DB
	*sql.Tx
	conn    *sql.Conn
	Purpose Purpose
}

// Work is something to do in a session.
type Work func(context.Context, *Session) error

// Begin starts a session, which lasts until End or until ctx ends.
func (db *DB) Begin(ctx context.Context, purpose Purpose) (*Session, error) {
	return db.beginBy(ctx, purpose, func(conn *sql.Conn) (*sql.Tx, error) { return db.begin(ctx, conn, purpose) })
}

func (db *DB) beginBy(ctx context.Context, purpose Purpose, begin func(*sql.Conn) (*sql.Tx, error)) (*Session, error) {
	conn, err := db.pool.Conn(ctx)
	if err != nil {
		return nil, err
	}
	tx, err := begin(conn)
	s := &Session{DB: db, Tx: tx, conn: conn, Purpose: purpose}
	if err != nil {
		s.End()
		return nil, err
	}
	return s, nil
}

// End rolls back what has not been committed.
func (s *Session) End() {
	if s.Tx != nil {
		_ = s.Rollback() // it fails after a commit, and on a connection that has broken
	}
	_ = s.conn.Close()
}

// Do runs work in a session of its own, and commits the session if its purpose is Writing.
func (db *DB) Do(ctx context.Context, purpose Purpose, work Work) error {
	s, err := db.Begin(ctx, purpose)
	if err != nil {
		return err
	}
	defer s.End()
	if err := work(ctx, s); err != nil || purpose != Writing {
		return err
	}
	return s.Commit()
}

// Try runs work, and undoes only that work if it fails.
func (s *Session) Try(ctx context.Context, work Work) error {
	if err := s.Run(ctx, "SAVEPOINT kfka"); err != nil {
		return err
	}
	workErr := work(ctx, s)
	if workErr != nil && s.Run(ctx, "ROLLBACK TO SAVEPOINT kfka") != nil {
		return workErr
	}
	return cmp.Or(workErr, s.Run(ctx, "RELEASE SAVEPOINT kfka"))
}

// Run runs statements that have no arguments.
func (s *Session) Run(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := s.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// Share returns up to n sessions that see the same rows of a table, or of a query if table is nil.
func (db *DB) Share(ctx context.Context, purpose Purpose, n int, table *Name) ([]*Session, error) {
	return db.share(ctx, db, purpose, n, table)
}

// beginAll returns n sessions or none.
func beginAll(n int, begin func(i int) (*Session, error)) (all []*Session, err error) {
	for i := range n {
		s, err := begin(i)
		if err != nil {
			EndAll(all)
			return nil, err
		}
		all = append(all, s)
	}
	return all, nil
}

func beginOne(ctx context.Context, db *DB, purpose Purpose) ([]*Session, error) {
	return beginAll(1, func(int) (*Session, error) { return db.Begin(ctx, purpose) })
}

// EndAll ends each session.
func EndAll(sessions []*Session) {
	for _, s := range sessions {
		s.End()
	}
}

// QuoteName returns a table's name as a statement has it.
func (db *DB) QuoteName(name Name) string { return quoteName(db, name) }

func quoteName(d syntax, name Name) string {
	if name.Schema == "" {
		return d.Quote(name.Table)
	}
	return d.Quote(name.Schema) + "." + d.Quote(name.Table)
}

func quoteAll(d syntax, names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = d.Quote(name)
	}
	return strings.Join(quoted, ", ")
}

func quoteWith(mark, name string) string {
	return mark + strings.ReplaceAll(name, mark, mark+mark) + mark
}

// escapedLiteral is for DDL, which takes no arguments.
func escapedLiteral(s string) string { return quoteWith("'", strings.ReplaceAll(s, `\`, `\\`)) }
