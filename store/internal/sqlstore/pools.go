package sqlstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync/atomic"
	"time"
)

// ConnectTimeout is how long one server may take to accept a connection.
const ConnectTimeout = 5 * time.Second

const (
	readConnections  = 12
	writeConnections = 4
	lentConnections  = 32 // to consumers' handlers
	// Shorter than the idle timeouts of common proxies and load balancers.
	connectionIdleTime = 2 * time.Minute
)

// FrozenFor is how long a server waits for a client that has stopped in the
// middle of one of the store's transactions before it frees that client's locks.
const FrozenFor = 5 * time.Second

// Pools are the connections to a database server. With a pool of their own,
// publishers never wait behind readers or handlers.
type Pools struct {
	Reader, Writer, Lent *sql.DB
	Owned                bool

	reconnected atomic.Int64 // in Unix milliseconds
}

// OwnPools opens pools that Close closes.
func OwnPools(connector driver.Connector) *Pools {
	pool := func(size int) *sql.DB {
		db := sql.OpenDB(connector)
		db.SetMaxOpenConns(size)
		db.SetMaxIdleConns(size)
		db.SetConnMaxIdleTime(connectionIdleTime)
		return db
	}
	return &Pools{Reader: pool(readConnections), Writer: pool(writeConnections), Lent: pool(lentConnections), Owned: true}
}

// BorrowedPools uses db for everything.
func BorrowedPools(db *sql.DB) *Pools { return &Pools{Reader: db, Writer: db, Lent: db} }

// Exhausted implements [Engine].
func (p *Pools) Exhausted() bool { return !p.Owned && Exhausted(p.Reader) }

// Close implements [Engine].
func (p *Pools) Close() error {
	if p.Owned {
		// A pool fails to close only in saying goodbye to a server that has gone.
		_, _, _ = p.Reader.Close(), p.Writer.Close(), p.Lent.Close()
	}
	return nil
}

// Renew closes the idle connections on which a query fails or answers true. It
// does so at most every half second, since new ones may reach the same server.
func (p *Pools) Renew(ctx context.Context, stale string) {
	last, now := p.reconnected.Load(), time.Now().UnixMilli()
	if now-last < 500 || !p.reconnected.CompareAndSwap(last, now) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for db := range map[*sql.DB]bool{p.Reader: true, p.Writer: true, p.Lent: true} {
		for range db.Stats().Idle {
			conn, err := db.Conn(ctx)
			if err != nil {
				return
			}
			defer conn.Close() // held, so that the next is another
			var isStale bool
			if err := conn.QueryRowContext(ctx, stale).Scan(&isStale); err != nil || isStale {
				Discard(conn)
			}
		}
	}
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

// Exhausted reports whether every connection that db may open is in use.
func Exhausted(db *sql.DB) bool {
	stats := db.Stats()
	return stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections
}

// Discard closes conn instead of letting it go back to its pool.
func Discard(conn *sql.Conn) {
	_ = conn.Raw(func(any) error { return driver.ErrBadConn })
}
