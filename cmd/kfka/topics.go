package main

import (
	"cmp"
	"fmt"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/kfka"
)

const topicsPage = 10_000

type topicsCmd struct {
	Search string      `arg:"" optional:"" help:"A part of the name, in any letter case."`
	Filter filterFlags `embed:""`
	Exact  bool        `help:"Count every message, instead of estimating large topics."`
	Limit  uint32      `placeholder:"N" help:"Stop after N topics."`
}

func (c *topicsCmd) Run(a *app) error {
	return a.withManager(reading, func(m *kfka.Manager) error {
		topics, err := c.list(a, m)
		if err != nil {
			return err
		}
		return table(a, "TOPIC\tMESSAGES\tBYTES\tLAST SEQ\tLAST TIME\tRETENTION", topics, topicCells)
	})
}

func (c *topicsCmd) list(a *app, m *kfka.Manager) (all []wire.Topic, err error) {
	q := kfka.TopicQuery{Filter: c.Filter.predicate(), Contains: c.Search, Exact: c.Exact, Limit: topicsPage}
	for {
		if c.Limit > 0 {
			q.Limit = min(topicsPage, int(c.Limit)-len(all))
		}
		page, err := m.Topics(a.ctx, q)
		all = append(all, wire.Topics(page)...)
		if err != nil || len(page) < q.Limit || len(all) == int(c.Limit) {
			return all, err
		}
		q.After = page[len(page)-1].Name
	}
}

func topicCells(t wire.Topic) []string {
	about, retention := "", cmp.Or(t.MaxAge, "any age")
	if t.Estimated {
		about = "~"
	}
	if t.Compacted {
		retention += ", compacted"
	}
	lastTime := t.LastTime.Format("2006-01-02T15:04:05Z")
	return []string{t.Name, fmt.Sprint(about, t.Count), fmt.Sprint(about, t.Bytes), fmt.Sprint(t.LastSeq), lastTime, retention}
}
