package retention

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/store/contract"
)

// ErrPolicyDiffers means that a process has asked for another policy than its log has.
var ErrPolicyDiffers = errors.New("the log has another retention policy")

// policyOf returns the policy that st has stored.
func (e *Evictor) policyOf(st contract.State) (policy, error) {
	if last := e.lastPolicy.Load(); last.text == st.Horizon.Policy {
		return *last, nil
	}
	p, err := parsePolicy(st.Horizon.Policy)
	if err != nil {
		return p, err
	}
	e.lastPolicy.Store(&p)
	e.policyChanged.Raise()
	return p, nil
}

// limitsOf returns the policy by which messages expire: the stored one, or else the assumed one.
func (e *Evictor) limitsOf(st contract.State) (policy, error) {
	if st.Horizon.Policy == "" {
		return *e.assumed.Load(), nil
	}
	return e.policyOf(st)
}

// Observe takes a state of the log, so that sweeps begin once it has a policy.
func (e *Evictor) Observe(st contract.State) {
	e.onReplica.Store(st.Replica)
	_, _ = e.policyOf(st) // every read and sweep reports a policy that cannot be read
}

// check returns the policy, unless it is invalid or the store cannot keep to it.
func (e *Evictor) check(given evict.Policy) (policy, error) {
	p, err := newPolicy(given)
	abilities := e.store.Abilities()
	switch {
	case err != nil:
		return p, err
	case p.WaitForConsumers && abilities.Ledger == nil:
		return p, fmt.Errorf("retention: WaitForConsumers: %w", contract.Lacks(e.store, "Ledger"))
	case len(p.Compact) > 0 && abilities.Remover == nil:
		return p, fmt.Errorf("retention: Compact: %w", contract.Lacks(e.store, "Remover"))
	case len(p.Compact) > 0 && abilities.Keys == nil:
		return p, fmt.Errorf("retention: Compact: %w", contract.Lacks(e.store, "Keys"))
	}
	return p, nil
}

// Require stores the policy in a log that has none, and fails if the log has another.
// A process that may not write only assumes it. Call it before Run.
func (e *Evictor) Require(ctx context.Context, given evict.Policy, mayWrite bool) error {
	e.interval = given.Interval
	return e.agree(ctx, given, mayWrite)
}

// Assume makes this Evictor's views and sweeps expire by the policy while the log has none.
// It fails if the log has another.
func (e *Evictor) Assume(ctx context.Context, given evict.Policy) error {
	return e.agree(ctx, given, false)
}

func (e *Evictor) agree(ctx context.Context, given evict.Policy, mayStore bool) error {
	wanted, err := e.check(given)
	if err != nil {
		return err
	}
	return e.change(ctx, e.store.State, func(st contract.State, stored policy) (*contract.Horizon, error) {
		switch {
		case stored.text != "" && !stored.keepsTheSame(wanted):
			return nil, fmt.Errorf("%w: it keeps %v, and this process asks to keep %v; "+
				`ask for none, or change the log's with Manager.SetRetention or "kfka retention set"`,
				ErrPolicyDiffers, stored.Policy, wanted.Policy)
		case stored.text != "":
			return nil, nil
		case st.Replica || !mayStore:
			e.assumed.Store(&policy{Policy: wanted.Policy})
			return nil, nil
		}
		return new(underPolicy(st.Horizon, stored, wanted)), nil
	})
}

// SetPolicy replaces the log's policy.
func (e *Evictor) SetPolicy(ctx context.Context, given evict.Policy) error {
	wanted, err := e.check(given)
	if err != nil {
		return err
	}
	return e.change(ctx, e.store.State, func(st contract.State, stored policy) (*contract.Horizon, error) {
		return new(underPolicy(st.Horizon, stored, wanted)), nil
	})
}

// Policy returns the log's policy, which the caller may change.
func (e *Evictor) Policy(ctx context.Context) (evict.Policy, error) {
	st, err := e.store.State(ctx)
	if err != nil {
		return evict.Policy{}, err
	}
	p, err := parsePolicy(st.Horizon.Policy)
	return p.Policy, err
}

// underPolicy returns the horizon's successor once one policy has replaced another.
func underPolicy(h contract.Horizon, old, p policy) contract.Horizon {
	next := withFloors(h, p)
	next.Policy = p.text
	next.Spared = contract.Spared{}
	if slices.ContainsFunc(p.Compact, func(topic string) bool { return !old.compacts(topic) }) {
		next.Compacted = 0
	}
	for topic, t := range next.Topics {
		t.Compact = p.compacts(topic)
		next.Topics[topic] = t
	}
	return next
}

// stateFunc returns a state of the log.
type stateFunc = func(context.Context) (contract.State, error)

// change stores the successor of the horizon that next returns, unless next returns nil. It
// begins again if another process has changed the horizon first.
func (e *Evictor) change(ctx context.Context, state stateFunc, next func(contract.State, policy) (*contract.Horizon, error)) error {
	for {
		st, err := state(ctx)
		if err != nil {
			return err
		}
		p, err := e.policyOf(st)
		if err != nil {
			return err
		}
		h, err := next(st, p)
		if err != nil || h == nil {
			return err
		}
		st.Horizon = *h
		saved, err := e.store.SaveHorizon(ctx, st)
		if err != nil {
			return fmt.Errorf("move the horizon: %w", err)
		}
		if saved {
			e.Observe(st)
			return nil
		}
	}
}
