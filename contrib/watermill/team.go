package watermill

import (
	"context"
	"sync"

	"github.com/kfka-go/eventlog/kfka"
)

// team is the subscriptions of one Manager to one consumer. Whichever of them
// runs the consumer passes each message to the member that has waited longest.
type team struct {
	turns   chan turn
	members int
}

type turn struct {
	held    context.Context
	msg     kfka.Message
	outcome chan error
}

type teamKey struct {
	m        *kfka.Manager
	consumer string
}

var teams = struct {
	sync.Mutex
	of map[teamKey]*team
}{of: map[teamKey]*team{}}

func joinTeam(m *kfka.Manager, consumer string) (t *team, leave func()) {
	key := teamKey{m, consumer}
	teams.Lock()
	defer teams.Unlock()
	t = teams.of[key]
	if t == nil {
		t = &team{turns: make(chan turn)}
		teams.of[key] = t
	}
	t.members++
	return t, func() {
		teams.Lock()
		defer teams.Unlock()
		t.members--
		if t.members == 0 {
			delete(teams.of, key)
		}
	}
}

// pass hands the message to a member, and returns the outcome. It stops waiting for a member
// once the caller's own subscription has ended.
func (t *team) pass(held, subscribed context.Context, msg kfka.Message) error {
	next := turn{held: held, msg: msg, outcome: make(chan error, 1)}
	select {
	case t.turns <- next:
		return <-next.outcome
	case <-subscribed.Done():
		return subscribed.Err()
	}
}

// takeTurns offers messages until the subscription ends.
func (t *team) takeTurns(subscribed context.Context, offer func(held context.Context, msg kfka.Message) error) {
	for {
		select {
		case next := <-t.turns:
			next.outcome <- offer(next.held, next.msg)
		case <-subscribed.Done():
			return
		}
	}
}
