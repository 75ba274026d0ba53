package main

import (
	"bufio"
	"errors"
	"iter"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

type selectFlags struct {
	Filter filterFlags `embed:""`
	Start  startFlags  `embed:""`
	Limit  uint64      `placeholder:"N" help:"Stop after N messages."`
}

func (f selectFlags) predicate() predicate.Predicate { return f.Start.apply(f.Filter.predicate()) }

// printer writes messages up to a limit.
type printer struct {
	*app
	*bufio.Writer
	limit, count uint64
	line         []byte // used again for each message
}

func (a *app) newPrinter(limit uint64) *printer {
	return &printer{app: a, Writer: bufio.NewWriterSize(a.out, 256<<10), limit: limit}
}

// print takes a line that has been appended to p.line[:0].
func (p *printer) print(line []byte) (more bool, err error) {
	p.line = line
	_, err = p.Write(line)
	p.count++
	return err == nil && p.count != p.limit, err
}

func (p *printer) printBatch(batch kfka.Batch) (more bool, err error) {
	for i := range batch.Len() {
		msg, err := batch.Message(i)
		if err != nil {
			return false, err
		}
		if more, err := p.print(p.appendMessage(p.line[:0], msg)); !more {
			return false, err
		}
	}
	return true, nil
}

func printAll[T kfka.Message | kfka.ScheduledMessage](out *printer, msgs iter.Seq2[T, error], appendLine func([]byte, T) []byte) error {
	for msg, err := range msgs {
		more := false
		if err == nil {
			more, err = out.print(appendLine(out.line[:0], msg))
		}
		if !more {
			return errors.Join(err, out.Flush())
		}
	}
	return out.Flush()
}

type readCmd struct {
	Select selectFlags `embed:""`
}

func (c *readCmd) Run(a *app) error {
	return a.withManager(reading, func(m *kfka.Manager) error {
		return printAll(a.newPrinter(c.Select.Limit), m.Read(a.ctx, c.Select.predicate()), a.appendMessage)
	})
}

type tailCmd struct {
	Select selectFlags `embed:""`
}

func (c *tailCmd) Run(a *app) error {
	err := a.withManager(reading, func(m *kfka.Manager) error {
		sub, err := m.Subscribe(a.ctx, c.Select.predicate())
		if err != nil {
			return err
		}
		defer sub.Close()
		out := a.newPrinter(c.Select.Limit)
		for {
			batch, err := sub.Next(a.ctx)
			if err != nil {
				return err
			}
			more, err := out.printBatch(batch)
			if err := errors.Join(err, out.Flush()); err != nil || !more {
				return err
			}
		}
	})
	if a.ctx.Err() != nil {
		return nil //nolint:nilerr // an interrupt is how a tail ends
	}
	return err
}
