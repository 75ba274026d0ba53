package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

const (
	keyedTopic = "orders"
	history    = 20 // messages of each key
	cachedKeys = 10_000
)

// keyedLog deals its messages out to keys in turn, so that the messages of one key lie far apart.
type keyedLog struct {
	*kfkaLog
	keys, next int64
}

func (k *keyedLog) count(ctx context.Context) (int64, error) {
	stats, err := k.Stats(ctx)
	k.next = stats.LastSeq
	return stats.LastSeq, err
}

func (k *keyedLog) publish(ctx context.Context, msgs []kfka.Message) error {
	msgs = slices.Clone(msgs)
	for i := range msgs {
		msgs[i].Topic = keyedTopic
		msgs[i].Key = strconv.FormatInt(k.next%k.keys, 10)
		k.next++
	}
	return k.kfkaLog.publish(ctx, msgs)
}

func (e *env) keyed(db database, name string, n, keys int64) kfkaFixture {
	log := filled(e, db, name, small, n, func(ctx context.Context, p place) (*keyedLog, error) {
		k, err := openKfka(ctx, p, nil)
		return &keyedLog{kfkaLog: k, keys: keys}, err
	})
	return func(ctx context.Context) (*kfkaLog, error) {
		k, err := log(ctx)
		return k.kfkaLog, err
	}
}

func keyIs(n int64) predicate.Predicate {
	return predicate.Topic(keyedTopic).Key(strconv.FormatInt(n, 10))
}

func keyWorkloads(e *env, db database) []workload {
	if db.Kind == "sqlite" {
		return nil
	}
	const few, many = million / 10, 10 * million
	smallLog, largeLog := e.keyed(db, "keyed", few, few/history), e.keyed(db, "keyed", many, many/history)
	load := func(name string, log kfkaFixture, n int64) contender {
		// The upper half of the keys is left for erasure.
		anyKey := func(context.Context, *kfkaLog) (predicate.Predicate, error) {
			return keyIs(rand.Int64N(n / history / 2)), nil
		}
		return timeReads(e, name, log, history, anyKey)
	}
	return slices.Concat([]workload{versionsWorkload(e, db)}, latestWorkloads(e, db), []workload{
		{name: "key-history/10M", unit: "ms", targets: []target{{0.67, "in 100k"}}, contenders: []contender{
			load(ours, largeLog, many), load("in 100k", smallLog, few),
		}},
		{name: "erase-key/10M", unit: "ms", targets: []target{{0.1, "reading it"}}, contenders: []contender{
			on(ours, largeLog, func(ctx context.Context, k *kfkaLog) (float64, error) { return timeErasures(ctx, k, many, e.Time/4) }),
			load("reading it", largeLog, many),
		}},
		{name: "erase-key/publishers-p99/10M", unit: "ms", targets: []target{{0.33, "without erasure"}}, contenders: []contender{
			on(ours, largeLog, func(ctx context.Context, k *kfkaLog) (float64, error) {
				var erasing sync.WaitGroup
				var eraseErr error
				erasing.Go(func() { _, eraseErr = timeErasures(ctx, k, many, e.Time) })
				p99, err := publishersP99(ctx, k, e.Time)
				erasing.Wait()
				return p99, errors.Join(err, eraseErr)
			}),
			on("without erasure", largeLog, func(ctx context.Context, k *kfkaLog) (float64, error) {
				return publishersP99(ctx, k, e.Time)
			}),
		}},
	})
}

// timeErasures erases one key after another of a log of n messages, and returns the median time.
func timeErasures(ctx context.Context, k *kfkaLog, n int64, d time.Duration) (float64, error) {
	var times []float64
	_, _, err := repeat(ctx, 1, d, func(ctx context.Context, _ int64) error {
		half := n / history / 2
		start := time.Now()
		erased, err := k.Erase(ctx, keyIs(half+rand.Int64N(half)))
		if err != nil || erased == 0 { // an earlier run has erased this key
			return err
		}
		times = append(times, millis(time.Since(start)))
		return arrived(erased, history)
	})
	if err != nil {
		return 0, err
	}
	return quantile(times, 0.5), nil
}

func publishersP99(ctx context.Context, k *kfkaLog, d time.Duration) (float64, error) {
	pool := newEvents(small)
	var mu sync.Mutex
	var times []float64
	_, _, err := repeat(ctx, 16, d, func(ctx context.Context, call int64) error {
		start := time.Now()
		err := k.publish(ctx, pool.batch(call, 1))
		mu.Lock()
		defer mu.Unlock()
		times = append(times, millis(time.Since(start)))
		return err
	})
	return quantile(times, 0.99), err
}

func latestWorkloads(e *env, db database) []workload {
	whole, toCompact := e.keyed(db, "cache", million, cachedKeys), e.keyed(db, "compact", million, cachedKeys)
	compacted := lazy(func(ctx context.Context) (*kfkaLog, error) {
		k, err := toCompact(ctx)
		if err != nil {
			return nil, err
		}
		err = k.SetRetention(ctx, evict.Policy{Compact: []string{keyedTopic}, Interval: time.Hour})
		if err == nil {
			_, err = k.Evict(ctx)
		}
		return k, errors.Join(err, db.settle(ctx))
	})
	from := func(p predicate.Predicate) func(context.Context, *kfkaLog) (predicate.Predicate, error) {
		return func(context.Context, *kfkaLog) (predicate.Predicate, error) { return p, nil }
	}
	latest := from(predicate.Topic(keyedTopic).Latest())
	lastPerSubject := lazy(func(ctx context.Context) (*jetStreamLog, error) { return e.compactedStream(ctx, db) })
	return []workload{
		{name: "latest/10k-keys/1M", unit: "ms", targets: []target{{10, "replay"}}, contenders: []contender{
			timeReads(e, ours, whole, cachedKeys, latest), timeReads(e, "replay", whole, million, from(predicate.Topic(keyedTopic))),
		}},
		{name: "latest/10k-keys/compacted", unit: "ms", targets: []target{{2, jetStream}}, contenders: []contender{
			timeReads(e, ours, compacted, cachedKeys, latest),
			on(jetStream, lastPerSubject, func(ctx context.Context, j *jetStreamLog) (float64, error) {
				calls, took, err := repeat(ctx, 1, e.Time/4, func(ctx context.Context, _ int64) error { return j.readLastPerSubject(ctx) })
				return millis(took) / float64(calls), err
			}),
		}},
	}
}

// compactedStream has had a million messages, and keeps one for each subject. Reading needs no fsync.
func (e *env) compactedStream(ctx context.Context, db database) (*jetStreamLog, error) {
	j, err := openJetStream(ctx, place{DB: db, Contender: noFsync})
	if err != nil {
		return nil, err
	}
	e.cleanups = append(e.cleanups, j.close)
	config := j.stream.CachedInfo().Config
	config.MaxMsgsPerSubject = 1
	if _, err := j.js.UpdateStream(ctx, config); err != nil {
		return nil, err
	}
	pool := newEvents(small)
	for n := range int64(million) {
		out := toNATS(strconv.FormatInt(n%cachedKeys, 10), pool.batch(n, 1)[0])
		if _, err := j.js.PublishMsgAsync(out, jetstream.WithStallWait(time.Minute)); err != nil {
			return nil, err
		}
	}
	<-j.js.PublishAsyncComplete()
	return j, holds(ctx, j, cachedKeys)
}

func (j *jetStreamLog) readLastPerSubject(ctx context.Context) error {
	config := jetstream.OrderedConsumerConfig{DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy, FilterSubjects: []string{"log.>"}}
	consumer, err := j.stream.OrderedConsumer(ctx, config)
	if err != nil {
		return err
	}
	return consume(ctx, consumer, cachedKeys, func(msg jetstream.Msg) { msg.Headers().Get("userId") })
}
