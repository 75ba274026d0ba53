package main

import (
	"errors"
	"fmt"

	"github.com/kfka-go/eventlog/kfka"
)

var errNotScheduled = errors.New("no message with this ID is scheduled")

type scheduledCmd struct {
	List   listScheduledCmd `cmd:"" default:"withargs" help:"Print them, in the order of their times."`
	Cancel cancelCmd        `cmd:"" help:"Cancel one."`
}

type listScheduledCmd struct {
	Filter filterFlags `embed:""`
	Limit  uint64      `placeholder:"N" help:"Stop after N messages."`
}

func (c *listScheduledCmd) Run(a *app) error {
	return a.withManager(reading, func(m *kfka.Manager) error {
		return printAll(a.newPrinter(c.Limit), m.Scheduled(a.ctx, c.Filter.predicate()), a.appendScheduled)
	})
}

type cancelCmd struct {
	ID string `arg:"" help:"The message's ID."`
}

func (c *cancelCmd) Run(a *app) error {
	return a.withManager(reading, func(m *kfka.Manager) error {
		found, err := m.Cancel(a.ctx, c.ID)
		if err != nil {
			return err
		}
		if !found {
			return fmt.Errorf("%w: %q has entered the log, has been cancelled, or was never scheduled", errNotScheduled, c.ID)
		}
		return report(a, map[string]string{"cancelled": c.ID}, "cancelled %s", harmless(c.ID))
	})
}
