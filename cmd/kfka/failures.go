package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/kfka"
)

// someMessages are the arguments of a command that acts on several messages of a consumer.
type someMessages struct {
	Name string  `arg:""`
	Seqs []int64 `arg:"" optional:"" name:"seq" help:"Only these messages."`
}

type messagesAction = func(context.Context, *kfka.Manager, string, ...int64) (int, error)

// apply reports the number of messages as a JSON field, or after a verb.
func (s someMessages) apply(a *app, act messagesAction, field, verb string) error {
	return a.withManager(changing, func(m *kfka.Manager) error {
		n, err := act(a.ctx, m, s.Name, s.Seqs...)
		if err != nil {
			return err
		}
		return report(a, map[string]int{field: n}, "%s %d", verb, n)
	})
}

type retryCmd struct {
	Messages someMessages `embed:""`
}

func (c *retryCmd) Run(a *app) error {
	return c.Messages.apply(a, consumer.RetryNow, "retried", "retried")
}

type redriveCmd struct {
	Messages someMessages `embed:""`
	Key      *string      `help:"Only the dead letters with this partition key."`
}

func (c *redriveCmd) Run(a *app) error {
	if c.Key == nil {
		return c.Messages.apply(a, consumer.Redrive, "redriven", "redrove")
	}
	if len(c.Messages.Seqs) > 0 {
		return usage{errors.New("give either the Seqs of dead letters, or --key")}
	}
	return c.Messages.apply(a, c.redriveKey, "redriven", "redrove")
}

func (c *redriveCmd) redriveKey(ctx context.Context, m *kfka.Manager, name string, _ ...int64) (int, error) {
	var seqs []int64
	for letter, err := range consumer.DeadLetters(ctx, m, name, 0) {
		if err != nil {
			return 0, err
		}
		if letter.PartitionKey == *c.Key {
			seqs = append(seqs, letter.Seq)
		}
	}
	if len(seqs) == 0 { // Redrive would take that for all
		return 0, nil
	}
	return consumer.Redrive(ctx, m, name, seqs...)
}

type discardCmd struct {
	Messages someMessages `embed:""`
	All      bool         `help:"All of its dead letters."`
}

func (c *discardCmd) Run(a *app) error {
	if c.All == (len(c.Messages.Seqs) > 0) {
		return usage{errors.New("give either the Seqs of dead letters, or --all")}
	}
	return c.Messages.apply(a, consumer.Discard, "discarded", "discarded")
}

type skipCmd struct {
	Name string `arg:""`
	Seq  int64  `arg:""`
}

func (c *skipCmd) Run(a *app) error {
	return a.withManager(changing, func(m *kfka.Manager) error { return consumer.Skip(a.ctx, m, c.Name, c.Seq) })
}

type deadCmd struct {
	Name string `arg:""`
}

func (c *deadCmd) Run(a *app) error {
	return a.withManager(changing, func(m *kfka.Manager) error {
		for letter, err := range consumer.DeadLetters(a.ctx, m, c.Name, 0) {
			if err == nil {
				_, err = a.out.Write(a.appendDeadLetter(nil, letter))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (a *app) appendDeadLetter(b []byte, letter consumer.DeadLetter) []byte {
	if a.JSON {
		return append(wire.AppendDead(b, letter.Message, letter.Tries, letter.Error, letter.Died), '\n')
	}
	return fmt.Appendf(a.appendMessage(b, letter.Message), "    after %d tries: %s\n", letter.Tries, harmless(letter.Error))
}
