package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// Stage implements [contract.Outbox]. A transaction does not show its connection's
// encoding, so the server is asked, if there is text that it could recode.
func (s *Store) Stage(ctx context.Context, tx contract.Tx, recs []contract.Record) error {
	if slices.ContainsFunc(recs, beyondASCII) {
		if err := requireUTF8(ctx, tx); err != nil {
			return err
		}
	}
	return s.Store.Stage(ctx, tx, recs)
}

// beyondASCII leaves out the payload, which travels as bytes.
func beyondASCII(r contract.Record) bool {
	return slices.ContainsFunc([]string{r.ID, r.Topic, r.Type, r.Encoding, r.Properties}, func(text string) bool {
		return strings.ContainsFunc(text, func(c rune) bool { return c > unicode.MaxASCII })
	})
}

func requireUTF8(ctx context.Context, tx contract.Tx) error {
	q, err := sqlstore.QuerierOf(tx)
	if err != nil {
		return err
	}
	var encoding string
	if err := q.QueryRowContext(ctx, "SELECT current_setting('client_encoding')").Scan(&encoding); err != nil {
		return err
	}
	if encoding != "UTF8" {
		return fmt.Errorf("%w: it is %s", errEncoding, encoding)
	}
	return nil
}
