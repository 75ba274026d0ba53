package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kfka-go/eventlog/kfka"
)

const (
	versionWriters = 64
	versionedKeys  = 10_000
)

// appendVersion stores a key's next message unless another writer has done so. It returns the
// value of last for the key's following message. last is 0 for a key's first message.
type appendVersion func(ctx context.Context, msg kfka.Message, last int64) (int64, error)

func versionsWorkload(e *env, db database) workload {
	return workload{
		name: fmt.Sprint("versions-", versionWriters, "/", small.Name), unit: "msg/s", targets: []target{{2.5, jetStream}, {2.5, plain}},
		contenders: each(db, []string{ours, jetStream, plain}, func(ctx context.Context, name string) (float64, error) {
			return fresh(ctx, db, name, func(_ place, s system) (float64, error) { return appendVersions(ctx, s, e.Time) })
		}),
	}
}

// appendVersions has each writer take a key that no other writer is using.
func appendVersions(ctx context.Context, s system, d time.Duration) (float64, error) {
	store, err := versionedAppend(ctx, s)
	if err != nil {
		return 0, err
	}
	pool := newEvents(small)
	var keys [versionedKeys]struct {
		taken atomic.Bool
		last  int64
	}
	step := func(ctx context.Context, call int64) (err error) {
		i := rand.IntN(versionedKeys)
		for !keys[i].taken.CompareAndSwap(false, true) {
			i = rand.IntN(versionedKeys)
		}
		defer keys[i].taken.Store(false)
		msg := pool.batch(call, 1)[0]
		msg.Topic, msg.Key = "orders", strconv.Itoa(i)
		keys[i].last, err = store(ctx, msg, keys[i].last)
		return err
	}
	warmUp, _, err := repeat(ctx, versionWriters, d/5, step)
	if err != nil {
		return 0, err
	}
	calls, took, err := repeat(ctx, versionWriters, d, step)
	return float64(calls) / took.Seconds(), errors.Join(err, holds(ctx, s, warmUp+calls))
}

func versionedAppend(ctx context.Context, s system) (appendVersion, error) {
	switch s := s.(type) {
	case *kfkaLog:
		return func(ctx context.Context, msg kfka.Message, last int64) (int64, error) {
			msg.Version = last + 1
			_, err := s.Publish(ctx, msg)
			return msg.Version, err
		}, nil
	case *jetStreamLog:
		return s.appendAfter, nil
	}
	return s.(*plainLog).withVersions(ctx)
}

func (j *jetStreamLog) appendAfter(ctx context.Context, msg kfka.Message, last int64) (int64, error) {
	out := toNATS(msg.Key, msg)
	ack, err := j.js.PublishMsg(ctx, out, jetstream.WithExpectLastSequencePerSubject(uint64(last)))
	if err != nil {
		return 0, err
	}
	return int64(ack.Sequence), nil
}

func (l *plainLog) withVersions(ctx context.Context) (appendVersion, error) {
	_, err := l.pool.ExecContext(ctx, "ALTER TABLE "+l.table+" ADD msg_key VARCHAR(255), ADD version BIGINT, ADD UNIQUE (msg_key, version)")
	inserts := &statements{pool: l.pool, head: l.inserts.head, row: "(?,?,?,?,?,?,?,?)"}
	return func(ctx context.Context, msg kfka.Message, last int64) (int64, error) {
		args := []any{newID(), time.Now().UnixMilli(), msg.Topic, msg.Type, msg.Properties["userId"], msg.Payload, msg.Key, last + 1}
		return last + 1, inserts.exec(ctx, 1, args)
	}, err
}
