package mysql

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"sync/atomic"
	"time"
)

// servers connects to whichever of several hosts takes writes.
type servers struct {
	name    string // for errors, without the password
	hosts   []driver.Connector
	timeout time.Duration
	current atomic.Int64 // stays, so that a cluster sees one writer for as long as it can
}

func (s *servers) Driver() driver.Driver { return s.hosts[0].Driver() }

// Connect settles for a read-only host if no other answers, so that reads go on.
func (s *servers) Connect(ctx context.Context) (driver.Conn, error) {
	var failures error
	var readOnly driver.Conn
	first := int(s.current.Load())
	for i := range s.hosts {
		n := (first + i) % len(s.hosts)
		conn, writable, err := s.try(ctx, s.hosts[n])
		switch {
		case err != nil:
			failures = errors.Join(failures, err)
		case writable:
			if s.current.Store(int64(n)); readOnly != nil {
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
	return nil, unreachable{failures}
}

// unreachable marks an error from before any statement was sent.
type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

func (s *servers) try(ctx context.Context, host driver.Connector) (conn driver.Conn, writable bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout) // the driver's own covers only the dial
	defer cancel()
	if conn, err = host.Connect(ctx); err != nil || len(s.hosts) == 1 {
		return conn, true, err
	}
	// Galera nodes that are cut off, or are copying data, are not read_only.
	rows, err := conn.(driver.QueryerContext).QueryContext(ctx, "SHOW GLOBAL STATUS WHERE "+
		"Variable_name = 'Uptime' AND @@read_only OR Variable_name = 'wsrep_local_state' AND Value <> '4' AND Value <> '2'", nil)
	if err != nil {
		return nil, false, errors.Join(err, conn.Close())
	}
	next := rows.Next(make([]driver.Value, 2))
	if err := rows.Close(); err != nil || next != nil && !errors.Is(next, io.EOF) {
		return nil, false, errors.Join(next, err, conn.Close())
	}
	return conn, next != nil, nil
}
