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

// statementTimeout ends a statement whose answer will never come, as over a
// broken network. Every statement but DDL is built to take a fraction of it.
const statementTimeout = 30 * time.Second

// Store is a [kfka.MessageStore] on an [Engine].
type Store struct {
	*shared
	engine Engine
	via    Querier // if set, the connection or transaction that all reads go through
}

// shared is the same for a store and its views.
type shared struct {
	cfg          Config
	indexes      map[string]bool // by name; fixed after Open
	closed       atomic.Bool
	lastSighting atomic.Pointer[sighting]
}

var _ kfka.MessageStore = (*Store)(nil)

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
	if err := s.engine.Inspect(ctx, s.cfg); err != nil {
		return err
	}
	if err := s.migrate(ctx); err != nil {
		return err
	}
	return s.engine.Prepare(ctx)
}

// ConnectError says whether a first contact that has failed is worth repeating.
func ConnectError(e Engine, err error) error {
	if e.Classify(err) != Refused {
		err = fmt.Errorf("%w: %w", kfka.ErrUnavailable, err)
	}
	return fmt.Errorf("connect: %w", err)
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
