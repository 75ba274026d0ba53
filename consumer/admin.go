package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// Info describes a consumer.
type Info struct {
	Name       string `json:"name"`
	Filter     string `json:"filter"`
	Partitions int    `json:"partitions"`
	// Members is the number of processes that run it.
	Members int `json:"members"`
	// Position is the Seq that every partition has passed.
	Position int64 `json:"position"`
	// Lag counts the log's Seqs after Position: matches, other messages and holes alike.
	Lag int64 `json:"lag"`
	// Lost is set if it needs a Seek: eviction has overtaken it, or it is past the log's end.
	Lost bool `json:"lost"`
}

// List describes every consumer of the log, by name.
func List(ctx context.Context, m *kfka.Manager) ([]Info, error) {
	infos, err := list(ctx, m)
	if err != nil {
		return nil, fmt.Errorf("consumer: list: %w", err)
	}
	return infos, nil
}

func list(ctx context.Context, m *kfka.Manager) ([]Info, error) {
	store, err := ledgerOf(m, "all")
	if err != nil {
		return nil, err
	}
	groups, err := store.Groups(ctx, "")
	if err != nil {
		return nil, err
	}
	if len(groups) == 0 {
		return []Info{}, nil
	}
	end, err := resolve(ctx, m, predicate.All())
	if err != nil {
		return nil, err
	}
	infos := make([]Info, len(groups))
	for i := range groups {
		g, err := parse(groups[i])
		if err != nil {
			return nil, fmt.Errorf("%q: %w", g.Name, err)
		}
		pos := slowest(g.Partitions)
		err = checkReadable(ctx, m, g)
		lost := errors.Is(err, kfka.ErrHistoryLost) || errors.Is(err, kfka.ErrBeyondHead)
		if err != nil && !lost {
			return nil, fmt.Errorf("%q: %w", g.Name, err)
		}
		infos[i] = Info{
			Name: g.Name, Filter: g.def.Filter.String(), Partitions: len(g.Partitions), Members: len(g.Members),
			Position: pos.Seq, Lag: max(end.Seq-pos.Seq, 0), Lost: lost,
		}
	}
	return infos, nil
}

// checkReadable fails if the log can no longer be read from a consumer's stored position.
func checkReadable(ctx context.Context, m *kfka.Manager, g group) error {
	sub, err := m.SubscribeAt(ctx, g.def.Filter, slowest(g.Partitions))
	if err != nil {
		return err
	}
	sub.Close()
	return nil
}

// rewrite changes a consumer that exists.
func rewrite(ctx context.Context, m *kfka.Manager, name string, change func(*contract.Group)) error {
	store, err := ledgerOf(m, name)
	if err != nil {
		return err
	}
	return store.Rewrite(ctx, name, func(g *contract.Group) error {
		if g.Definition == "" {
			return ErrNotFound
		}
		change(g)
		return nil
	})
}

// Delete removes a consumer. Processes that run it stop with [ErrNotFound].
func Delete(ctx context.Context, m *kfka.Manager, name string) error {
	return failed(name, "delete", rewrite(ctx, m, name, func(g *contract.Group) { g.Definition = "" }))
}

// Seek moves a consumer, forwards or back, to the start position of start, such
// as predicate.All().FromStart(); plain predicate.All() is the end of the log.
// The filter stays the consumer's own. Running processes follow within a second,
// and cannot acknowledge anything from before.
func Seek(ctx context.Context, m *kfka.Manager, name string, start predicate.Predicate) error {
	g, err := load(ctx, m, name)
	if err == nil && !start.MatchesAll() && start.String() != g.def.Filter.String() {
		err = errors.Join(start.Err(), errors.New("seeking cannot change the filter; give predicate.All() a start position"))
	}
	var pos kfka.Position
	if err == nil {
		pos, err = resolve(ctx, m, g.def.Filter.And(start))
	}
	var end kfka.Position
	if err == nil {
		end, err = resolve(ctx, m, predicate.All())
	}
	if err == nil {
		err = rewrite(ctx, m, name, func(g *contract.Group) {
			if g.Partitions = allAt(pos, len(g.Partitions)); pos.Seq < end.Seq {
				g.SeekTo, g.SeekHead = pos.Seq, end.Seq
			}
		})
	}
	return failed(name, "seek", err)
}

// WaitFor returns once a consumer, wherever it runs, has acknowledged every match
// up to and including seq. Use it to read a projection after your own write.
// It fails with kfka.ErrHistoryLost if eviction has stopped the consumer short of seq.
func WaitFor(ctx context.Context, m *kfka.Manager, name string, seq int64) error {
	backoff := retry.Backoff{Min: 2 * time.Millisecond, Max: 100 * time.Millisecond}
	action := fmt.Sprint("wait for ", seq)
	for range backoff.Tries(ctx) {
		reached, err := hasReached(ctx, m, name, seq)
		if reached || err != nil && !errors.Is(err, kfka.ErrUnavailable) {
			return failed(name, action, err)
		}
	}
	return failed(name, action, ctx.Err())
}

// hasReached fails if the consumer cannot get to seq without a Seek.
func hasReached(ctx context.Context, m *kfka.Manager, name string, seq int64) (bool, error) {
	g, err := load(ctx, m, name)
	switch {
	case err != nil:
		return false, err
	case slowest(g.Partitions).Seq >= seq:
		return true, nil
	case len(g.Members) > 0: // a member may have the expired messages in hand, and leaves if it has not
		return false, nil
	}
	loss := checkReadable(ctx, m, g)
	if loss == nil {
		return false, nil
	}
	later, err := load(ctx, m, name)
	if err != nil || len(later.Members) > 0 || slowest(later.Partitions) != slowest(g.Partitions) {
		return false, err // it may have got away before the eviction
	}
	return false, loss
}

// Backlog is the matches that a consumer has not acknowledged.
type Backlog struct {
	Count int64
	Bytes int64 // of their payloads
}

// Pending reads the consumer's backlog to measure it. [List] is cheaper, and rougher.
func (c *Consumer) Pending(ctx context.Context) (Backlog, error) {
	backlog, err := c.pending(ctx)
	return backlog, failed(c.name, "pending", err)
}

func (c *Consumer) pending(ctx context.Context) (backlog Backlog, err error) {
	g, err := c.load(ctx)
	if err != nil {
		return backlog, err
	}
	for msg, err := range c.m.ReadAt(ctx, c.def.Filter, slowest(g.Partitions)) {
		if err != nil {
			return Backlog{}, err
		}
		if _, ok := c.awaits(g, msg); ok {
			backlog.Count, backlog.Bytes = backlog.Count+1, backlog.Bytes+int64(len(msg.Payload))
		}
	}
	return backlog, nil
}
