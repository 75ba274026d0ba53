package sqlstore

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"unicode"

	"github.com/kfka-go/eventlog/store/contract"
)

// Guest is an Engine whose arguments a session's settings could alter. In a
// user's transaction the store may not change those settings.
type Guest interface {
	// Literals returns a statement with literals for its placeholders, which no setting can alter.
	Literals(text string, args []any) (inlined string, ok bool)
}

// asGuest returns what the store's statements in a user's transaction go through.
func (s *Store) asGuest(tx Querier) Querier {
	if guest, ok := s.engine.(Guest); ok {
		return guestQuerier{tx, guest}
	}
	return tx
}

type guestQuerier struct {
	tx    Querier
	guest Guest
}

func (q guestQuerier) rewrite(text string, args []any) (string, []any) {
	if inlined, ok := q.guest.Literals(text, args); ok {
		return inlined, nil
	}
	return text, args
}

func (q guestQuerier) ExecContext(ctx context.Context, text string, args ...any) (sql.Result, error) {
	text, args = q.rewrite(text, args)
	return q.tx.ExecContext(ctx, text, args...)
}

func (q guestQuerier) QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error) {
	text, args = q.rewrite(text, args)
	return q.tx.QueryContext(ctx, text, args...)
}

func (q guestQuerier) QueryRowContext(ctx context.Context, text string, args ...any) *sql.Row {
	text, args = q.rewrite(text, args)
	return q.tx.QueryRowContext(ctx, text, args...)
}

// Recoder is an Engine whose server may recode the text that a user's transaction sends.
type Recoder interface {
	// RequireUTF8 fails if the server would recode text.
	RequireUTF8(ctx context.Context, tx Querier) error
}

// checkText asks the server only if there is text that it could recode.
func (s *Store) checkText(ctx context.Context, tx Querier, recs []contract.Record) error {
	if recoder, ok := s.engine.(Recoder); ok && slices.ContainsFunc(recs, beyondASCII) {
		return recoder.RequireUTF8(ctx, tx)
	}
	return nil
}

// beyondASCII leaves out the payload, which travels as bytes.
func beyondASCII(r contract.Record) bool {
	return slices.ContainsFunc(columns, func(c Column) bool {
		return c.Text != nil && strings.ContainsFunc(*c.Text(&r), func(c rune) bool { return c > unicode.MaxASCII })
	})
}
