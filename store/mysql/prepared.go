package mysql

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"
)

// Bounds on what the server keeps prepared for one connection.
const (
	cachedStatements = 16
	cachedRows       = 2 * statementRows
)

// insertCache keeps prepared the INSERTs whose shape recurs.
type insertCache struct {
	mu       sync.Mutex
	prepared map[shape]*cachedInsert
	order    []shape // of preparing
	rows     int
	lastMiss shape
}

// cachedInsert is closed when the cache and every append have released it.
type cachedInsert struct {
	*sql.Stmt
	users atomic.Int64
}

func (c *cachedInsert) release() {
	if c.users.Add(-1) == 0 {
		_ = c.Close() // fails only if it was closed before
	}
}

var errNotRecurring = errors.New("the statement is not worth preparing yet")

// get returns a statement that the caller must release.
func (c *insertCache) get(ctx context.Context, e *engine, s shape, atOnce bool) (*cachedInsert, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if stmt := c.prepared[s]; stmt != nil {
		stmt.users.Add(1)
		return stmt, nil
	}
	if !atOnce && s.rows != 1 && s != c.lastMiss {
		c.lastMiss = s
		return nil, errNotRecurring
	}
	prepared, err := e.Own.PrepareContext(ctx, e.insertText(s))
	if err != nil {
		return nil, err
	}
	stmt := &cachedInsert{Stmt: prepared}
	stmt.users.Store(2) // the cache and the caller
	if c.prepared == nil {
		c.prepared = map[shape]*cachedInsert{}
	}
	c.prepared[s] = stmt
	c.order = append(c.order, s)
	c.rows += s.rows
	for len(c.order) > cachedStatements || c.rows > cachedRows {
		c.dropOldest()
	}
	return stmt, nil
}

func (c *insertCache) dropOldest() {
	s := c.order[0]
	c.prepared[s].release()
	delete(c.prepared, s)
	c.order = c.order[1:]
	c.rows -= s.rows
}

func (c *insertCache) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.order) > 0 {
		c.dropOldest()
	}
}
