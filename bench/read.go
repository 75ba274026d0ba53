package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/predicate"
)

// fixture makes a log when it is first needed.
type fixture[S system] = func(context.Context) (S, error)

// filled returns a log of n messages that lasts for the run, or with --keep beyond it.
func filled[S system](e *env, db database, name string, sz size, n int64, open func(context.Context, place) (S, error)) fixture[S] {
	return lazy(func(ctx context.Context) (S, error) {
		p := place{DB: db, Name: strings.ToLower(fmt.Sprintf("%s_%s_%d", name, sz.Name, n/1000))}
		if !e.Keep {
			e.cleanups = slices.Insert(e.cleanups, 0, func() error { return db.drop(p.Name) }) // after all that have it open
		}
		s, err := open(ctx, p)
		if err != nil {
			return s, err
		}
		e.cleanups = append(e.cleanups, s.close)
		return s, errors.Join(fill(ctx, s, sz, n), db.settle(ctx))
	})
}

func (e *env) filledAs(db database, contender string, sz size, n int64) func(context.Context) (system, error) {
	return filled(e, db, contender[:4], sz, n, func(ctx context.Context, p place) (system, error) {
		p.Contender = contender
		return p.open(ctx)
	})
}

func replayWorkload(e *env, db database, sz size, n int64, targets ...target) workload {
	w := workload{name: "replay/" + sz.Name, unit: "msg/s", targets: targets}
	if sz == small {
		w.headline = db.Kind + ", replay"
	}
	for _, name := range []string{ours, watermill, jetStream, plain, ceiling} {
		n := n
		if name == watermill { // at its speed, the full log would take minutes
			n = min(n, 5000)
		}
		log := e.filledAs(db, name, sz, n)
		w.contenders = append(w.contenders, each(db, []string{name}, func(ctx context.Context, _ string) (float64, error) {
			s, err := log(ctx)
			if err != nil {
				return 0, err
			}
			return rate(n, func() (whole int64, err error) {
				err = s.replay(ctx, n, func(userID string, payload []byte) {
					if userID != "" && len(payload) > 0 {
						whole++
					}
				})
				return whole, err
			})
		})...)
	}
	return w
}

type kfkaFixture = func(context.Context) (*kfkaLog, error)

// on is a contender that runs on a log that lasts.
func on[S system](name string, log func(context.Context) (S, error), run func(context.Context, S) (float64, error)) contender {
	return contender{name, func(ctx context.Context) (float64, error) {
		s, err := log(ctx)
		if err != nil {
			return 0, err
		}
		return run(ctx, s)
	}}
}

func (e *env) kfkaWith(db database, v volume) kfkaFixture {
	return filled(e, db, ours, v.size, v.n, func(ctx context.Context, p place) (*kfkaLog, error) { return openKfka(ctx, p, nil) })
}

func (e *env) indexed(db database, n int64) kfkaFixture {
	open := func(ctx context.Context, p place) (*kfkaLog, error) { return openKfka(ctx, p, []string{"userId"}) }
	return filled(e, db, "indexed", small, n, open)
}

// cached reads a log once more before its first use, since a larger one may have been filled meanwhile.
func cached(log kfkaFixture) kfkaFixture {
	return lazy(func(ctx context.Context) (*kfkaLog, error) {
		k, err := log(ctx)
		if err != nil {
			return nil, err
		}
		return k, k.replay(ctx, 0, func(string, []byte) {})
	})
}

// picker chooses what to read.
type picker func(context.Context, *kfkaLog) (predicate.Predicate, error)

// timeReads returns the mean time of reading want messages with each predicate that pick gives.
func timeReads(e *env, name string, log kfkaFixture, want int64, pick picker) contender {
	return on(name, log, func(ctx context.Context, k *kfkaLog) (float64, error) {
		var total time.Duration
		calls, _, err := repeat(ctx, 1, e.Time/4, func(ctx context.Context, _ int64) error {
			p, err := pick(ctx, k)
			if err != nil {
				return err
			}
			start, got := time.Now(), int64(0)
			for _, err := range k.Read(ctx, p) {
				got++
				if err != nil || got == want {
					total += time.Since(start)
					return err
				}
			}
			return arrived(got, want)
		})
		return millis(total) / float64(calls), err
	})
}

// query is one question in both languages.
type query func() (predicate.Predicate, string)

func byTopics(n int) query {
	return func() (predicate.Predicate, string) {
		first, names := rand.IntN(topics), make([]string, n)
		for i := range names {
			names[i] = topicName(first + 7*i)
		}
		return predicate.Topic(names...), "topic IN ('" + strings.Join(names, "','") + "')"
	}
}

func byUser() query {
	// The pool repeats, so a user who is in it twice has 100 messages in a million.
	seen := map[string]int{}
	var frequent []string
	for _, msg := range newEvents(small) {
		seen[msg.Properties["userId"]]++
		if seen[msg.Properties["userId"]] == 2 {
			frequent = append(frequent, msg.Properties["userId"])
		}
	}
	return func() (predicate.Predicate, string) {
		user := frequent[rand.IntN(len(frequent))]
		return predicate.All().Property("userId", user), "user_id = '" + user + "'"
	}
}

func readWorkloads(e *env, db database) []workload {
	ofPlain := target{0.8, plain}
	if db.Kind == "sqlite" {
		ofPlain.times = 0
	}
	all := []workload{
		replayWorkload(e, db, small, 200_000, target{2, jetStream}, target{0, plain}),
		replayWorkload(e, db, medium, 100_000, target{1.2, jetStream}, ofPlain),
		replayWorkload(e, db, large, 3000, target{1.2, jetStream}, ofPlain),
	}
	tenth := e.indexed(db, million/10)
	oneMillion := e.indexed(db, million)
	tenMillion := e.indexed(db, 10*million)
	plainMillion := filled(e, db, "plain", small, 1_000_000, openPlain)

	var larger []workload // come last, since filling their log pushes the others out of the server's cache
	for i, q := range []query{byTopics(1), byTopics(5), byUser()} {
		name := "rewind-100/" + []string{"topic", "5-topics", "property"}[i]
		pick := func(context.Context, *kfkaLog) (predicate.Predicate, error) {
			p, _ := q()
			return p.Rewind(100), nil
		}
		all = append(all, workload{name: name + "/1M", unit: "ms", targets: []target{{100, plain}}, contenders: []contender{
			timeReads(e, ours, oneMillion, 100, pick),
			on(plain, plainMillion, func(ctx context.Context, l *plainLog) (float64, error) {
				_, where := q()
				start := time.Now()
				got, err := l.rewind(ctx, where, 100)
				return millis(time.Since(start)), errors.Join(err, arrived(got, 100))
			}),
		}})
		if db.Kind == "sqlite" { // its logs are not kept, and ten million take minutes to write
			continue
		}
		larger = append(larger, workload{name: name + "/10M", unit: "ms", targets: []target{{0.67, "in 1M"}}, contenders: []contender{
			timeReads(e, ours, tenMillion, 100, pick), timeReads(e, "in 1M", cached(oneMillion), 100, pick),
		}})
	}
	if db.Kind == "sqlite" {
		return all
	}
	all = append(all, larger...)
	for _, by := range []string{"id", "time"} {
		pick := func(ctx context.Context, k *kfkaLog) (predicate.Predicate, error) { return resumeAnywhere(ctx, k, by) }
		name := "resume-by-" + by + "/10M"
		all = append(all, workload{name: name, unit: "ms", targets: []target{{0.5, "in 100k"}}, contenders: []contender{
			timeReads(e, ours, tenMillion, 1, pick), timeReads(e, "in 100k", tenth, 1, pick),
		}})
	}
	return append(all, workload{name: "replay-heap/10M", unit: "MiB", targets: []target{{64, ""}}, contenders: []contender{
		{ours, lazy(func(ctx context.Context) (float64, error) { return replayHeap(ctx, tenMillion) })},
	}})
}

func resumeAnywhere(ctx context.Context, k *kfkaLog, by string) (predicate.Predicate, error) {
	stats, err := k.Stats(ctx)
	if err != nil {
		return predicate.All(), err
	}
	seen, err := k.ReadBefore(ctx, predicate.All(), 2+rand.Int64N(stats.LastSeq-10_000), 1)
	if err != nil {
		return predicate.All(), err
	}
	p := predicate.Topic(topicName(rand.IntN(topics)))
	if by == "id" {
		return p.LastSeenID(seen[0].ID), nil
	}
	return p.Since(seen[0].Time), nil
}

// replayHeap returns the most that a replay adds to the live heap. It runs once.
func replayHeap(ctx context.Context, log kfkaFixture) (float64, error) {
	k, err := log(ctx)
	if err != nil {
		return 0, err
	}
	before := heapAndStacks()
	var most float64
	var got int64
	err = k.replay(ctx, 0, func(string, []byte) {
		got++
		if got%250_000 == 0 {
			most = max(most, heapAndStacks()-before)
		}
	})
	return most / (1 << 20), errors.Join(err, arrived(got, 10_000_000))
}
