package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
)

// During a failover a pool can hold connections to several servers. One that is
// behind would answer "no matches" for messages that it has yet to get, and would
// not know what another has evicted. So a page, the check before it and the state
// after it all go over one connection.

// sighting is the head that a connection's server has reported.
type sighting struct {
	conn any // the driver's; only compared
	head int64
	at   time.Time
}

// sightingLasts is short because a proxy can move a connection to another server.
const sightingLasts = 10 * time.Millisecond

// connection returns what identifies the connection that s is confined to, or nil.
func (s *Store) connection() (id any) {
	if conn, ok := s.via.(*sql.Conn); ok {
		_ = conn.Raw(func(raw any) error { id = raw; return nil }) // a closed one has no identity
	}
	return id
}

func (s *Store) sighted(head int64) {
	if conn := s.connection(); conn != nil {
		s.lastSighting.Store(&sighting{conn: conn, head: head, at: time.Now()})
	}
}

// requireHead fails unless the server has reached seq. A read usually follows a
// State on the same connection, and then that has already said so.
func (s *Store) requireHead(ctx context.Context, seq int64) error {
	if s.engine.Dialect() == migrations.SQLite {
		return nil
	}
	if last := s.lastSighting.Load(); last != nil && last.head >= seq && time.Since(last.at) < sightingLasts && last.conn == s.connection() {
		return nil
	}
	var head int64
	tip := s.build("SELECT GREATEST(seq, COALESCE((SELECT MAX(seq) FROM ", s.cfg.Messages, "), 0)) FROM ", s.cfg.Head)
	if err := s.queryHead(ctx, tip.done(), &head); err != nil {
		return err
	}
	if head < seq {
		return fmt.Errorf("%w: the server has reached seq %d, and not yet %d", kfka.ErrUnavailable, head, seq)
	}
	return nil
}
