package mysql

import (
	"context"
	"database/sql"
	"errors"
	"sync"
)

// Bounds on what the server keeps prepared for one connection.
const (
	cachedStatements = 16
	cachedRows       = 2 * statementRows
)

// insertCache keeps prepared the INSERTs whose number of rows recurs.
type insertCache struct {
	mu       sync.Mutex
	prepared map[int]*sql.Stmt
	order    []int // of preparing
	rows     int
	lastMiss int
}

var errNotRecurring = errors.New("the statement is not worth preparing yet")

func (c *insertCache) get(ctx context.Context, e *engine, n int, atOnce bool) (*sql.Stmt, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if stmt := c.prepared[n]; stmt != nil {
		return stmt, nil
	}
	if !atOnce && n != 1 && n != c.lastMiss {
		c.lastMiss = n
		return nil, errNotRecurring
	}
	stmt, err := e.Writer.PrepareContext(ctx, e.insertText(n))
	if err != nil {
		return nil, err
	}
	if c.prepared == nil {
		c.prepared = map[int]*sql.Stmt{}
	}
	c.prepared[n], c.order, c.rows = stmt, append(c.order, n), c.rows+n
	for len(c.order) > cachedStatements || c.rows > cachedRows {
		c.dropOldest()
	}
	return stmt, nil
}

func (c *insertCache) dropOldest() {
	n := c.order[0]
	_ = c.prepared[n].Close() // fails only if it was closed before
	delete(c.prepared, n)
	c.order, c.rows = c.order[1:], c.rows-n
}

func (c *insertCache) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.order) > 0 {
		c.dropOldest()
	}
}
