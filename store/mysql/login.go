package mysql

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"

	driver "github.com/go-sql-driver/mysql"

	"github.com/kfka-go/eventlog/internal/base/connstr"
)

const accessDenied = 1045

// nothingWritten is the text of the driver's unexported error for a connection that broke before a packet was sent.
const nothingWritten = "bad connection"

// login connects to one host, and explains the failures that the driver does not.
type login struct {
	cfg *driver.Config
	// passwordInURL means that a password which was pasted as it is may have parsed as another one.
	passwordInURL bool
	tail          connstr.Tail
}

func (login) Driver() sqldriver.Driver { return &driver.MySQLDriver{} }

func (l login) Connect(ctx context.Context) (sqldriver.Conn, error) {
	alerts := make(alertLog, 1)
	cfg := l.cfg.Clone()
	cfg.Logger = alerts
	connector, err := driver.NewConnector(cfg)
	if err != nil {
		return nil, err
	}
	conn, err := connector.Connect(ctx)
	switch {
	case err == nil:
		return conn, nil
	case len(alerts) > 0:
		return nil, fmt.Errorf("the server has rejected the client's certificate (ssl-cert): %w", <-alerts)
	case err.Error() == nothingWritten:
		return nil, driver.ErrInvalidConn
	case l.passwordInURL && errors.Is(err, &driver.MySQLError{Number: accessDenied}):
		return nil, fmt.Errorf("%w; %s", err, connstr.URLHint)
	default:
		return nil, l.withoutTail(err)
	}
}

// withoutTail rewords the server's refusal of a session variable that may be a piece of the password.
func (l login) withoutTail(err error) error {
	if server, ok := errors.AsType[*driver.MySQLError](err); ok && l.tail.RepeatedIn(server.Message, l.cfg.Params) {
		server.Message = connstr.ErrTail(connstr.URLHint).Error()
	}
	return err
}

// alertLog keeps the first TLS alert that the driver logs, and drops all else. In TLS 1.3 the server rejects
// a client's certificate after the handshake, where the driver logs the cause and returns "invalid connection".
type alertLog chan error

func (a alertLog) Print(values ...any) {
	for _, value := range values {
		if err, ok := value.(error); ok && len(a) == 0 && connstr.HandshakeRefused(err) {
			a <- err
		}
	}
}
