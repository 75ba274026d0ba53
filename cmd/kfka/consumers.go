package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/doctor"
	"github.com/kfka-go/eventlog/internal/partitioning"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

type consumersCmd struct {
	List     listCmd     `cmd:"" default:"1" help:"List them, with their lag."`
	Describe describeCmd `cmd:"" help:"Show one, with its processes and the messages that hold it up."`
	Create   createCmd   `cmd:"" help:"Create one, as remote workers need."`
	Pause    pauseCmd    `cmd:"" help:"Make one begin no more calls."`
	Resume   resumeCmd   `cmd:"" help:"End a pause."`
	Retry    retryCmd    `cmd:"" help:"Try failing messages again now."`
	Skip     skipCmd     `cmd:"" help:"Go on without one message."`
	Seek     seekCmd     `cmd:"" help:"Move one to a start position."`
	Dead     deadCmd     `cmd:"" help:"List the dead letters of one."`
	Redrive  redriveCmd  `cmd:"" help:"Give one dead letters again."`
	Discard  discardCmd  `cmd:"" help:"Delete dead letters."`
	Delete   deleteCmd   `cmd:"" help:"Remove one, with its dead letters."`
}

type listCmd struct{}

func (listCmd) Run(a *app) error {
	return a.withManager(reading, func(m *kfka.Manager) error {
		infos, err := consumer.List(a.ctx, m)
		if err != nil {
			return err
		}
		return printInfos(a, infos)
	})
}

func printInfos(a *app, infos []consumer.Info) error {
	return table(a, "NAME\tMEMBERS\tPOSITION\tLAG\tOLDEST\tFAILING\tDEAD\tFILTER", infos, func(c consumer.Info) []string {
		lag := fmt.Sprint(c.Lag)
		switch {
		case c.Lost:
			lag += " (history lost)"
		case c.Estimated:
			lag = "about " + lag
		}
		if c.Paused {
			lag += " (paused)"
		}
		return []string{
			c.Name, fmt.Sprint(c.Members), fmt.Sprint(c.Position), lag, doctor.AgeOfOldest(c).String(),
			fmt.Sprint(c.Failing), fmt.Sprint(c.DeadLetters), c.Filter,
		}
	})
}

type describeCmd struct {
	Name string `arg:""`
}

func (c *describeCmd) Run(a *app) error {
	return a.withManager(reading, func(m *kfka.Manager) error {
		status, err := consumer.Describe(a.ctx, m, c.Name)
		if err != nil {
			return err
		}
		if a.JSON {
			return json.NewEncoder(a.out).Encode(status)
		}
		return errors.Join(printInfos(a, []consumer.Info{status.Info}), printProcesses(a, status.Processes), printStuck(a, status.Stuck))
	})
}

func printProcesses(a *app, processes []consumer.Process) error {
	if len(processes) == 0 {
		return nil
	}
	return table(a, "\nPROCESS\tPARTITIONS\tSTATE", processes, func(p consumer.Process) []string {
		return []string{p.ID, fmt.Sprint(p.Partitions), p.State}
	})
}

func printStuck(a *app, stuck []consumer.StuckMessage) error {
	if len(stuck) == 0 {
		return nil
	}
	return table(a, "\nSEQ\tKEY\tTRIES\tNEXT TRY\tLAST ERROR", stuck, func(msg consumer.StuckMessage) []string {
		next := "running"
		if !msg.NextTry.IsZero() {
			next = msg.NextTry.UTC().Format(time.RFC3339)
		}
		return []string{fmt.Sprint(msg.Seq), msg.Key, fmt.Sprint(msg.Tries), next, msg.LastError}
	})
}

//nolint:lll // a tag cannot be split
type createCmd struct {
	Name        string      `arg:""`
	Filter      filterFlags `embed:""`
	Start       startFlags  `embed:""`
	PartitionBy string      `placeholder:"WHAT" help:"What keeps messages in order: key, topic, round-robin or property.NAME. Without it, all are in order."`
	Partitions  int         `help:"The most processes that can be busy; 31 with --partition-by."`
	Redefine    bool        `help:"Replace a stored definition that differs."`
}

func (c *createCmd) Run(a *app) error {
	opts, err := partitioning.Choice{By: c.PartitionBy, Partitions: c.Partitions, Redefine: c.Redefine}.Options()
	if err != nil {
		return usage{err}
	}
	return a.withManager(changing, func(m *kfka.Manager) error {
		created, err := consumer.Open(a.ctx, m, c.Name, c.Start.apply(c.Filter.predicate()), opts...)
		if errors.Is(err, consumer.ErrDefinitionChanged) && !c.Redefine {
			return fmt.Errorf("%w, or here --redefine", err)
		}
		if err != nil {
			return err
		}
		return created.Close(a.ctx)
	})
}

type pauseCmd struct {
	Name string `arg:""`
}

func (c *pauseCmd) Run(a *app) error {
	return a.withManager(changing, func(m *kfka.Manager) error { return consumer.Pause(a.ctx, m, c.Name) })
}

type resumeCmd struct {
	Name string `arg:""`
}

func (c *resumeCmd) Run(a *app) error {
	return a.withManager(changing, func(m *kfka.Manager) error { return consumer.Resume(a.ctx, m, c.Name) })
}

type seekCmd struct {
	Name  string     `arg:""`
	Start startFlags `embed:""`
	End   bool       `xor:"start" help:"Skip everything published so far."`
	Yes   bool       `short:"y" help:"Do not ask before messages are repeated or skipped."`
}

func (c *seekCmd) Run(a *app) error {
	start := c.Start.apply(predicate.All())
	if start.Err() == nil && start.Start().Kind == predicate.Live && !c.End {
		return usage{errors.New("say where to, with --from-start, --rewind, --after, --last-seen-id, --since or --end")}
	}
	return a.withManager(changing, func(m *kfka.Manager) error {
		if !c.Yes && !c.End {
			effect, err := consumer.PreviewSeek(a.ctx, m, c.Name, start)
			if err != nil {
				return err
			}
			question := fmt.Sprintf("Handle %d finished messages again, and skip %d unfinished ones?", effect.Repeated, effect.Skipped)
			if effect != (consumer.SeekEffect{}) && !a.confirm(question) {
				return errors.New("the consumer was not moved; answer yes or pass --yes, or pass one message with kfka consumers skip")
			}
		}
		return consumer.Seek(a.ctx, m, c.Name, start)
	})
}

type deleteCmd struct {
	Name string `arg:""`
}

func (c *deleteCmd) Run(a *app) error {
	return a.withManager(changing, func(m *kfka.Manager) error { return consumer.Delete(a.ctx, m, c.Name) })
}
