package consumer

import (
	"context"
	"database/sql"
	"time"
)

// probeTimeout is how long the database has to show that it takes commits.
const probeTimeout = 2 * time.Second

// tries counts the failures of the message that a worker is stuck on. It outlasts a
// session, so that rebalancing does not reset it.
type tries struct {
	seq    int64
	failed int // calls of the handler that failed
	lost   int // transactions that were lost while the database took other commits
	// lastLoss is the cause of a counted loss that has yet to be acted on. That waits until
	// the message comes again, since only that proves that the transaction did not commit.
	lastLoss error
}

// of returns the count for a message, which starts afresh if it was another's.
func (t *tries) of(seq int64) *tries {
	if t.seq != seq {
		*t = tries{seq: seq}
	}
	return t
}

// count leaves out a lone loss, which any broken connection can cause.
func (t *tries) count() int {
	if t.lost < 2 {
		return t.failed
	}
	return t.failed + t.lost
}

// noteLoss blames the message for a lost transaction, unless the database is to blame.
// It returns the number of the try.
func (t *tries) noteLoss(cause error, databaseWorks bool) int {
	if !databaseWorks {
		t.lost = 0
		return t.count() + 1
	}
	t.lost++
	if t.lost > 1 {
		t.lastLoss = cause
	}
	return t.failed + t.lost
}

// takeLoss returns the cause of the last loss of a message, once.
func (t *tries) takeLoss(seq int64) error {
	if t.seq != seq {
		return nil
	}
	cause := t.lastLoss
	t.lastLoss = nil
	return cause
}

// commitsWithoutHandler runs a handler's transaction with nothing in it but the lane's
// present position. That fails in an outage, and if the partitions are another's. A
// read would prove less: a server with a full disk still answers.
func (w *worker) commitsWithoutHandler(s *session, l *lane) bool {
	ctx, cancel := context.WithTimeout(s.stopping, probeTimeout)
	defer cancel()
	return w.transactor.SaveWith(ctx, s.progressTo(l, l.position()), s.c.lease, func(*sql.Tx) error { return nil }) == nil
}
