package memory

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
)

type group struct {
	contract.Group
	leases map[string]time.Time
}

func (g *group) snapshot() contract.Group {
	c := g.Group
	c.Partitions = slices.Clone(c.Partitions)
	c.Members = slices.DeleteFunc(slices.Sorted(maps.Keys(g.leases)), func(owner string) bool { return !g.isMember(owner) })
	return c
}

func (g *group) isMember(owner string) bool { return time.Now().Before(g.leases[owner]) }

// group returns an empty one, which is not kept, for a name that has none.
func (s *Store) group(name string) *group {
	if g := s.groups[name]; g != nil {
		return g
	}
	return &group{Group: contract.Group{Name: name}, leases: map[string]time.Time{}}
}

// Groups implements [contract.Ledger].
func (s *Store) Groups(ctx context.Context, name string) (groups []contract.Group, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, n := range slices.Sorted(maps.Keys(s.groups)) {
		if name == "" || name == n {
			groups = append(groups, s.groups[n].snapshot())
		}
	}
	return groups, ctx.Err()
}

// Rewrite implements [contract.Ledger].
func (s *Store) Rewrite(_ context.Context, name string, change func(*contract.Group) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.group(name)
	changed := g.snapshot()
	if err := change(&changed); err != nil {
		return err
	}
	if g.Group, s.groups[name] = changed, g; changed.Definition == "" {
		delete(s.groups, name)
	}
	return nil
}

// Renew implements [contract.Ledger].
func (s *Store) Renew(_ context.Context, name, owner string, lease time.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.group(name)
	g.leases[owner] = time.Now().Add(lease)
	maps.DeleteFunc(g.leases, func(owner string, _ time.Time) bool { return !g.isMember(owner) })
	return nil
}

// Claim implements [contract.Ledger].
func (s *Store) Claim(_ context.Context, name, owner string, partitions []int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.group(name)
	for i := range g.Partitions {
		p, wanted := &g.Partitions[i], slices.Contains(partitions, i)
		if wanted && !g.isMember(p.Owner) {
			p.Owner = owner
		} else if !wanted && p.Owner == owner {
			p.Owner = ""
		}
	}
	return nil
}

// Save implements [contract.Ledger].
func (s *Store) Save(_ context.Context, progress contract.Progress) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	partitions := s.group(progress.Name).Partitions
	for i, pos := range progress.Positions {
		if i >= len(partitions) || partitions[i].Owner != progress.Owner {
			err = contract.ErrFenced
		} else if partitions[i].Position.Seq < pos.Seq {
			partitions[i].Position.Seq, partitions[i].Position.Excused = pos.Seq, pos.Excused
		}
	}
	return err
}

// LowestPosition implements [contract.Ledger].
func (s *Store) LowestPosition(context.Context) (int64, bool, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	lowest := int64(math.MaxInt64)
	for _, g := range s.groups {
		for _, p := range g.Partitions {
			lowest = min(lowest, p.Position.Seq)
		}
	}
	return lowest, len(s.groups) > 0, nil
}
