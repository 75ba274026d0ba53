package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/transfer"
)

type importJavaCmd struct {
	From         string            `required:"" placeholder:"URL" help:"The database with the old table, which is only read."`
	Table        string            `default:"kfka" help:"The old table."`
	Follow       bool              `xor:"mode" help:"Keep up with Java writers until interrupted."`
	Verify       bool              `xor:"mode" help:"Only compare both sides."`
	Refill       bool              `help:"In the first pass, also publish rows that the log may have had before, and evicted."`
	Index        []string          `placeholder:"PROPERTY" help:"Index these properties."`
	PropertyName map[string]string `placeholder:"COLUMN=NAME" help:"Give a column's property another name, as in userid=userId."`
	TTL          duration          `name:"ttl" help:"Leave out the rows that are older, as in 7d."`
	Rejects      string            `placeholder:"FILE" help:"Add bad rows, such as a repeated message_id, to this file and go on."`
	MaxPayload   byteSize          `default:"4MiB" help:"The largest payload, once unpacked."`
}

func (c *importJavaCmd) Run(a *app) error {
	how := access{store: []dburl.Option{dburl.WithIndexedProperties(c.Index...)}}
	if c.Verify {
		how = reading
	}
	return a.withManager(how, func(m *kfka.Manager) error {
		progress, done := a.progressBar()
		java := transfer.JavaImport{
			DB: c.From, Table: c.Table, Manager: m, PropertyNames: c.PropertyName, TTL: time.Duration(c.TTL),
			Rejects: c.Rejects, Refill: c.Refill, Progress: progress,
		}
		switch {
		case c.Follow:
			err := java.Follow(a.ctx)
			done()
			if a.ctx.Err() != nil {
				return nil //nolint:nilerr // an interrupt is how following ends
			}
			return err
		case c.Verify:
			d, err := java.Verify(a.ctx)
			done()
			if err == nil {
				const format = "rows\t%d\nmissing\t%d\ndifferent\t%d\nonly in the log\t%d\nmissing, but maybe evicted\t%d"
				err = report(a, d, format, d.Rows, d.Missing, d.Different, d.OnlyInLog, d.MaybeEvicted)
			}
			if err == nil && len(d.Examples) > 0 {
				err = fmt.Errorf("the log does not match the table, at the IDs %q", d.Examples)
			}
			return err
		}
		result, err := java.Run(a.ctx)
		done()
		return errors.Join(err, a.printReport(result, false))
	}, kfka.WithMaxPayload(int(c.MaxPayload)))
}
