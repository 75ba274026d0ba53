package memory

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
)

// ledger has a lock of its own, since a book's user may take long.
type ledger struct {
	log    *Store
	mu     sync.RWMutex
	groups map[string]*group
}

type group struct {
	contract.Group
	acks    map[int64]contract.Ack
	bySeq   deliveries
	byState map[contract.DeliveryState]deliveries
	byLane  map[int64]deliveries
}

func (g *group) snapshot() contract.Group {
	c := g.Group
	c.Partitions, c.Members = slices.Clone(c.Partitions), slices.Clone(c.Members)
	c.Now = time.Now().UTC()
	return c
}

// group returns an empty group, which is not kept, for an unknown name.
func (l *ledger) group(name string) *group {
	if g := l.groups[name]; g != nil {
		return g
	}
	return &group{
		Name: name, acks: map[int64]contract.Ack{},
		bySeq: deliveries{}, byState: map[contract.DeliveryState]deliveries{}, byLane: map[int64]deliveries{},
	}
}

func (l *ledger) Groups(ctx context.Context, name string) (groups []contract.Group, err error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, n := range slices.Sorted(maps.Keys(l.groups)) {
		if name == "" || name == n {
			groups = append(groups, l.groups[n].snapshot())
		}
	}
	return groups, ctx.Err()
}

func (l *ledger) View(_ context.Context, name string, look func(contract.Book) error) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	g := l.group(name)
	return look(&book{log: l.log, stored: g, group: g.snapshot()})
}

func (l *ledger) Update(_ context.Context, name string, change func(contract.Book) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	g := l.group(name)
	b := &book{log: l.log, stored: g, group: g.snapshot()}
	if err := change(b); err != nil {
		for _, undo := range slices.Backward(b.undo) {
			undo()
		}
		return err
	}
	g.Group = b.group
	g.Partitions, g.Members = slices.Clone(g.Partitions), slices.Clone(g.Members) // the caller may keep its own
	slices.SortFunc(g.Members, func(a, b contract.Member) int { return strings.Compare(a.ID, b.ID) })
	l.groups[name] = g
	if g.Definition == "" {
		delete(l.groups, name)
	}
	return nil
}

func (g *group) member(id string) *contract.Member {
	if i := slices.IndexFunc(g.Members, func(m contract.Member) bool { return m.ID == id }); i >= 0 {
		return &g.Members[i]
	}
	return nil
}

func (l *ledger) Save(_ context.Context, all []contract.Progress) (fenced []string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range all {
		g := l.group(p.Name)
		m := g.member(p.Member)
		if m == nil {
			fenced = append(fenced, p.Member)
			continue
		}
		m.Expires = time.Now().Add(p.Lease)
		if p.Term == m.Term && p.Position.Seq > m.Position.Seq {
			m.Position = p.Position
		}
		if p.Ack.Last > 0 {
			g.acks[p.Ack.ID] = p.Ack
		}
	}
	return fenced, nil
}

func (l *ledger) Pulses(ctx context.Context) (map[string]contract.Pulse, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	pulses := map[string]contract.Pulse{}
	for name, g := range l.groups {
		p := contract.Pulse{Revision: g.Revision}
		p.HasExpired = slices.ContainsFunc(g.Members, func(m contract.Member) bool { return !time.Now().Before(m.Expires) })
		for _, d := range g.byState[contract.Due] {
			if wait := time.Until(d.Due); p.DueIn == nil || wait < *p.DueIn {
				p.DueIn = &wait
			}
		}
		pulses[name] = p
	}
	return pulses, ctx.Err()
}

func (l *ledger) LowestPosition(context.Context) (int64, bool, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	lowest := int64(math.MaxInt64)
	for _, g := range l.groups {
		for part := range g.Partitions {
			lowest = min(lowest, g.PositionOf(part).Seq)
		}
	}
	return lowest, lowest < math.MaxInt64, nil
}
