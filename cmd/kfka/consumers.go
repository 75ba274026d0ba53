package main

import (
	"errors"
	"fmt"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

type consumersCmd struct {
	List    listCmd    `cmd:"" default:"1" help:"List them, with their lag."`
	Seek    seekCmd    `cmd:"" help:"Move one to a start position."`
	Delete  deleteCmd  `cmd:"" help:"Remove one."`
	Redrive redriveCmd `cmd:"" help:"Give one its dead letters again."`
}

type listCmd struct{}

func (listCmd) Run(a *app) error {
	return a.withManager(reading, func(m *kfka.Manager) error {
		infos, err := consumer.List(a.ctx, m)
		if err != nil {
			return err
		}
		return table(a, "NAME\tMEMBERS\tPOSITION\tLAG\tFILTER", infos, func(c consumer.Info) []string {
			lag := fmt.Sprint(c.Lag)
			if c.Lost {
				lag += " (history lost)"
			}
			return []string{c.Name, fmt.Sprint(c.Members), fmt.Sprint(c.Position), lag, c.Filter}
		})
	})
}

type seekCmd struct {
	Name  string     `arg:""`
	Start startFlags `embed:""`
	End   bool       `xor:"start" help:"Skip everything published so far."`
}

func (c *seekCmd) Run(a *app) error {
	start := c.Start.apply(predicate.All())
	if start.Err() == nil && start.Start().Kind == predicate.Live && !c.End {
		return usage{errors.New("say where to, with --from-start, --rewind, --after, --last-seen-id, --since or --end")}
	}
	return a.withManager(changing, func(m *kfka.Manager) error { return consumer.Seek(a.ctx, m, c.Name, start) })
}

type deleteCmd struct {
	Name string `arg:""`
}

func (c *deleteCmd) Run(a *app) error {
	return a.withManager(changing, func(m *kfka.Manager) error { return consumer.Delete(a.ctx, m, c.Name) })
}

type redriveCmd struct {
	Name string `arg:""`
}

func (c *redriveCmd) Run(a *app) error {
	return a.withManager(changing, func(m *kfka.Manager) error {
		n, err := consumer.Redrive(a.ctx, m, c.Name)
		if err != nil {
			return err
		}
		return report(a, map[string]int{"redriven": n}, "redrove %d", n)
	})
}
