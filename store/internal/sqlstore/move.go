package sqlstore

import (
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"strings"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/batch"
	"github.com/kfka-go/eventlog/kfka"
)

var _ kfka.Mover = (*Store)(nil)

const (
	moveRows  = 2000
	moveBytes = 4 << 20
)

// Export implements [kfka.Mover].
func (s *Store) Export(ctx context.Context, after, through int64) ([]kfka.StoredRecord, error) {
	entries, err := s.Entries(ctx, "", after, through, moveRows)
	if err != nil || len(entries) == 0 {
		return nil, err
	}
	through = entries[batch.Len(entries, moveRows, moveBytes, func(e *evict.Entry) int { return int(e.Size) })-1].Seq
	var appended, total int64
	scanner := newRecordScanner()
	scanner.dest = append(scanner.dest, &appended, &total)
	b := s.build("SELECT ", recordColumns(s.engine), ", payload, appended_us, total_size FROM ", s.cfg.Messages, " WHERE ").between(after, through)
	return queryAll(ctx, s, b.ordered(false, moveRows).done(), func(rows *sql.Rows) (kfka.StoredRecord, error) {
		rec, err := scanner.scan(rows)
		return kfka.StoredRecord{Record: rec, Appended: fromMicros(appended), Total: total}, err
	})
}

// Import implements [kfka.Mover].
func (s *Store) Import(ctx context.Context, rows []kfka.StoredRecord) error {
	row := ",(?,?,?" + strings.Repeat(",?", OwnColumns) + ")"
	return s.transact(ctx, func(ctx context.Context, tx Querier) error {
		for chunk := range slices.Chunk(rows, 500) {
			b := s.build("INSERT INTO ", s.cfg.Messages, " ", Columns, " VALUES ", strings.Repeat(row, len(chunk))[1:])
			for i := range chunk {
				b.args = AppendArgs(append(b.args, chunk[i].Seq, chunk[i].Appended.UnixMicro(), chunk[i].Total), s.engine, &chunk[i].Record)
			}
			if err := execAll(ctx, tx, b); err != nil {
				return err
			}
		}
		return nil
	})
}

// Adopt implements [kfka.Mover].
func (s *Store) Adopt(ctx context.Context, st evict.State) error {
	floors, err := json.Marshal(st.Horizon.Topics)
	if err == nil {
		_, err = s.execRepeatable(ctx, s.settingHead(st, floors).sql(", log_id = ").value(st.LogID).sql(" WHERE id = 1").done())
	}
	return err
}
