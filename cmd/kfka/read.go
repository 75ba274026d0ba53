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
}

func (a *app) newPrinter(limit uint64) *printer {
	return &printer{app: a, Writer: bufio.NewWriterSize(a.out, 256<<10), limit: limit}
}

// print takes a line that has been appended to the printer's AvailableBuffer.
func (p *printer) print(line []byte) (more bool, err error) {
	_, err = p.Write(line)
	p.count++
	return err == nil && p.count != p.limit, err
}

func printAll[T kfka.Message | kfka.ScheduledMessage](out *printer, msgs iter.Seq2[T, error], appendLine func([]byte, T) []byte) error {
	for msg, err := range msgs {
		more := false
		if err == nil {
			more, err = out.print(appendLine(out.AvailableBuffer(), msg))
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
		for more := true; more && err == nil; err = errors.Join(err, out.Flush()) {
			var batch kfka.Batch
			batch, err = sub.Next(a.ctx)
			for i := 0; i < batch.Len() && more && err == nil; i++ {
				var msg kfka.Message
				if msg, err = batch.Message(i); err == nil {
					more, err = out.print(a.appendMessage(out.AvailableBuffer(), msg))
				}
			}
		}
		return err
	})
	if a.ctx.Err() != nil {
		return nil //nolint:nilerr // an interrupt is how a tail ends
	}
	return err
}
