package postgres

import (
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

func parseAddress(address string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(strings.TrimSpace(address))
	// pgx's error quotes the address, and an @ after the host is the rest of a password that was cut short.
	if err != nil || strings.Contains(config.Database+config.Host, "@") || strings.Contains(config.Database, "password=") {
		return nil, errors.New("postgres: the address is not of the form postgres://user:password@host:port/database?parameter=value; " +
			"in a password, write @ / ? # % as %40 %2F %3F %23 %25")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = sqlstore.ConnectTimeout
	}
	for _, fallback := range config.Fallbacks {
		if config.ValidateConnect == nil && (fallback.Host != config.Host || fallback.Port != config.Port) {
			config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
		}
	}
	if config.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // names no statement, so any pooler will do
	}
	// A pooler can pass on other clients' notifications, which pgx would keep for ever.
	config.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) {}
	return config, nil
}
