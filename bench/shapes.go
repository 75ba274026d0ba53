package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkahttp"
	"github.com/kfka-go/eventlog/predicate"
)

const (
	scatteredMessages = 200_000
	scatteredTopics   = 100_000
	topicStride       = 7919 // a prime, so that consecutive messages go to distant topics and every topic is used
)

// scattered returns a log with a topic for each user, and no property indexed.
func scattered(e *env, db database) kfkaFixture {
	return lazy(func(ctx context.Context) (*kfkaLog, error) {
		p := place{DB: db, Name: newName()}
		k, err := openKfka(ctx, p, nil)
		if err != nil {
			return nil, err
		}
		e.cleanups = append(e.cleanups, func() error { return db.drop(p.Name) }, k.close)
		msgs := make([]kfka.Message, scatteredMessages)
		for i := range msgs {
			properties := map[string]string{"order": fmt.Sprint(i)}
			msgs[i] = kfka.Message{Topic: userTopic(i * topicStride), Type: "changed", Properties: properties, Payload: []byte("{}")}
		}
		return k, k.publish(ctx, msgs)
	})
}

func userTopic(n int) string { return fmt.Sprintf("user/%05d", n%scatteredTopics) }

// shape is an awkward filter.
type shape struct {
	name   string
	want   int64
	filter predicate.Predicate
	rewind bool
	flags  []string // the same filter as flags of the command; nil if flags cannot express it
}

func shapes() []shape {
	onTopics, onOneType := make([]predicate.Predicate, 500), make([]predicate.Predicate, 500)
	for i := range onTopics {
		n := 397 * i
		onTopics[i] = predicate.Topic(userTopic(n*topicStride)).Property("order", fmt.Sprint(n))
		onOneType[i] = predicate.All().Type("changed").Property("order", fmt.Sprint(n))
	}
	prefix, prefixFlags := predicate.TopicPrefix("user/4"), []string{"--topic-prefix=user/4"}
	return []shape{
		{"one-topic", 2, predicate.Topic(userTopic(4242)), true, []string{"--topic=" + userTopic(4242)}},
		{"rare-unindexed-value", 1, predicate.All().Property("order", "17"), true, []string{"--property=order=17"}},
		{"any-of-500/with-topics", 500, predicate.Any(onTopics...), false, nil},
		{"any-of-500/without", 500, predicate.Any(onOneType...), false, nil},
		{"prefix-of-10k/rewind-100", 100, prefix, true, prefixFlags},
		{"prefix-of-10k/replay", scatteredMessages / 10, prefix, false, prefixFlags},
	}
}

// shapeWorkloads time each shape through each interface, beside a replay of the
// whole log, which no shape should be much slower than.
func shapeWorkloads(e *env, db database) (all []workload) {
	const replay = "a replay"
	log := scattered(e, db)
	reading := func(name string, want int64, p predicate.Predicate) contender {
		return timeReads(e, name, log, want, func(context.Context, *kfkaLog) (predicate.Predicate, error) { return p, nil })
	}
	for _, s := range shapes() {
		p := s.filter
		query := ""
		args := append([]string{"read"}, s.flags...)
		if s.rewind {
			p = p.Rewind(100)
			query = "rewind=100"
			args = append(args, "--rewind=100")
		}
		contenders := []contender{reading(ours, s.want, p), on("HTTP", log, func(ctx context.Context, k *kfkaLog) (float64, error) {
			return s.overHTTP(ctx, k, query, e.Time/4)
		})}
		if s.flags != nil && db.Kind != "memory" {
			contenders = append(contenders, on(commandLine, log, func(ctx context.Context, k *kfkaLog) (float64, error) {
				perSecond, err := e.timeCommand(ctx, k, 1, s.want, nil, args...)
				return 1000 / perSecond, err
			}))
		}
		all = append(all, workload{name: "100k-topics/" + s.name, unit: "ms", targets: []target{{0, replay}},
			contenders: append(contenders, reading(replay, scatteredMessages, predicate.All()))})
	}
	return all
}

// overHTTP puts the filter into the grant, since a URL cannot hold an Any.
func (s shape) overHTTP(ctx context.Context, k *kfkaLog, query string, d time.Duration) (float64, error) {
	grant := func(*http.Request) (kfkahttp.Grant, error) { return kfkahttp.Grant{Read: &s.filter}, nil }
	return serving(ctx, k, grant, func(address string) (float64, error) {
		calls, took, err := repeat(ctx, 1, d, func(ctx context.Context, _ int64) error {
			got, err := byPages(ctx, address, query, s.want)
			return errors.Join(err, arrived(got, s.want))
		})
		return millis(took) / float64(calls), err
	})
}
