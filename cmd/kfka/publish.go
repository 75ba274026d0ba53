package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/semaphore"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/internal/base/batch"
	"github.com/kfka-go/eventlog/kfka"
)

const (
	batchMessages  = 2000
	readAheadBytes = 32 << 20
)

type publishCmd struct {
	Payloads []string `arg:"" optional:"" sep:"none" help:"One message for each. Without any, messages are read as JSON Lines."`
	Topic    string   `short:"t" help:"The topic; for JSON Lines, of those that have none. Likewise --type and --property."`
	Type     string   `help:"The type."`
	Property []pair   `short:"p" sep:"none" placeholder:"NAME=VALUE" help:"A property. Can be repeated."`
	ID       string   `help:"The ID of a single message, which makes a retry safe."`
	Compress string   `enum:"none,zstd,gzip" default:"none" help:"Store payloads compressed: none, zstd or gzip."`
}

func (c *publishCmd) Run(a *app) error {
	var opts []kfka.Option
	if compressor := map[string]kfka.Compressor{"zstd": kfka.Zstd(), "gzip": kfka.Gzip()}[c.Compress]; compressor != nil {
		opts = append(opts, kfka.WithCompression(compressor))
	}
	switch {
	case c.ID != "" && len(c.Payloads) != 1:
		return usage{errors.New("--id needs exactly one payload")}
	case len(c.Payloads) > 0 && c.Topic == "":
		return usage{errors.New("a payload needs --topic, as in: kfka publish --topic chat hello")}
	case len(c.Payloads) == 0:
		if isTerminal(a.in) {
			fmt.Fprintln(a.info, `Reading JSON Lines, such as {"topic":"chat","payload":"hello"}, until Ctrl-D.`)
		}
		return a.withManager(creating, func(m *kfka.Manager) error { return c.publishInput(a, m) }, opts...)
	}
	msgs := make([]kfka.Message, len(c.Payloads))
	for i, payload := range c.Payloads {
		msgs[i] = c.complete(kfka.Message{ID: c.ID, Payload: []byte(payload)})
	}
	return a.withManager(creating, func(m *kfka.Manager) error {
		msgs, err := m.PublishAll(a.ctx, msgs)
		if err != nil {
			return err
		}
		var out []byte
		for _, msg := range msgs {
			if a.JSON {
				out = a.appendMessage(out, msg)
			} else {
				out = fmt.Appendf(out, "published %d %s\n", msg.Seq, harmless(msg.ID))
			}
		}
		_, err = a.out.Write(out)
		return err
	}, opts...)
}

func (c *publishCmd) complete(msg kfka.Message) kfka.Message {
	if msg.Topic == "" {
		msg.Topic = c.Topic
	}
	if msg.Type == "" {
		msg.Type = c.Type
	}
	for _, p := range c.Property {
		if _, has := msg.Properties[p.name]; !has {
			if msg.Properties == nil {
				msg.Properties = map[string]string{}
			}
			msg.Properties[p.name] = p.value
		}
	}
	return msg
}

// entry is one message of the input, or the error that ends it.
type entry struct {
	msg    kfka.Message
	line   int
	weight int64
	err    error
}

// parse reads ahead while the batch before is committed.
func (c *publishCmd) parse(ctx context.Context, in io.Reader, room *semaphore.Weighted, entries chan<- entry) {
	for objects := wire.NewObjects(in); ; {
		msg, err := objects.Message()
		e := entry{msg: c.complete(msg), line: objects.Line(), weight: min(int64(len(msg.Payload)), readAheadBytes), err: err}
		if room.Acquire(ctx, e.weight) != nil {
			return
		}
		select {
		case entries <- e:
		case <-ctx.Done():
			return
		}
		if err != nil {
			return
		}
	}
}

// publishInput commits whatever has been read, so that a slow pipe is not held
// back. At a bad line, everything before it has been published.
func (c *publishCmd) publishInput(a *app, m *kfka.Manager) error {
	ctx, cancel := context.WithCancel(a.ctx)
	defer cancel()
	entries, room := make(chan entry, batchMessages), semaphore.NewWeighted(readAheadBytes)
	go c.parse(ctx, a.in, room, entries) // a read cannot be interrupted, so it may outlast this call

	published := 0
	var end error
	for end == nil {
		var batch []entry
		var weight int64
		for end == nil && (len(batch) == 0 || len(batch) < batchMessages && len(entries) > 0) {
			select {
			case e := <-entries:
				if end = e.err; end == nil {
					batch, weight = append(batch, e), weight+e.weight
				} else if !errors.Is(end, io.EOF) {
					end = usage{end}
				}
			case <-ctx.Done():
				end = ctx.Err()
			}
		}
		n, err := publishEntries(ctx, m, batch)
		if published += n; err != nil {
			end = err
		}
		room.Release(weight)
	}
	if end != io.EOF { //nolint:errorlint // only the reader's own, bare EOF is the end of the input
		return fmt.Errorf("%w (messages published before it: %d)", end, published)
	}
	return report(a, map[string]int{"published": published}, "published %d", published)
}

// publishEntries halves a batch that is refused, to find the line at fault.
func publishEntries(ctx context.Context, m *kfka.Manager, entries []entry) (published int, err error) {
	err = batch.Bisect(entries, func(part []entry) ([]entry, error) {
		msgs := make([]kfka.Message, len(part))
		for i := range part {
			msgs[i] = part[i].msg
		}
		switch _, err := m.PublishAll(ctx, msgs); {
		case err == nil:
			published += len(part)
			return nil, nil
		case len(part) > 1 && (errors.Is(err, kfka.ErrInvalidMessage) || errors.Is(err, kfka.ErrIDConflict)):
			return part, nil
		default:
			return nil, fmt.Errorf("line %d: %w", part[0].line, err)
		}
	})
	return published, err
}
