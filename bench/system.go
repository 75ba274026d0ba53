package main

import (
	"context"
	"errors"

	"github.com/kfka-go/eventlog/kfka"
)

// system is a contender's log.
type system interface {
	// publish stores all of msgs or none, and returns when they are acknowledged.
	publish(ctx context.Context, msgs []kfka.Message) error
	// count asks the storage how many messages it holds.
	count(ctx context.Context) (int64, error)
	// replay hands every message to each, from the first to the nth.
	replay(ctx context.Context, n int64, each func(userID string, payload []byte)) error
	close() error
}

// place is a contender's log, as another process can find it.
type place struct {
	DB              database
	Contender, Name string
}

func (p place) open(ctx context.Context) (system, error) {
	switch p.Contender {
	case watermill, reworked:
		return openWatermill(ctx, p)
	case jetStream, noFsync:
		return openJetStream(ctx, p)
	case plain:
		return openPlain(ctx, p)
	case ceiling:
		return openCeiling(ctx, p)
	case withZstd:
		return openKfka(ctx, p, nil, kfka.WithCompression(kfka.Zstd()))
	}
	return openKfka(ctx, p, nil)
}

// fresh runs use on a new, empty log.
func fresh(ctx context.Context, db database, contender string, use func(place, system) (float64, error)) (value float64, err error) {
	p := place{DB: db, Contender: contender, Name: newName()}
	defer func() { err = errors.Join(err, db.drop(p.Name)) }()
	s, err := p.open(ctx)
	if err != nil {
		return 0, err
	}
	value, err = use(p, s)
	return value, errors.Join(err, s.close())
}

// each makes a contender of every name that the database can host.
func each(db database, names []string, run func(ctx context.Context, name string) (float64, error)) (all []contender) {
	for _, name := range names {
		if name == watermill && db.Kind == "sqlite" || name == reworked && db.Kind != "mysql" { // watermill-sql has no SQLite adapter
			continue
		}
		all = append(all, contender{name, func(ctx context.Context) (float64, error) { return run(ctx, name) }})
	}
	return all
}

// fill publishes until the log holds n messages.
func fill(ctx context.Context, s system, sz size, n int64) error {
	return newEvents(sz).fill(ctx, s, n)
}

func (pool events) fill(ctx context.Context, s system, n int64) error {
	step := min(1000, len(pool)/16) // of large messages, about 4 MiB
	have, err := s.count(ctx)
	for call := int64(0); err == nil && have < n; call++ {
		msgs := pool.batch(call, step)[:min(int64(step), n-have)]
		have += int64(len(msgs))
		err = s.publish(ctx, msgs)
	}
	return err
}

func holds(ctx context.Context, s system, want int64) error {
	got, err := s.count(ctx)
	return errors.Join(err, arrived(got, want))
}
