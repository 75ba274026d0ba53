package main

import (
	"errors"
	"fmt"

	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/kfka"
)

type eraseCmd struct {
	Filter filterFlags `embed:""`
	DryRun bool        `help:"Only count what matches."`
	Yes    bool        `short:"y" help:"Do not ask."`
}

func (c *eraseCmd) Run(a *app) error {
	filter := c.Filter.predicate()
	if filter.MatchesAll() {
		const filters = "--topic, --topic-prefix, --key, --type or --property"
		return usage{errors.New("say what to erase, with " + filters + "; kfka clear deletes everything")}
	}
	if err := filter.Err(); err != nil {
		return err
	}
	return a.withManager(changing, func(m *kfka.Manager) error {
		if c.DryRun || !c.Yes {
			matches, err := hidden.In(m).Eraser().Count(a.ctx, filter)
			if err != nil {
				return err
			}
			if c.DryRun {
				return report(a, map[string]int64{"matches": matches}, "would erase %d", matches)
			}
			if matches == 0 { // what comes later has not been agreed to
				return reportErased(a, 0)
			}
			if !a.confirm(fmt.Sprintf("Erase %d messages, with %s, for good?", matches, harmless(filter.String()))) {
				return errors.New("nothing was erased; answer yes, or pass --yes")
			}
		}
		n, err := m.Erase(a.ctx, filter)
		if err != nil {
			return fmt.Errorf("%w (erased before it: %d; run it again)", err, n)
		}
		return reportErased(a, n)
	})
}

func reportErased(a *app, n int64) error {
	return report(a, map[string]int64{"erased": n}, "erased %d", n)
}
