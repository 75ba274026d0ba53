package postgres

import (
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kfka-go/eventlog/internal/base/connstr"
)

// tlsFailed reports whether connecting failed for want of the TLS that the address asks for. Waiting will not mend that.
func tlsFailed(err error) bool {
	connect, ok := errors.AsType[*pgconn.ConnectError](err)
	if !ok {
		return false
	}
	// A lone host that has answered at one IP address is up, whatever its others do.
	if len(connect.Config.Fallbacks) == 0 {
		return lacksTLS(connect)
	}
	return connstr.EveryAttempt(connect, lacksTLS)
}

// lacksTLS goes by the text where pgx has no type for the error.
func lacksTLS(err error) bool {
	text := err.Error()
	return connstr.HandshakeRefused(err) || strings.Contains(text, "server refused TLS") || strings.Contains(text, "channel binding")
}
