package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

// userListeners is one listener for each of the 10,000 users.
type userListeners struct {
	listeners []*kfka.Listener
	delivered atomic.Int64
}

func addUserListeners(ctx context.Context, k *kfkaLog, filter func(user string) predicate.Predicate) (*userListeners, error) {
	c := &userListeners{}
	for user := range users {
		l, err := k.AddListener(ctx, filter(strconv.Itoa(user)), func(context.Context, kfka.Message) error {
			c.delivered.Add(1)
			return nil
		})
		if err != nil {
			return nil, err
		}
		c.listeners = append(c.listeners, l)
	}
	return c, nil
}

func ownUser(user string) predicate.Predicate { return predicate.All().Property("userId", user) }

// await waits until a counter reaches want, and fails if it stops short or overshoots.
func await(ctx context.Context, counter *atomic.Int64, want int64) error {
	const stallLimit = 20 * time.Second
	last := int64(-1)
	moved := time.Now()
	for counter.Load() < want && ctx.Err() == nil && time.Since(moved) < stallLimit {
		if now := counter.Load(); now != last {
			last = now
			moved = time.Now()
		}
		time.Sleep(200 * time.Microsecond)
	}
	return arrived(counter.Load(), want)
}

// onKfka is a contender that runs on a new log.
func onKfka(name string, db database, run func(context.Context, place, *kfkaLog) (float64, error)) contender {
	return contender{name, func(ctx context.Context) (float64, error) {
		return fresh(ctx, db, ours, func(p place, s system) (float64, error) { return run(ctx, p, s.(*kfkaLog)) })
	}}
}

// status reads one of MySQL's counters.
func (k *kfkaLog) status(ctx context.Context, name string) (int64, error) {
	return number(ctx, k.pool, "SELECT VARIABLE_VALUE FROM performance_schema.global_status WHERE VARIABLE_NAME = '"+name+"'")
}

// counted returns by how much a counter of MySQL's rises during work.
func (k *kfkaLog) counted(ctx context.Context, name string, work func() error) (int64, error) {
	before, err := k.status(ctx, name)
	err = errors.Join(err, work())
	after, afterErr := k.status(ctx, name)
	return after - before, errors.Join(err, afterErr)
}

// queriesPerSecond waits for d, and returns the rate of the queries that MySQL has got meanwhile.
func (k *kfkaLog) queriesPerSecond(ctx context.Context, d time.Duration) (float64, error) {
	n, err := k.counted(ctx, "Questions", func() error {
		time.Sleep(d)
		return nil
	})
	return float64(n-1) / d.Seconds(), err // one query has read the counter
}

func listenerWorkloads(e *env, db database) []workload {
	if db.Kind == "sqlite" {
		return nil
	}
	busy := load{Size: small, Publishers: 64, Batch: 1, Time: e.Time}
	all := []workload{
		{name: "publish-64/10k-listeners", unit: "msg/s", targets: []target{{0.8, "no listeners"}}, contenders: []contender{
			onKfka(ours, db, func(ctx context.Context, _ place, k *kfkaLog) (float64, error) {
				c, err := addUserListeners(ctx, k, ownUser)
				if err != nil {
					return 0, err
				}
				r, err := busy.apply(ctx, k, func() {})
				return r.Rate, errors.Join(err, await(ctx, &c.delivered, r.Stored))
			}),
			onKfka("no listeners", db, func(ctx context.Context, _ place, k *kfkaLog) (float64, error) { return busy.rate(ctx, k) }),
			{plain, func(ctx context.Context) (float64, error) { return plainWithListeners(ctx, db, busy) }},
		}},
		{name: "idle-listener", unit: "KiB each", targets: []target{{8, ""}}, contenders: []contender{onKfka(ours, db, idleListenerSize)}},
		{name: "idle-manager/10k-listeners", unit: "queries a second", targets: []target{{25, ""}}, contenders: []contender{
			onKfka(ours, db, func(ctx context.Context, _ place, k *kfkaLog) (float64, error) {
				if _, err := addUserListeners(ctx, k, ownUser); err != nil {
					return 0, err
				}
				return k.queriesPerSecond(ctx, e.Time)
			}),
		}},
		{name: "broadcast/10k-listeners", unit: "deliveries/s", contenders: []contender{onKfka(ours, db, broadcast)}},
		latencyWorkload(db, "delivery/flowing", 200, 10*time.Millisecond, directly, target{10, ""}, target{50, watermill}),
		latencyWorkload(db, "delivery/after-idling", 3, 1500*time.Millisecond, directly, target{60, ""}),
		{name: "evict", unit: "msg/s", targets: []target{{1, "batch publishing"}}, contenders: []contender{
			onKfka(ours, db, func(ctx context.Context, p place, k *kfkaLog) (float64, error) {
				return withBacklog(ctx, p, k, func(sweep func() (int64, error)) (float64, error) { return rate(backlog, sweep) })
			}),
			onKfka("batch publishing", db, func(ctx context.Context, _ place, k *kfkaLog) (float64, error) {
				return load{Size: small, Publishers: 1, Batch: 1000, Time: e.Time}.rate(ctx, k)
			}),
		}},
		{name: "evict/publish-p99", unit: "ms", targets: []target{{0.33, "without eviction"}}, contenders: []contender{
			onKfka(ours, db, func(ctx context.Context, p place, k *kfkaLog) (float64, error) {
				return withBacklog(ctx, p, k, func(sweep func() (int64, error)) (float64, error) {
					return publishP99(ctx, k, func() error { _, err := sweep(); return err })
				})
			}),
			onKfka("without eviction", db, func(ctx context.Context, _ place, k *kfkaLog) (float64, error) {
				return publishP99(ctx, k, func() error { time.Sleep(e.Time); return nil })
			}),
		}},
	}
	// The idle and broadcast workloads read MySQL's counters, or do not depend on the database.
	return slices.DeleteFunc(all, func(w workload) bool {
		return db.Kind != "mysql" && (strings.HasPrefix(w.name, "idle") || strings.HasPrefix(w.name, "broadcast"))
	})
}

func plainWithListeners(ctx context.Context, db database, l load) (float64, error) {
	return fresh(ctx, db, plain, func(_ place, s system) (float64, error) {
		var delivered atomic.Int64
		for user := range users {
			id := strconv.Itoa(user)
			s.(*plainLog).listeners = append(s.(*plainLog).listeners, func(msg kfka.Message) {
				if msg.Properties["userId"] == id {
					delivered.Add(1)
				}
			})
		}
		r, err := l.apply(ctx, s, func() {})
		return r.Rate, errors.Join(err, arrived(delivered.Load(), r.Stored))
	})
}

// idleListenerSize measures listeners that have each had a message.
func idleListenerSize(ctx context.Context, _ place, k *kfkaLog) (float64, error) {
	before := heapAndStacks()
	c, err := addUserListeners(ctx, k, func(user string) predicate.Predicate { return predicate.All().Property("userId", user, "all") })
	if err != nil {
		return 0, err
	}
	_, err = k.Publish(ctx, kfka.Message{Topic: "t", Properties: map[string]string{"userId": "all"}})
	err = errors.Join(err, await(ctx, &c.delivered, users))
	return (heapAndStacks() - before) / users / 1024, err
}

// broadcast sends one message at a time to all listeners, and fails if the messages are read back from the table.
func broadcast(ctx context.Context, _ place, k *kfkaLog) (perSecond float64, err error) {
	c, err := addUserListeners(ctx, k, func(string) predicate.Predicate { return predicate.TopicPrefix("topic-") })
	if err != nil {
		return 0, err
	}
	const messages = 50
	pool := newEvents(small)
	scanned, err := k.counted(ctx, "Handler_read_next", func() (err error) {
		perSecond, err = rate(messages*users, func() (int64, error) {
			for i := range int64(messages) {
				if err := errors.Join(k.publish(ctx, pool.batch(i, 1)), await(ctx, &c.delivered, (i+1)*users)); err != nil {
					return 0, err
				}
			}
			return c.delivered.Load(), nil
		})
		return err
	})
	// The poller may by chance see a commit before it is handed over. Listeners that read for themselves would cause thousands.
	if scanned > 2*messages {
		err = errors.Join(err, fmt.Errorf("%d rows were read back", scanned))
	}
	return perSecond, err
}

type latencyArgs struct {
	Place    place
	Messages int
}

// receiverRole returns the time, in milliseconds, that each message after the first took to arrive.
var receiverRole = newRole("receiver", func(ctx context.Context, a latencyArgs, ready func()) (delays []float64, err error) {
	s, err := a.Place.open(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	note := func(_ string, payload []byte) {
		if sent, err := strconv.ParseInt(string(payload), 10, 64); err != nil {
			ready() // the first message shows that the subscription works
		} else {
			delays = append(delays, millis(time.Since(time.Unix(0, sent))))
		}
	}
	k, ok := s.(*kfkaLog)
	if !ok {
		err := s.replay(ctx, int64(a.Messages+1), note)
		return delays, err
	}
	for msg, err := range k.Follow(ctx, predicate.All().FromStart()) {
		note("", msg.Payload)
		if err != nil || len(delays) == a.Messages {
			return delays, err
		}
	}
	return delays, nil
})

// publishFunc is one way to publish a batch.
type publishFunc func(ctx context.Context, s system, msgs []kfka.Message) error

func directly(ctx context.Context, s system, msgs []kfka.Message) error { return s.publish(ctx, msgs) }

// latencyWorkload times from the call that publishes, so the commit is included.
func latencyWorkload(db database, name string, messages int, pause time.Duration, publish publishFunc, targets ...target) workload {
	names := []string{ours}
	if targets[len(targets)-1].than == watermill {
		names = append(names, watermill)
	}
	contenders := each(db, names, func(ctx context.Context, contender string) (float64, error) {
		return fresh(ctx, db, contender, func(p place, s system) (float64, error) {
			return deliveryTime(ctx, s, latencyArgs{p, messages}, pause, publish)
		})
	})
	return workload{name: name, unit: "ms", targets: targets, contenders: contenders}
}

func deliveryTime(ctx context.Context, s system, a latencyArgs, pause time.Duration, publish publishFunc) (float64, error) {
	if err := s.publish(ctx, []kfka.Message{{Topic: "t", Payload: []byte("first")}}); err != nil {
		return 0, err
	}
	delays, err := receiverRole.run(ctx, 1, a, func() error {
		for range a.Messages {
			time.Sleep(pause*3/4 + rand.N(pause/2))
			sentAt := strconv.AppendInt(nil, time.Now().UnixNano(), 10)
			if err := publish(ctx, s, []kfka.Message{{Topic: "t", Payload: sentAt}}); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return quantile(delays[0], 0.5), nil
}

const backlog = 150_000

// withBacklog fills the log, and gives use a sweep that evicts it.
func withBacklog(ctx context.Context, p place, k *kfkaLog, use func(sweep func() (int64, error)) (float64, error)) (float64, error) {
	if err := fill(ctx, k, small, backlog); err != nil {
		return 0, err
	}
	evicting, err := openKfka(ctx, p, nil, kfka.WithRetention(evict.Policy{MaxAge: time.Microsecond, Interval: time.Hour}))
	if err != nil {
		return 0, err
	}
	value, err := use(func() (int64, error) { return evicting.Evict(ctx) })
	return value, errors.Join(err, evicting.close())
}

// publishP99 runs eight publishers for as long as meanwhile takes.
func publishP99(ctx context.Context, k *kfkaLog, meanwhile func() error) (float64, error) {
	pool := newEvents(small)
	var mu sync.Mutex
	var times []float64
	running, stop := context.WithCancel(ctx)
	var meanwhileErr error
	go func() {
		meanwhileErr = meanwhile()
		stop()
	}()
	_, _, err := repeat(running, 8, time.Minute, func(_ context.Context, call int64) error {
		start := time.Now()
		err := k.publish(ctx, pool.batch(call, 1))
		mu.Lock()
		defer mu.Unlock()
		times = append(times, millis(time.Since(start)))
		return err
	})
	<-running.Done()
	if !errors.Is(err, context.Canceled) {
		return 0, err
	}
	return quantile(times, 0.99), meanwhileErr
}
