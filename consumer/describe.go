package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/internal/core/backlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

const (
	// List and Describe count this many matches, and estimate the rest.
	listedMatches    = 20_000
	describedMatches = 100_000
	maxFailing       = 1000
)

// Info sums a consumer up.
type Info struct {
	Name       string `json:"name"`
	Filter     string `json:"filter"`
	Partitions int    `json:"partitions"`
	// Members is the number of processes that run it.
	Members int `json:"members"`
	// Position is the Seq that every partition has passed, but for what it has set aside.
	Position int64 `json:"position"`
	// Lag counts the matches that it has yet to finish, without its dead letters.
	// Estimated says that they were too many to count, or could not be told apart.
	Lag       int64 `json:"lag"`
	Estimated bool  `json:"estimated"`
	// OldestSeconds is how long ago the oldest unfinished match was appended.
	OldestSeconds float64 `json:"oldest_seconds"`
	// Failing counts, up to 1,000, the messages that have failed and will be tried again.
	Failing     int   `json:"failing"`
	DeadLetters int64 `json:"dead_letters"`
	Paused      bool  `json:"paused"`
	// Lost is set if the consumer needs a Seek: eviction has overtaken it, or it is past the log's end.
	Lost bool `json:"lost"`
}

// Status is an [Info] with its details.
type Status struct {
	Info
	Partitioner string    `json:"partitioner"`
	Processes   []Process `json:"processes"`
	// Stuck has the messages that hold their keys up, oldest first and up to 1,000:
	// those that have failed, and those whose calls are slow.
	Stuck []StuckMessage `json:"stuck"`
}

// Process is a member of a consumer's group.
type Process struct {
	ID         string `json:"id"`
	Partitions int    `json:"partitions"`
	// State is "ready", "stalled" if all its workers are in long calls, "leaving", or "standby" if it has an older definition.
	State string `json:"state"`
}

// StuckMessage is the first unfinished message of its key.
type StuckMessage struct {
	Seq   int64  `json:"seq"`
	ID    string `json:"id"`
	Topic string `json:"topic"`
	// Key is the partitioner's key, cut to 255 bytes.
	Key       string `json:"key"`
	Tries     int    `json:"tries"`
	LastError string `json:"last_error"`
	// NextTry is zero while a worker has the message.
	NextTry time.Time `json:"next_try,omitzero"`
	// Since is when the message was set aside.
	Since time.Time `json:"since"`
}

// List sums up every consumer of the log, by name.
func List(ctx context.Context, m *kfka.Manager) ([]Info, error) {
	infos, err := list(ctx, m)
	if err != nil {
		return nil, fmt.Errorf("consumer: list: %w", err)
	}
	return infos, nil
}

func list(ctx context.Context, m *kfka.Manager) ([]Info, error) {
	l, err := ledgerOf(m, "all")
	if err != nil {
		return nil, err
	}
	groups, err := l.Groups(ctx, "")
	if err != nil {
		return nil, err
	}
	infos := []Info{}
	for _, g := range groups {
		status, err := describe(ctx, m, g.Name, listedMatches)
		if errors.Is(err, ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("%q: %w", g.Name, err)
		}
		infos = append(infos, status.Info)
	}
	return infos, nil
}

// Describe says what a consumer waits for, who runs it, and which messages hold it up.
func Describe(ctx context.Context, m *kfka.Manager, name string) (Status, error) {
	status, err := describe(ctx, m, name, describedMatches)
	return status, failed(name, "describe", err)
}

func describe(ctx context.Context, m *kfka.Manager, name string, mostMatches int64) (status Status, err error) {
	l, err := ledgerOf(m, name)
	if err != nil {
		return status, err
	}
	end, err := resolve(ctx, m, predicate.All())
	if err != nil {
		return status, err
	}
	var s *sieve
	var oldest contract.Delivery
	err = l.view(ctx, func(b contract.Book, g *group) (err error) {
		status = g.status()
		oldest, err = status.addDeliveries(b)
		if err == nil {
			s, err = newSieve(m, b, g, nil)
		}
		return err
	})
	if err != nil {
		return status, err
	}
	first, err := status.addUnread(ctx, m, s, end.Seq, mostMatches)
	if err != nil {
		return status, err
	}
	if first > 0 && (oldest.Seq == 0 || first < oldest.Seq) {
		oldest = contract.Delivery{Seq: first, Since: s.Now}
	}
	if oldest.Seq == 0 {
		return status, nil
	}
	entries, err := m.Store().Entries(ctx, contract.Range{After: oldest.Seq - 1, Through: min(oldest.Seq, end.Seq), Limit: 1})
	if len(entries) > 0 {
		oldest.Since = entries[0].Appended
	}
	status.OldestSeconds = max(s.Now.Sub(oldest.Since), 0).Seconds()
	return status, err
}

func (g *group) status() Status {
	status := Status{Partitioner: g.def.Partitioner, Processes: []Process{}, Stuck: []StuckMessage{}}
	digest := g.def.digest()
	for _, m := range g.liveMembers() {
		state, isOfShape := strings.CutPrefix(m.Role, digest)
		if !isOfShape {
			state = "standby"
		}
		state = cmp.Or(strings.TrimSpace(state), "ready")
		status.Processes = append(status.Processes, Process{ID: m.ID, Partitions: len(g.owned(m.ID)), State: state})
	}
	status.Info = Info{
		Name: g.Name, Filter: g.def.Filter.String(), Partitions: len(g.Partitions), Members: len(status.Processes),
		Position: g.slowest(nil).Seq, Paused: g.def.Paused,
	}
	return status
}

// addDeliveries adds the stored deliveries to the status. It returns the oldest that is not dead, or the zero Delivery.
func (s *Status) addDeliveries(b contract.Book) (oldest contract.Delivery, err error) {
	counts, err := b.Counts()
	s.DeadLetters, s.Lag = counts[contract.Dead], counts[contract.Behind]+counts[contract.Due]+counts[contract.Held]
	if err != nil || s.Lag == 0 {
		return oldest, err
	}
	// One query has both states, or it could miss a message that goes from one to the other.
	failing, failingErr := b.Deliveries(contract.DeliveryQuery{States: backlog.Heads, HasFailed: true, ByDue: true, Limit: maxFailing})
	held, heldErr := b.Deliveries(contract.DeliveryQuery{States: backlog.Only(contract.Held)})
	if err := cmp.Or(failingErr, heldErr); err != nil {
		return oldest, err
	}
	heads := slices.Concat(failing, held)
	slices.SortFunc(heads, func(a, b contract.Delivery) int { return cmp.Compare(a.Seq, b.Seq) })
	listed := map[int64]bool{}
	for _, d := range heads {
		if listed[d.Lane] || len(s.Stuck) == maxFailing {
			continue
		}
		listed[d.Lane] = true
		stuck := StuckMessage{Seq: d.Seq, ID: d.ID, Topic: d.Topic, Key: d.OrderKey, Tries: d.Tries, LastError: d.Error, Since: d.Since}
		if d.Holder == "" {
			stuck.NextTry = d.Due
		}
		if d.Error != "" {
			s.Failing++
		}
		s.Stuck = append(s.Stuck, stuck)
	}
	return firstWaiting(b)
}

// addUnread counts the matches that the consumer has yet to take up, and returns the first one's Seq, or 0.
func (s *Status) addUnread(ctx context.Context, m *kfka.Manager, sv *sieve, end, mostMatches int64) (first int64, err error) {
	var seen, awaited, last int64
	err = sv.scan(ctx, m, sv.slowest(nil), withoutPayloads, func(r *contract.Record, isAwaited bool) bool {
		seen++
		last = r.Seq
		if isAwaited {
			awaited++
			first = cmp.Or(first, r.Seq)
		}
		return seen < mostMatches
	})
	s.Lost = isLoss(err)
	s.Estimated = s.Lost || sv.isInexact && awaited > 0
	switch {
	case s.Lost:
		awaited = max(end-s.Position, 0)
	case err != nil:
		return 0, err
	case seen == mostMatches && last < end: // the rest is taken to be as dense
		awaited += int64(float64(end-last) * float64(seen) / float64(last-s.Position))
		s.Estimated = true
	}
	s.Lag += awaited
	return first, nil
}

func isLoss(err error) bool {
	return errors.Is(err, kfka.ErrHistoryLost) || errors.Is(err, kfka.ErrBeyondHead)
}
