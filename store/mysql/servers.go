package mysql

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"sync/atomic"
	"time"
)

// servers are the hosts of an address.
type servers struct {
	name    string // for errors, without the password
	hosts   []driver.Connector
	timeout time.Duration
	current atomic.Int64 // stays, so that a cluster sees one writer for as long as it can
}

// connector connects to whichever of the servers takes writes.
type connector struct {
	*servers
	settings *[]setting // for each new session
}

func (c connector) Driver() driver.Driver { return c.hosts[0].Driver() }

// Connect settles for a read-only host if no other answers, so that reads go on.
func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	var failures []error
	var readOnly driver.Conn
	first := int(c.current.Load())
	for i := range c.hosts {
		n := (first + i) % len(c.hosts)
		conn, writable, err := c.try(ctx, c.hosts[n])
		switch {
		case err != nil:
			failures = append(failures, err)
		case writable:
			c.current.Store(int64(n))
			if readOnly != nil {
				_ = readOnly.Close()
			}
			return conn, nil
		case readOnly == nil:
			readOnly = conn
		default:
			_ = conn.Close()
		}
	}
	if readOnly != nil {
		return readOnly, nil
	}
	return nil, unreachable{errors.Join(failures...)}
}

// unreachable marks an error from before any statement was sent.
type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

func (c connector) try(ctx context.Context, host driver.Connector) (conn driver.Conn, writable bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout) // the driver's own covers only the dial
	defer cancel()
	conn, err = host.Connect(ctx)
	if err != nil {
		return nil, false, err
	}
	writable = true
	_, err = conn.(driver.ExecerContext).ExecContext(ctx, "SET "+assignments(*c.settings), nil)
	if err == nil && len(c.hosts) > 1 {
		writable, err = takesWrites(ctx, conn)
	}
	if err != nil {
		return nil, false, errors.Join(err, conn.Close())
	}
	return conn, writable, nil
}

// takesWrites also asks for Galera's state: nodes that are cut off, or are copying data, are not read_only.
func takesWrites(ctx context.Context, conn driver.Conn) (bool, error) {
	const synced, donor = "'4'", "'2'" // the values of wsrep_local_state in which a node takes writes
	isReadOnly := "Variable_name = 'Uptime' AND " + syntax{}.ReadOnly()
	isOutOfSync := "Variable_name = 'wsrep_local_state' AND Value <> " + synced + " AND Value <> " + donor
	obstacles, err := conn.(driver.QueryerContext).QueryContext(ctx, "SHOW GLOBAL STATUS WHERE "+isReadOnly+" OR "+isOutOfSync, nil)
	if err != nil {
		return false, err
	}
	err = obstacles.Next(make([]driver.Value, 2))
	if errors.Is(err, io.EOF) {
		return true, obstacles.Close()
	}
	return false, errors.Join(err, obstacles.Close())
}
