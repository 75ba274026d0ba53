package main

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"time"
	"uuid"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/memory"
)

// kfkaLog is kfka with its default settings.
type kfkaLog struct {
	dburl.Log
	pool                 *sql.DB // nil in memory
	address, name, table string
}

func openKfka(ctx context.Context, p place, indexed []string, opts ...kfka.Option) (k *kfkaLog, err error) {
	k = &kfkaLog{address: p.DB.address(p.Name), name: p.Name, table: "kfka_" + p.Name + "_messages"}
	if p.DB.Kind == "memory" {
		k.Log, err = dburl.Start(ctx, memory.New(), opts...)
		return k, err
	}
	storeOpts := []dburl.Option{dburl.WithLog(p.Name), dburl.WithIndexedProperties(indexed...)}
	k.Log, err = dburl.OpenLog(ctx, k.address, storeOpts, opts...)
	if err != nil {
		return nil, err
	}
	k.pool, err = p.DB.pool(p.Name)
	return k, err
}

func (k *kfkaLog) publish(ctx context.Context, msgs []kfka.Message) (err error) {
	if len(msgs) == 1 {
		_, err = k.Publish(ctx, msgs[0])
	} else {
		_, err = k.PublishAll(ctx, msgs)
	}
	return err
}

func (k *kfkaLog) count(ctx context.Context) (int64, error) {
	if k.pool == nil {
		stats, err := k.Stats(ctx)
		return stats.Count, err
	}
	return number(ctx, k.pool, "SELECT COUNT(*) FROM "+k.table)
}

func (k *kfkaLog) replay(ctx context.Context, _ int64, each func(string, []byte)) error {
	for msg, err := range k.Read(ctx, predicate.All()) {
		if err != nil {
			return err
		}
		each(msg.Properties["userId"], msg.Payload)
	}
	return nil
}

func (k *kfkaLog) close() error {
	if k.pool == nil {
		return k.Close()
	}
	return errors.Join(k.Close(), k.pool.Close())
}

// ceilingLog is bare prepared statements on kfka's table, for one writer, with
// no lock, no checks and no delivery.
type ceilingLog struct {
	*kfkaLog
	inserts statements
	seq     int64
}

func openCeiling(ctx context.Context, p place) (system, error) {
	k, err := openKfka(ctx, p, nil)
	if err != nil {
		return nil, err
	}
	head := "INSERT INTO " + k.table + " (seq, appended_us, size, id, topic, type, time_us, encoding, properties, payload)"
	return &ceilingLog{kfkaLog: k, inserts: statements{pool: k.pool, head: head, row: "(?,?,?,?,?,?,?,'',?,?)"}}, nil
}

func (c *ceilingLog) publish(ctx context.Context, msgs []kfka.Message) error {
	now := time.Now().UnixMicro()
	args := make([]any, 0, 9*len(msgs))
	for _, msg := range msgs {
		c.seq++
		args = append(args, c.seq, now, 200, newID(), msg.Topic, msg.Type, now, `{"userId":"`+msg.Properties["userId"]+`"}`, msg.Payload)
	}
	return c.inserts.exec(ctx, len(msgs), args)
}

func (c *ceilingLog) replay(ctx context.Context, _ int64, each func(string, []byte)) error {
	var skipped [6]sql.RawBytes
	var properties, payload sql.RawBytes
	dest := []any{&skipped[0], &skipped[1], &skipped[2], &skipped[3], &skipped[4], &skipped[5], &properties, &payload}
	query := "SELECT seq, id, topic, type, time_us, encoding, properties, payload FROM " + c.table + " ORDER BY seq"
	return scanRows(ctx, c.pool, query, nil, dest, func() {
		each(strings.TrimPrefix(string(properties), `{"userId":`), payload)
	})
}

func newID() string { return uuid.NewV7().String() }
