package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/kfka-go/eventlog/store/contract"
)

// Fault is the meaning of a database error.
type Fault uint8

// The faults. After all but Interrupted and Unexplained, nothing was written.
const (
	Refused     Fault = iota // for good
	BadRow                   // for good, because of what a row holds
	Duplicate                // of a unique key
	Passing                  // another attempt may succeed
	Blocked                  // Passing, once another session has released a lock
	Demoted                  // Passing, on a new connection: this server takes no writes now
	Interrupted              // the answer was lost, so a write may have been committed
	Unexplained              // no outage, and no proof that a write was not committed
	NoTable
	Exists // DDL has been done before: what it adds is there, or what it needs has been dropped
)

// isOutage reports whether waiting can mend the fault.
func (f Fault) isOutage() bool {
	return f == Passing || f == Blocked || f == Demoted || f == Interrupted
}

// ErrNoHead means that the one row of a log's head table has been deleted.
var ErrNoHead = errors.New("the log's head table has lost its row; restore it from a backup")

// ClientFault classifies an error that no server has sent. Only a broken
// connection is an outage: a row that cannot be scanned stays that way.
func ClientFault(err error) Fault {
	if errors.Is(err, ErrNoHead) {
		return Refused
	}
	if _, isNetwork := errors.AsType[net.Error](err); isNetwork {
		return Interrupted
	}
	for _, broken := range []error{io.EOF, io.ErrUnexpectedEOF, context.Canceled, sql.ErrConnDone, sql.ErrTxDone} {
		if errors.Is(err, broken) {
			return Interrupted
		}
	}
	return Unexplained
}

// ConnectError says whether a first contact that has failed is worth repeating.
func ConnectError(e Engine, err error) error {
	if e.Classify(err).isOutage() {
		err = unavailable(err)
	}
	return fmt.Errorf("connect: %w", err)
}

func unavailable(cause error) error { return fmt.Errorf("%w: %w", contract.ErrUnavailable, cause) }
