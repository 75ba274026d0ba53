package sink

import (
	"context"
	"database/sql"
	"errors"

	"github.com/kfka-go/eventlog/transfer/internal/dialect"
)

// scratch is a table in a temporary database, for what would not fit into memory.
type scratch struct {
	db      *dialect.DB
	session *dialect.Session
	insert  *sql.Stmt
}

func newScratch(ctx context.Context, create, insert string) (*scratch, error) {
	db, err := dialect.OpenScratch()
	if err != nil {
		return nil, err
	}
	s := &scratch{db: db}
	s.session, err = db.Begin(ctx, dialect.Writing)
	if err == nil {
		err = s.session.Run(ctx, create)
	}
	if err == nil {
		s.insert, err = s.session.PrepareContext(ctx, insert)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close deletes the database.
func (s *scratch) Close() error {
	if s.session != nil {
		s.session.End()
	}
	return s.db.Close()
}
