package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/internal/base/batch"
	"github.com/kfka-go/eventlog/kfka"
)

const (
	batchMessages  = 2000
	readAheadBytes = 32 << 20
)

//nolint:lll // a tag cannot be split
type publishCmd struct {
	Payloads   []string `arg:"" optional:"" sep:"none" help:"One message for each. Without any, messages are read as JSON Lines."`
	Topic      string   `short:"t" help:"The topic; for JSON Lines, of those that have none. Likewise --key, --type and --property."`
	Key        string   `short:"k" help:"The key."`
	KeyVersion int64    `placeholder:"N" help:"The version of the first payload, which must follow the key's; further ones count on."`
	Tombstone  bool     `help:"Publish a tombstone for the key."`
	Due        *dueTime `placeholder:"WHEN" help:"Schedule them for a time (2027-01-02T15:04:05Z; UTC without a zone) or in a while (15m, 3d)."`
	Type       string   `help:"The type."`
	Property   []pair   `short:"p" sep:"none" placeholder:"NAME=VALUE" help:"A property. Can be repeated."`
	ID         string   `help:"The ID of a single message, which makes a retry safe."`
	Compress   string   `enum:"none,zstd,gzip" default:"none" help:"Store payloads compressed: none, zstd or gzip."`
}

func (c *publishCmd) Run(a *app) error {
	var opts []kfka.Option
	if compressor := map[string]kfka.Compressor{"zstd": kfka.Zstd(), "gzip": kfka.Gzip()}[c.Compress]; compressor != nil {
		opts = append(opts, kfka.WithCompression(compressor))
	}
	if c.Tombstone && len(c.Payloads) == 0 {
		c.Payloads = []string{""}
	}
	switch {
	case c.KeyVersion != 0 && len(c.Payloads) == 0:
		return usage{errors.New(`--key-version needs a payload; in JSON Lines, give each message its "version"`)}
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
		msgs[i] = c.complete(kfka.Message{ID: c.ID, Tombstone: c.Tombstone, Payload: []byte(payload)})
		if c.KeyVersion != 0 {
			msgs[i].Version = c.KeyVersion + int64(i)
		}
	}
	return a.withManager(creating, func(m *kfka.Manager) error {
		msgs, err := c.store(a.ctx, m, msgs)
		if err != nil {
			return err
		}
		var out []byte
		for _, msg := range msgs {
			out = c.appendReceipt(a, out, msg)
		}
		_, err = a.out.Write(out)
		return err
	}, opts...)
}

func (c *publishCmd) store(ctx context.Context, m *kfka.Manager, msgs []kfka.Message) ([]kfka.Message, error) {
	if c.Due != nil {
		return m.Schedule(ctx, time.Time(*c.Due), msgs...)
	}
	return m.PublishAll(ctx, msgs)
}

// verb says what has been done with the messages.
func (c *publishCmd) verb() string {
	if c.Due != nil {
		return "scheduled"
	}
	return "published"
}

func (c *publishCmd) appendReceipt(a *app, out []byte, msg kfka.Message) []byte {
	if a.JSON {
		out = a.appendMessage(out, msg)
		if msg.Duplicate {
			out = append(bytes.TrimSuffix(out, []byte("}\n")), `,"duplicate":true}`+"\n"...)
		}
		return out
	}
	out = append(out, c.verb()...)
	if msg.Seq != 0 {
		out = fmt.Appendf(out, " %d", msg.Seq)
	}
	if msg.Duplicate { // scripts read the line on standard output
		fmt.Fprintf(a.info, "%s is a duplicate, and has added nothing\n", harmless(msg.ID))
	}
	return fmt.Appendf(out, " %s\n", harmless(msg.ID))
}

func (c *publishCmd) complete(msg kfka.Message) kfka.Message {
	if msg.Topic == "" {
		msg.Topic = c.Topic
	}
	if msg.Key == "" {
		msg.Key = c.Key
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
	go c.parse(ctx, a.in, room, entries) // a read cannot be interrupted, so the goroutine may outlast this call

	published, duplicates := 0, 0
	var end error
	for end == nil {
		var batch []entry
		var weight int64
		for end == nil && (len(batch) == 0 || len(batch) < batchMessages && len(entries) > 0) {
			select {
			case e := <-entries:
				end = e.err
				if end == nil {
					batch, weight = append(batch, e), weight+e.weight
				} else if !errors.Is(end, io.EOF) {
					end = usage{end}
				}
			case <-ctx.Done():
				end = ctx.Err()
			}
		}
		n, err := c.publishEntries(ctx, m, batch, &duplicates)
		published += n
		if err != nil {
			end = err
		}
		room.Release(weight)
	}
	if end != io.EOF { //nolint:errorlint // only the reader's own, bare EOF is the end of the input
		return fmt.Errorf("%w (messages %s before it: %d)", end, c.verb(), published)
	}
	counts := map[string]int{c.verb(): published}
	if duplicates > 0 {
		counts["duplicates"] = duplicates
		fmt.Fprintf(a.info, "%d of them are duplicates, and have added nothing\n", duplicates)
	}
	return report(a, counts, "%s %d", c.verb(), published)
}

// publishEntries halves a batch that is refused, to find the line at fault.
func (c *publishCmd) publishEntries(ctx context.Context, m *kfka.Manager, entries []entry, duplicates *int) (published int, err error) {
	err = batch.Bisect(entries, func(part []entry) ([]entry, error) {
		msgs := make([]kfka.Message, len(part))
		for i := range part {
			msgs[i] = part[i].msg
		}
		stored, err := c.store(ctx, m, msgs)
		isRefused := errors.Is(err, kfka.ErrInvalidMessage) || errors.Is(err, kfka.ErrIDConflict) || errors.Is(err, kfka.ErrVersionConflict)
		switch {
		case err == nil:
			published += len(part)
			*duplicates += len(slices.DeleteFunc(stored, func(msg kfka.Message) bool { return !msg.Duplicate }))
			return nil, nil
		case len(part) > 1 && isRefused:
			return part, nil
		default:
			return nil, fmt.Errorf("line %d: %w", part[0].line, err)
		}
	})
	return published, err
}
