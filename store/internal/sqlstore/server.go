package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"time"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/store/contract"
)

// A pool can hold connections to several servers, during a failover or behind a
// reader endpoint. A server that is behind would answer "no matches" for messages that it
// has yet to get, and would not know what another has evicted. So a page, the check
// before it and the state after it all go over one connection.

// serverProgress is how far a connection's server is known to have all that is settled.
type serverProgress struct {
	conn any // the driver's; only compared
	seq  int64
	at   time.Time
}

// progressValidFor is short because a proxy can move a connection to another server.
const progressValidFor = 10 * time.Millisecond

// connection returns what identifies the connection that s is confined to, or nil.
func (s *Store) connection() (id any) {
	if conn, ok := s.via.(*sql.Conn); ok {
		_ = conn.Raw(func(raw any) error { // a closed connection has no identity
			id = raw
			return nil
		})
	}
	return id
}

// wholeThrough returns how far the server of st has all that is settled. A primary has
// every commit. A replica may have a row and still lack a lower row, above the mark.
func wholeThrough(st contract.State) int64 {
	if st.Replica {
		return st.Settled.Seq
	}
	return st.Last
}

func (s *Store) noteProgress(seq int64) {
	if conn := s.connection(); conn != nil {
		s.lastProgress.Store(&serverProgress{conn: conn, seq: seq, at: time.Now()})
	}
}

// requireWhole fails unless the server has every row up to seq, which is settled. A read
// usually follows a State on the same connection, and then the State has already answered this.
func (s *Store) requireWhole(ctx context.Context, seq int64) error {
	if !s.engine.IsServer() {
		return nil
	}
	last := s.lastProgress.Load()
	if last != nil && last.seq >= seq && time.Since(last.at) < progressValidFor && last.conn == s.connection() {
		return nil
	}
	var st contract.State
	var highest sql.Null[int64]
	b := s.build("SELECT seq, (SELECT MAX(seq) FROM ", s.cfg.Messages, "), ", s.engine.ReadOnly(), " FROM ", s.cfg.Head)
	if err := s.queryHead(ctx, b.done(), &st.Settled.Seq, &highest, &st.Replica); err != nil {
		return err
	}
	st.Last = max(st.Settled.Seq, highest.V)
	if wholeThrough(st) >= seq {
		return nil
	}
	mark, err := s.Extend(ctx, st.Settled, seq)
	if err == nil && mark.Seq < seq {
		return fmt.Errorf("%w: the server has reached seq %d, and not yet %d", contract.ErrUnavailable, wholeThrough(st), seq)
	}
	return err
}

// replicaBackoff spaces the searches for a writable server. After a failover such a server is
// soon found; a store that was opened on a replica should keep its connections.
var replicaBackoff = retry.Backoff{Min: 500 * time.Millisecond, Max: 30 * time.Second}

type replicaWatch struct {
	mu       sync.Mutex
	searches int
	next     time.Time
}

// shouldReconnect takes whether the server that has just answered is read-only.
func (w *replicaWatch) shouldReconnect(isReplica bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !isReplica {
		w.searches, w.next = 0, time.Time{}
		return false
	}
	if time.Now().Before(w.next) {
		return false
	}
	w.next = time.Now().Add(replicaBackoff.Delay(w.searches))
	w.searches++
	return true
}
