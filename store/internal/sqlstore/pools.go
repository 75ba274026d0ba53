package sqlstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// ConnectTimeout is how long one server may take to accept a connection.
const ConnectTimeout = 5 * time.Second

const (
	readConnections  = 12
	writeConnections = 4
	// A Manager's appends, the appends of its background work, and its settler never wait for reads or other writes.
	appendConnections = 8
	lentConnections   = 32 // to consumers' handlers
	// A server has few connections, and a process may have many logs. The polls of a
	// Manager keep one connection in use, since a pool hands out the connection that it got back last.
	connectionIdleTime = 5 * time.Second

	renewInterval = 500 * time.Millisecond
	renewTimeout  = time.Second // for all of a renewal's probes
)

// FrozenFor is how long a server waits for a client that has stopped in the
// middle of one of the store's transactions before it frees that client's locks.
const FrozenFor = 5 * time.Second

// Pools are the connections to a database server.
type Pools struct {
	// Own serves the store's statements, and Lent the transactions of users' handlers.
	Own, Lent *sql.DB
	Owned     bool

	reconnected atomic.Int64 // in Unix milliseconds
}

// OwnPools opens pools that Close closes. Users' handlers get connections from lent.
func OwnPools(own, lent driver.Connector) *Pools {
	pool := func(connector driver.Connector, size int) *sql.DB {
		db := sql.OpenDB(connector)
		db.SetMaxOpenConns(size)
		db.SetMaxIdleConns(size)
		db.SetConnMaxIdleTime(connectionIdleTime)
		return db
	}
	return &Pools{Own: pool(own, readConnections+writeConnections+appendConnections), Lent: pool(lent, lentConnections), Owned: true}
}

// BorrowedPools uses db for everything.
func BorrowedPools(db *sql.DB) *Pools { return &Pools{Own: db, Lent: db} }

// Spare is the chance of a connection for reading, while callers hold transactions.
type Spare uint8

// The chances.
const (
	SpareNone    Spare = iota
	SpareLikely        // a connection is free now, but a caller may take it first
	SpareCertain       // callers cannot take them all
)

// Spare implements [Engine].
func (p *Pools) Spare() Spare {
	if p.Owned {
		return SpareCertain
	}
	return SpareIn(p.Own)
}

// SpareIn returns the chance in a pool that callers use too.
func SpareIn(db *sql.DB) Spare {
	switch stats := db.Stats(); {
	case stats.MaxOpenConnections == 0:
		return SpareCertain
	case stats.InUse < stats.MaxOpenConnections:
		return SpareLikely
	default:
		return SpareNone
	}
}

// IsServer implements [Engine].
func (p *Pools) IsServer() bool { return true }

// Close implements [Engine].
func (p *Pools) Close() error {
	if p.Owned {
		// A pool fails to close only in saying goodbye to a server that has gone.
		_, _ = p.Own.Close(), p.Lent.Close()
	}
	return nil
}

// Renew closes the idle connections on which a query fails or answers true. It
// does so at most once in renewInterval, since new connections may reach the same server.
func (p *Pools) Renew(ctx context.Context, stale string) {
	last, now := p.reconnected.Load(), time.Now().UnixMilli()
	if now-last < renewInterval.Milliseconds() || !p.reconnected.CompareAndSwap(last, now) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	// The probes run side by side, so that a probe without an answer does not use up the
	// others' time. Each holds its connection until all have one, so no two share it.
	var probes, connected sync.WaitGroup
	var idle []*sql.DB
	for db := range map[*sql.DB]bool{p.Own: true, p.Lent: true} {
		idle = append(idle, slices.Repeat([]*sql.DB{db}, db.Stats().Idle)...)
	}
	connected.Add(len(idle))
	for _, db := range idle {
		probes.Go(func() {
			conn, err := db.Conn(ctx)
			connected.Done()
			if err != nil {
				return
			}
			defer conn.Close()
			var isStale bool
			if err := conn.QueryRowContext(ctx, stale).Scan(&isStale); err != nil || isStale {
				Discard(conn)
			}
			connected.Wait()
		})
	}
	probes.Wait()
}

// OnConnection runs fn on one connection of db.
func OnConnection(ctx context.Context, db *sql.DB, fn func(*sql.Conn) error) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return fn(conn)
}

// Discard closes conn instead of letting it go back to its pool.
func Discard(conn *sql.Conn) {
	_ = conn.Raw(func(any) error { return driver.ErrBadConn })
}
