package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kfka-go/eventlog/store/contract"
)

// maxTries bounds the store's own retries, to about two seconds.
const maxTries = 11

// writeTimeout ends a write whose answer will never come, as over a broken
// network. Every statement but DDL is built to take a fraction of it.
const writeTimeout = 30 * time.Second

// Store is a [contract.Store] on an [Engine].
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
	cfg     Config
	indexes map[string]bool // by name; fixed after Open
	// The turns bound the connections that reads, and writes other than appends, can take.
	readTurns, writeTurns *semaphore.Weighted

	clock          *clock
	transactions   transactions
	replica        replicaWatch
	closed         atomic.Bool
	lastProgress   atomic.Pointer[serverProgress]
	writeTimedOut  atomic.Bool
	failedBarriers atomic.Pointer[failedBarriers]
}

var _ contract.Store = (*Store)(nil)

// Open migrates the log and returns its store. If it fails, it closes the engine.
func Open(ctx context.Context, engine Engine, opts []Option) (*Store, error) {
	s := &Store{engine: engine, shared: &shared{
		readTurns: semaphore.NewWeighted(readConnections), writeTurns: semaphore.NewWeighted(writeConnections),
		clock: newClock(),
	}}
	if err := s.open(ctx, opts); err != nil {
		return nil, errors.Join(err, engine.Close())
	}
	return s, nil
}

func (s *Store) open(ctx context.Context, opts []Option) (err error) {
	s.cfg, err = newConfig(opts)
	if err != nil {
		return err
	}
	s.cfg.Tables, err = s.engine.Inspect(ctx, s.cfg)
	if err != nil {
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

var errClosed = fmt.Errorf("the store is %w", contract.ErrClosed)

// Abilities implements [contract.Store].
func (s *Store) Abilities() contract.Abilities {
	return contract.Abilities{
		Outbox: s, Keys: s, Remover: s, Scheduler: s, Ledger: s, Transactor: transactor{s}, Settler: s, Copier: s,
		Catalog: s, Concurrent: s.engine.IsServer(),
	}
}
