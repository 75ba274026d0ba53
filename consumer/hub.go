package consumer

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/internal/base/wake"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

const (
	// pulseInterval is how often a process looks for changes to its consumers.
	pulseInterval = 250 * time.Millisecond
	// Positions that nobody waits for are stored at least savePause apart, and take at most
	// one part in restFactor of the time, which leaves the database to the publishers.
	savePause  = 10 * time.Millisecond
	restFactor = 5
	// renewalsPerLease is how often a lease is renewed within its time.
	renewalsPerLease = 4
	// renewalCheckInterval is how often the hub looks for leases to renew: twice for each renewal of the shortest lease.
	renewalCheckInterval = minLease / renewalsPerLease / 2
)

// hub watches and saves for all members of one Manager together, so that many members cost as much as one.
type hub struct {
	ledger  contract.Ledger
	stop    context.CancelFunc
	workers sync.WaitGroup
	// wanted is raised when there is something to save, and hurry when somebody waits for a save.
	wanted, hurry wake.Signal

	mu      sync.Mutex
	members map[*member]bool
	saves   map[*member]*save
}

// save is progress that waits to be stored.
type save struct {
	contract.Progress
	done chan error
}

// hubs has a hub for each Manager that has members.
var hubs = struct {
	sync.Mutex
	of map[*kfka.Manager]*hub
}{of: map[*kfka.Manager]*hub{}}

// attach returns the hub, and a function that detaches the member again.
func attach(m *member) (h *hub, detach func()) {
	hubs.Lock()
	defer hubs.Unlock()
	h = hubs.of[m.c.m]
	if h == nil {
		h = startHub(m.c.ledger.Ledger)
		hubs.of[m.c.m] = h
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.members[m] = true
	return h, func() {
		if h.detach(m) {
			h.stop()
			h.workers.Wait()
		}
	}
}

// detach reports whether the member was the last.
func (h *hub) detach(m *member) bool {
	hubs.Lock()
	defer hubs.Unlock()
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.members, m)
	delete(h.saves, m)
	if len(h.members) == 0 {
		delete(hubs.of, m.c.m)
	}
	return len(h.members) == 0
}

func startHub(ledger contract.Ledger) *hub {
	h := &hub{ledger: ledger, wanted: wake.New(), hurry: wake.New(), members: map[*member]bool{}, saves: map[*member]*save{}}
	ctx, stop := context.WithCancel(context.Background())
	h.stop = stop
	h.workers.Go(func() { h.watch(ctx) })
	h.workers.Go(func() { h.keepSaving(ctx) })
	return h
}

func (h *hub) all() []*member {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.members))
}

func (h *hub) watch(ctx context.Context) {
	for retry.Sleep(ctx, pulseInterval) == nil {
		members := h.all()
		pulses, err := h.ledger.Pulses(ctx)
		for _, m := range members {
			pulse, exists := pulses[m.c.name]
			m.notePulse(pulse, exists, err)
		}
	}
}

// store waits until the progress has been stored, together with the progress of other members.
func (h *hub) store(ctx context.Context, m *member, p contract.Progress, isUrgent bool) error {
	s := &save{Progress: p, done: make(chan error, 1)}
	h.mu.Lock()
	h.saves[m] = s
	h.mu.Unlock()
	h.wanted.Raise()
	if isUrgent {
		h.hurry.Raise()
	}
	select {
	case err := <-s.done:
		return err
	case <-m.done: // the hub may have stopped with the member
		return ErrFenced
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (h *hub) keepSaving(ctx context.Context) {
	renewals := time.NewTicker(renewalCheckInterval)
	defer renewals.Stop()
	for {
		select {
		case <-h.wanted:
		case <-renewals.C:
		case <-ctx.Done():
			return
		}
		start := time.Now()
		if !h.saveAll(ctx) {
			continue
		}
		rest := max(savePause, (restFactor-1)*time.Since(start))
		select {
		case <-time.After(min(rest, minLease/renewalsPerLease)):
		case <-h.hurry:
		case <-ctx.Done():
		}
	}
}

// take returns the saves that wait. If one lease must be renewed, it adds a save for every other member.
func (h *hub) take() map[*member]*save {
	h.mu.Lock()
	defer h.mu.Unlock()
	saves := h.saves
	h.saves = map[*member]*save{}
	isDue := false
	for m := range h.members {
		isDue = isDue || m.lease.Load().needsRenewal(m.c.lease)
	}
	for m := range h.members {
		if l := m.lease.Load(); isDue && l != nil && saves[m] == nil {
			saves[m] = &save{Name: m.c.name, Member: l.member, Lease: m.c.lease, done: make(chan error, 1)}
		}
	}
	return saves
}

// saveAll reports whether there was anything to save.
func (h *hub) saveAll(ctx context.Context) bool {
	saves := h.take()
	if len(saves) == 0 {
		return false
	}
	var all []contract.Progress
	var longest time.Duration
	for _, s := range saves {
		all = append(all, s.Progress)
		longest = max(longest, s.Lease)
	}
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	fenced, err := h.ledger.Save(ctx, all)
	if err != nil && ctx.Err() != nil {
		err = kfka.ErrUnavailable
	}
	for m, s := range saves {
		outcome := err
		switch {
		case err != nil:
		case slices.Contains(fenced, s.Member):
			outcome = ErrFenced
			m.noteFenced(s.Member)
		default:
			m.noteRenewal(s.Member, start)
		}
		s.done <- outcome
	}
	return true
}
