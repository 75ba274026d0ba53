package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

var usualRetention = evict.Policy{MaxAge: 72 * time.Hour}

// tour is the narrated run.
type tour struct {
	out     io.Writer
	address string
	topic   string
	m       *kfka.Manager
	sent    []kfka.Message
}

// withManager runs use on a Manager with connections of its own, as another process would have.
func withManager(ctx context.Context, address string, use func(*kfka.Manager) error) error {
	return dburl.WithManager(ctx, address, []dburl.Option{dburl.WithLog(demoLog), dburl.WithIndexedProperties("user")}, use)
}

func (t *tour) run(ctx context.Context) error {
	return withManager(ctx, t.address, func(m *kfka.Manager) error {
		t.m = m
		if err := m.SetRetention(ctx, usualRetention); err != nil { // an interrupted run may have left another policy
			return err
		}
		for i, step := range []struct {
			title string
			run   func(context.Context) error
		}{
			{"Publish four messages. Each is committed, and has its place in one order.", t.publish},
			{"Rewind: the last two on the topic.", t.rewind},
			{"Resume after the ID of the first, as a browser does when it reconnects.", t.resume},
			{"Match a property: only what ada said.", t.match},
			{"A second Manager listens, and hears the first through the database.", t.hear},
			{"Give a key versions. Of two writers that have seen the same one, the second is refused.", t.version},
			{"Schedule two messages, and cancel one. The other enters the log at its time.", t.schedule},
			{"Evict all but the newest two. Resuming from before them is an error, never a silent gap.", t.evict},
		} {
			fmt.Fprintf(t.out, "\n%d. %s\n", i+1, step.title)
			if err := step.run(ctx); err != nil {
				return fmt.Errorf("step %d: %w", i+1, err)
			}
		}
		fmt.Fprintln(t.out, "\nEverything shown was checked.")
		return nil
	})
}

func (t *tour) message(user, text string) kfka.Message {
	return kfka.Message{Topic: t.topic, Type: "said", Properties: map[string]string{"user": user}, Payload: []byte(text)}
}

func (t *tour) say(ctx context.Context, user, text string) error {
	msg, err := t.m.Publish(ctx, t.message(user, text))
	t.sent = append(t.sent, msg)
	return err
}

func (t *tour) publish(ctx context.Context) error {
	for _, line := range [][2]string{{"ada", "Hello!"}, {"bob", "Hi, Ada."}, {"ada", "Where do these go?"}, {"bob", "Into a SQL table."}} {
		if err := t.say(ctx, line[0], line[1]); err != nil {
			return err
		}
	}
	return t.expect(t.m.Read(ctx, predicate.Topic(t.topic)), t.sent...)
}

func (t *tour) rewind(ctx context.Context) error {
	return t.expect(t.m.Read(ctx, predicate.Topic(t.topic).Rewind(2)), t.sent[2:]...)
}

func (t *tour) resume(ctx context.Context) error {
	return t.expect(t.m.Read(ctx, predicate.Topic(t.topic).LastSeenID(t.sent[0].ID)), t.sent[1:]...)
}

func (t *tour) match(ctx context.Context) error {
	return t.expect(t.m.Read(ctx, predicate.Topic(t.topic).Property("user", "ada")), t.sent[0], t.sent[2])
}

func (t *tour) hear(ctx context.Context) error {
	return withManager(ctx, t.address, func(second *kfka.Manager) error {
		if err := t.say(ctx, "ada", "Can you hear me over there?"); err != nil {
			return err
		}
		return await(ctx, second, predicate.Topic(t.topic).After(t.sent[3].Seq), func(heard kfka.Message) error {
			return t.show([]kfka.Message{heard}, t.sent[4:])
		})
	})
}

func (t *tour) version(ctx context.Context) error {
	setTitle := func(user, title string) (kfka.Message, error) {
		msg := t.message(user, title)
		msg.Key, msg.Version = "title", 1
		return t.m.Publish(ctx, msg)
	}
	first, err := setTitle("ada", "This room is about logs.")
	if err != nil {
		return err
	}
	t.sent = append(t.sent, first)
	_, conflict := setTitle("bob", "This room is about tables.")
	if !errors.Is(conflict, kfka.ErrVersionConflict) {
		return errors.Join(errors.New("the conflict was not reported"), conflict)
	}
	err = t.expect(t.m.Read(ctx, predicate.Topic(t.topic).Key("title")), first)
	fmt.Fprintln(t.out, "  ", conflict)
	return err
}

func (t *tour) schedule(ctx context.Context) error {
	due := time.Now().Add(time.Second)
	scheduled, err := t.m.Schedule(ctx, due, t.message("bob", "Is it time yet?"))
	if err != nil {
		return err
	}
	unwanted, err := t.m.Schedule(ctx, due.Add(time.Hour), t.message("bob", "Never mind."))
	if err != nil {
		return err
	}
	if found, err := t.m.Cancel(ctx, unwanted[0].ID); !found {
		return errors.Join(errors.New("the message could not be cancelled"), err)
	}
	return await(ctx, t.m, predicate.Topic(t.topic).After(t.sent[len(t.sent)-1].Seq), func(arrived kfka.Message) error {
		scheduled[0].Seq = arrived.Seq
		t.sent = append(t.sent, scheduled[0])
		return t.show([]kfka.Message{arrived}, scheduled)
	})
}

// await gives use the first message that a listener gets.
func await(ctx context.Context, m *kfka.Manager, p predicate.Predicate, use func(kfka.Message) error) error {
	heard := make(chan kfka.Message, 1)
	listening, stop := context.WithCancel(ctx)
	defer stop()
	l, err := m.AddListener(listening, p, func(_ context.Context, msg kfka.Message) error {
		heard <- msg
		return nil
	})
	if err != nil {
		return err
	}
	select {
	case msg := <-heard:
		return use(msg)
	case <-l.Done():
		return l.Err()
	}
}

func (t *tour) evict(ctx context.Context) error {
	if err := t.m.SetRetention(ctx, evict.Policy{MaxCount: 2}); err != nil {
		return err
	}
	if _, err := t.m.Evict(ctx); err != nil {
		return err
	}
	if err := t.expect(t.m.Read(ctx, predicate.All()), t.sent[len(t.sent)-2:]...); err != nil {
		return err
	}
	err := t.expect(t.m.Read(ctx, predicate.Topic(t.topic).After(t.sent[0].Seq)))
	if !errors.Is(err, kfka.ErrHistoryLost) {
		return errors.Join(errors.New("the loss was not reported"), err)
	}
	fmt.Fprintln(t.out, "  ", err)
	return t.m.SetRetention(ctx, usualRetention)
}

func (t *tour) expect(messages iter.Seq2[kfka.Message, error], want ...kfka.Message) error {
	var got []kfka.Message
	for msg, err := range messages {
		if err != nil {
			return err
		}
		got = append(got, msg)
	}
	return t.show(got, want)
}

func (t *tour) show(got, want []kfka.Message) error {
	line := func(msg kfka.Message) string {
		return fmt.Sprintf("   #%d  %s  %s: %s", msg.Seq, msg.ID, msg.Properties["user"], msg.Payload)
	}
	for _, msg := range got {
		fmt.Fprintln(t.out, line(msg))
	}
	if !slices.EqualFunc(got, want, func(a, b kfka.Message) bool { return line(a) == line(b) }) {
		return fmt.Errorf("these %d messages are not the %d that were expected", len(got), len(want))
	}
	return nil
}
