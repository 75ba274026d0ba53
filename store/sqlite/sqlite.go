// Package sqlite keeps a log in a SQLite file, without cgo. Every commit is
// synced to disk, and several processes on one host may share the file.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	_ "modernc.org/sqlite" // the driver

	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

const readConnections = 8

// Store is a kfka.MessageStore.
type Store struct{ *sqlstore.Store }

// Open opens or creates a database file in WAL mode, and creates or migrates the
// log's tables. The address is a path, sqlite:PATH, sqlite://PATH, or a file: URI
// with the parameters of modernc.org/sqlite. The file must be on a local disk.
// What looks like a server's address or an unexpanded variable is refused as a bare path.
func Open(ctx context.Context, address string, opts ...Option) (*Store, error) {
	path, params, err := parseAddress(address)
	if err != nil {
		return nil, fmt.Errorf("sqlite: %w", err)
	}
	store, err := open(ctx, path, params, opts)
	if err != nil {
		return nil, fmt.Errorf("sqlite: open %s: %w", path, err)
	}
	return &Store{store}, nil
}

func open(ctx context.Context, path string, params url.Values, opts []Option) (_ *sqlstore.Store, err error) {
	e := newEngine()
	e.path, e.foreign = path, len(params) > 0
	e.reader, err = openPool(path, params, readConnections)
	if err != nil {
		return nil, err
	}
	params.Set("_txlock", "immediate")
	params["_pragma"] = append(params["_pragma"], "synchronous(EXTRA)", "fullfsync(1)", fmt.Sprintf("journal_size_limit(%d)", walBytes))
	e.writer, err = openPool(path, params, 1)
	if err != nil {
		return nil, errors.Join(err, e.reader.Close())
	}
	return sqlstore.Open(ctx, e, opts)
}

// Path returns the file that an address names.
func Path(address string) (string, error) {
	path, _, err := parseAddress(address)
	return path, err
}

// OpenDB returns a pool for your own transactions on the same file, with durable
// commits and with transactions that wait for the write lock.
func OpenDB(address string) (*sql.DB, error) {
	path, params, err := parseAddress(address)
	if err != nil {
		return nil, fmt.Errorf("sqlite: %w", err)
	}
	params.Set("_txlock", "immediate")
	params["_pragma"] = append([]string{"busy_timeout(30000)", "synchronous(EXTRA)", "fullfsync(1)"}, params["_pragma"]...)
	return openPool(path, params, 2*readConnections)
}

// New is [Open] on a pool that the caller owns, with any driver settings. The
// store's own commits are synced in full whatever the settings say. The journal mode
// stays as it is, unless it could not undo a crash; WAL is much the fastest.
func New(ctx context.Context, db *sql.DB, opts ...Option) (*Store, error) {
	if db == nil {
		return nil, errors.New("sqlite: the *sql.DB is nil")
	}
	e := newEngine()
	e.reader, e.writer = db, db
	e.foreign = true
	store, err := sqlstore.Open(ctx, e, opts)
	if err != nil {
		return nil, fmt.Errorf("sqlite: open: %w", err)
	}
	return &Store{store}, nil
}

func openPool(path string, params url.Values, size int) (*sql.DB, error) {
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: params.Encode()}
	db, err := sql.Open("sqlite", uri.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	return db, nil
}
