package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/kfka-go/eventlog/internal/batch"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

func (*engine) Split(recs []kfka.Record) ([][]kfka.Record, error) {
	return batch.Split(recs, 4000, 8<<20, (*kfka.Record).Size), nil
}

// Prepare writes the append: one statement for any number of rows, which advances
// the tip in the head row, and keeps that row locked until the commit.
func (e *engine) Prepare(context.Context) error {
	e.appendText = fmt.Sprintf(`WITH tip AS (
  UPDATE %[1]s SET seq = seq + $1, appended_us = GREATEST(appended_us, %[3]s), total_size = total_size + $2 WHERE id = 1
  RETURNING seq - $1 AS seq, appended_us, total_size - $2 AS total_size
), added AS (
  INSERT INTO %[2]s %[4]s
  SELECT tip.seq + n, tip.appended_us, tip.total_size + running, size, id, topic, type, time_us, encoding, properties, payload
  FROM tip, unnest($4::bigint[], $5::int[], $6::text[], $7::text[], $8::text[], $9::bigint[], $10::text[], $11::text[], $12::bytea[])
    WITH ORDINALITY AS r (running, size, id, topic, type, time_us, encoding, properties, payload, n)
)
SELECT seq + 1, CASE WHEN $3 THEN pg_notify('%[5]s', '')::text END, %[6]s FROM tip`,
		e.tables.Head, e.tables.Messages, e.Now(), sqlstore.Columns, e.channel, durable)
	return nil
}

func (e *engine) Append(ctx context.Context, recs []kfka.Record) (first int64, err error) {
	err = e.Write(ctx, func(q sqlstore.Querier) error {
		first, err = e.Insert(ctx, q, recs)
		return err
	})
	return first, err
}

// quietMillis is the pause after which an append notifies. Listeners poll quickly
// while messages flow, and NOTIFY takes a lock that the whole server shares.
const quietMillis = 50

func (e *engine) Insert(ctx context.Context, q sqlstore.Querier, recs []kfka.Record) (first int64, err error) {
	n := len(recs)
	running, sizes, times, payloads := make([]int64, n), make([]int32, n), make([]int64, n), make([][]byte, n)
	ids, topics, types, encodings, properties := make([]string, n), make([]string, n), make([]string, n), make([]string, n), make([]string, n)
	var total int64
	for i := range recs {
		r := &recs[i]
		total += int64(r.Size())
		running[i], sizes[i], times[i], payloads[i] = total, int32(r.Size()), r.Time.UnixMicro(), r.Payload
		ids[i], topics[i], types[i], encodings[i], properties[i] = r.ID, r.Topic, r.Type, r.Encoding, r.Properties
		if r.Payload == nil {
			payloads[i] = []byte{}
		}
	}
	now := time.Now().UnixMilli()
	notify := now-e.lastAppend.Swap(now) > quietMillis
	var unused sql.Null[string]
	args := []any{pgx.QueryExecModeCacheStatement, int64(n), total, notify, running, sizes, ids, topics, types, times, encodings, properties, payloads}
	if !e.direct.Load() { // a named statement halves the cost of a small append, but needs the same server connection
		args = args[1:]
	}
	err = q.QueryRowContext(ctx, e.appendText, args...).Scan(&first, &unused, &unused)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, sqlstore.ErrNoHead
	}
	if hasCode(err, noSuchStatement) || hasCode(err, duplicateStatement) { // a pooler has been put in between
		e.direct.Store(false)
	}
	return first, err
}
