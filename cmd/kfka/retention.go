package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/app/selection"
	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/core/retention"
	"github.com/kfka-go/eventlog/kfka"
)

type retentionFlags struct {
	MaxAge           duration `placeholder:"AGE" help:"Keep messages this long, as in 12h or 3d."`
	TopicMaxAge      []pair   `sep:"none" placeholder:"TOPIC=AGE" help:"Keep one topic this long instead; 0 for ever."`
	MaxCount         int64    `placeholder:"N" help:"Keep the newest N messages."`
	MaxBytes         byteSize `placeholder:"SIZE" help:"Keep the newest messages that fit, as in 10GiB."`
	Compact          []string `sep:"none" placeholder:"TOPIC" help:"Keep only the last message of each key on this topic."`
	TombstoneAge     duration `placeholder:"AGE" help:"Keep a compacted topic's tombstones this long. Default: 24h."`
	WaitForConsumers bool     `help:"Also keep what a consumer has not passed."`
}

func (f retentionFlags) policy() (evict.Policy, error) {
	p := evict.Policy{
		MaxAge: time.Duration(f.MaxAge), MaxCount: f.MaxCount, MaxBytes: int64(f.MaxBytes),
		WaitForConsumers: f.WaitForConsumers, TopicMaxAge: map[string]time.Duration{},
		Compact: f.Compact, TombstoneAge: time.Duration(f.TombstoneAge),
	}
	if i := slices.IndexFunc(f.Compact, func(topic string) bool { return strings.Contains(topic, ",") }); i >= 0 {
		return p, usage{fmt.Errorf("--compact %q could be one topic or several; repeat the flag for each", f.Compact[i])}
	}
	for _, topic := range f.TopicMaxAge {
		age, err := selection.ParseDuration(topic.value)
		if err != nil {
			return p, usage{fmt.Errorf("--topic-max-age: %w", err)}
		}
		p.TopicMaxAge[topic.name] = age
	}
	if err := p.Validate(); err != nil {
		return p, usage{err}
	}
	return p, nil
}

func (f retentionFlags) hasLimit() bool {
	return f.MaxAge != 0 || f.MaxCount != 0 || f.MaxBytes != 0 || len(f.TopicMaxAge) > 0 || len(f.Compact) > 0
}

const limitFlags = "--max-age, --topic-max-age, --max-count, --max-bytes"

type retentionCmd struct {
	Show showRetentionCmd `cmd:"" default:"1" help:"Print the policy."`
	Set  setRetentionCmd  `cmd:"" help:"Replace the whole policy, after showing what would go."`
}

type showRetentionCmd struct{}

func (showRetentionCmd) Run(a *app) error {
	return a.withManager(reading, func(m *kfka.Manager) error {
		policy, err := m.Retention(a.ctx)
		if err != nil {
			return err
		}
		return reportPolicy(a, policy)
	})
}

func reportPolicy(a *app, policy evict.Policy) error {
	return report(a, json.RawMessage(retention.Encode(policy)), "the log keeps %s", harmless(policy.String()))
}

type setRetentionCmd struct {
	Retention      retentionFlags `embed:""`
	KeepEverything bool           `help:"Set no limit."`
	DryRun         bool           `help:"Only count what would go."`
	Yes            bool           `short:"y" help:"Do not ask."`
}

func (c *setRetentionCmd) Run(a *app) error {
	policy, err := c.Retention.policy()
	if err != nil {
		return err
	}
	if c.Retention.hasLimit() == c.KeepEverything {
		return usage{errors.New("say what to keep: either with " + limitFlags + " or --compact, or with --keep-everything")}
	}
	// A Manager that only reads starts no sweep under the policy that is about to be replaced.
	return a.withManager(reading, func(m *kfka.Manager) error {
		if c.DryRun || !c.Yes {
			agreed, err := c.preview(a, m, policy)
			if err != nil || !agreed {
				return err
			}
		}
		if err := m.SetRetention(a.ctx, policy); err != nil {
			return err
		}
		return reportPolicy(a, policy)
	})
}

// preview reports whether to go on. It asks unless the log has no policy to lose, and no message would go.
func (c *setRetentionCmd) preview(a *app, m *kfka.Manager, policy evict.Policy) (bool, error) {
	p, err := hidden.In(m).Evictor().Preview(a.ctx, policy)
	if err != nil {
		return false, err
	}
	going := p.Expired + p.Superseded + p.Tombstones
	effect := fmt.Sprintf("%d of %d messages would go: %d expired, %d superseded, %d old tombstones",
		going, p.Count, p.Expired, p.Superseded, p.Tombstones)
	if c.DryRun {
		return false, report(a, p, "%s", effect)
	}
	old, err := m.Retention(a.ctx)
	if err != nil {
		return false, err
	}
	if going == 0 && retention.Encode(old) == retention.Encode(evict.Policy{}) {
		return true, nil
	}
	question := fmt.Sprintf("The log keeps %v, and would keep %v.\n%s. Go on?", old, policy, effect)
	if !a.confirm(harmlessLines(question)) {
		return false, errors.New("nothing was changed; answer yes, or pass --yes")
	}
	return true, nil
}

type evictCmd struct {
	Retention retentionFlags `embed:""`
}

// Run applies the flags once, and does not store them.
func (c *evictCmd) Run(a *app) error {
	policy, err := c.Retention.policy()
	if err != nil {
		return err
	}
	return a.withManager(changing, func(m *kfka.Manager) error {
		if err := c.choosePolicy(a, m, policy); err != nil {
			return err
		}
		n, err := m.Evict(a.ctx)
		if err != nil {
			return err
		}
		return report(a, map[string]int64{"evicted": n}, "evicted %d", n)
	})
}

func (c *evictCmd) choosePolicy(a *app, m *kfka.Manager, given evict.Policy) error {
	st, err := m.Store().State(a.ctx)
	isStored := st.Horizon.Policy != ""
	switch {
	case err != nil:
		return err
	case !isStored && len(given.Compact) > 0:
		return usage{errors.New("only the log's own policy can compact; store it with kfka retention set")}
	case c.Retention.hasLimit():
		return hidden.In(m).Evictor().Assume(a.ctx, given)
	case !isStored:
		return usage{errors.New("the log has no policy; say what to keep, with " + limitFlags + " above 0, or use kfka retention set")}
	}
	return nil
}
