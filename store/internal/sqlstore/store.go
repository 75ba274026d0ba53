package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/kfka-go/eventlog/kfka"
)

// maxTries bounds the store's own retries, to about two seconds.
const maxTries = 11

// writeTimeout ends a write whose answer will never come, as over a broken
// network. Every statement but DDL is built to take a fraction of it.
const writeTimeout = 30 * time.Second

// Store is a [kfka.MessageStore] on an [Engine].
type Store struct {
	*shared
	engine Engine

	// The rest is set only in a view, which serves one call.
	via      Querier   // the connection or transaction that all reads go through
	fallback Querier   // the transaction to read in if no other connection is free
	watchdog *watchdog // is told of each row that arrives on via
	timeouts int       // counts the earlier tries of this read
}

// shared is the same for a store and its views.
type shared struct {
	cfg           Config
	indexes       map[string]bool // by name; fixed after Open
	closed        atomic.Bool
	lastSighting  atomic.Pointer[sighting]
	writeTimedOut atomic.Bool
}

var (
	_ kfka.MessageStore = (*Store)(nil)
	_ kfka.Confirmer    = (*Store)(nil)
)

// Open migrates the log and returns its store. If it fails, it closes the engine.
func Open(ctx context.Context, engine Engine, opts []Option) (*Store, error) {
	s := &Store{engine: engine, shared: &shared{}}
	if err := s.open(ctx, opts); err != nil {
		return nil, errors.Join(err, engine.Close())
	}
	return s, nil
}

func (s *Store) open(ctx context.Context, opts []Option) (err error) {
	if s.cfg, err = newConfig(opts); err != nil {
		return err
	}
	if s.cfg.Tables, err = s.engine.Inspect(ctx, s.cfg); err != nil {
		return err
	}
	if err := s.migrate(ctx); err != nil {
		return err
	}
	return s.engine.Prepare(ctx)
}

// Close releases the store's connections, but never a *sql.DB that it borrowed.
// Close the Managers on it first. It may be called again.
func (s *Store) Close() error {
	if s.closed.Swap(true) {
		return nil
	}
	return s.engine.Close()
}

var errClosed = fmt.Errorf("the store is %w", kfka.ErrClosed)

// Append implements [kfka.MessageStore].
func (s *Store) Append(ctx context.Context, recs []kfka.Record) (first int64, err error) {
	err = s.writing(ctx, func() error {
		first, err = s.engine.Append(ctx, recs)
		return err
	})
	return first, err
}

// Confirm implements [kfka.Confirmer]. Replicas receive commits in order, so once
// they have this one they have all before it. It must change something to be sent
// at all, and a microsecond more on the head row's clock does no harm.
func (s *Store) Confirm(ctx context.Context) error {
	changed, err := s.exec(ctx, s.build("UPDATE ", s.cfg.Head, " SET appended_us = appended_us + 1 WHERE id = 1").done())
	if err == nil && changed == 0 {
		return ErrNoHead
	}
	return err
}
