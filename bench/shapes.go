package main

import (
	"context"
	"fmt"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

const (
	scatteredMessages = 200_000
	scatteredTopics   = 100_000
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
			msgs[i] = kfka.Message{Topic: userTopic(i * 7919), Properties: map[string]string{"order": fmt.Sprint(i)}, Payload: []byte("{}")}
		}
		return k, k.publish(ctx, msgs)
	})
}

func userTopic(n int) string { return fmt.Sprintf("user/%05d", n%scatteredTopics) }

// shapeWorkloads time awkward filters, each beside a replay of the whole log,
// which none should be much slower than.
func shapeWorkloads(e *env, db database) []workload {
	const replay = "a replay"
	log := scattered(e, db)
	reading := func(name string, want int64, p predicate.Predicate) contender {
		return timeReads(e, name, log, want, func(context.Context, *kfkaLog) (predicate.Predicate, error) { return p, nil })
	}
	branches := make([]predicate.Predicate, 500)
	for i := range branches {
		n := 397 * i
		branches[i] = predicate.Topic(userTopic(n*7919)).Property("order", fmt.Sprint(n))
	}
	shape := func(name string, want int64, p predicate.Predicate) workload {
		return workload{name: "100k-topics/" + name, unit: "ms", targets: []target{{0, replay}},
			contenders: []contender{reading(ours, want, p), reading(replay, scatteredMessages, predicate.All())}}
	}
	return []workload{
		shape("one-topic", 2, predicate.Topic(userTopic(4242)).Rewind(100)),
		shape("rare-unindexed-value", 1, predicate.All().Property("order", "17").Rewind(100)),
		shape("any-of-500", int64(len(branches)), predicate.Any(branches...)),
		shape("prefix-of-10k/rewind-100", 100, predicate.TopicPrefix("user/4").Rewind(100)),
		shape("prefix-of-10k/replay", scatteredMessages/10, predicate.TopicPrefix("user/4")),
	}
}
