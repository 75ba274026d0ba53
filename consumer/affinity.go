package consumer

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/consumer/internal/board"
)

// A lease that is stored can be settled through any process, and costs four writes for each message.
// A lease that is lent from memory costs none, but another process can settle it only once it has been
// stored after all. So a queue lends only while its workers come back to it, and promptly.

// steadyLeases is how many leases in a row must have come back before a queue lends. Behind a balancer that picks one
// of two processes at random, such a run happens by chance once in 130,000 leases, and delays a few messages by a second.
const steadyLeases = 16

// affinity watches where a queue's leases are settled. It is not safe for concurrent use.
type affinity struct {
	open      map[string]*openLease // by holder
	leases    int                   // how many leases have ever been given
	lastStray int                   // the number of the last lease that has not come back in time
}

type openLease struct {
	number, unsettled int
	given             time.Time
}

func (a *affinity) noteLease(holder string, messages int) {
	if messages == 0 {
		return
	}
	if a.open == nil {
		a.open = map[string]*openLease{}
	}
	a.leases++
	a.open[holder] = &openLease{number: a.leases, unsettled: messages, given: time.Now()}
}

func (a *affinity) noteSettled(holder string) {
	l := a.open[holder]
	if l == nil || time.Since(l.given) >= board.LongestLoan {
		return
	}
	l.unsettled--
	if l.unsettled == 0 {
		delete(a.open, holder)
	}
}

// isSteady reports whether enough leases in a row have come back since the last stray lease.
func (a *affinity) isSteady() bool {
	firstOpen := a.leases + 1
	for holder, l := range a.open {
		if time.Since(l.given) < board.LongestLoan {
			firstOpen = min(firstOpen, l.number)
			continue
		}
		a.lastStray = max(a.lastStray, l.number)
		delete(a.open, holder)
	}
	return firstOpen-a.lastStray > steadyLeases
}

// A receipt is a Seq and a holder. A holder is a queue's ID, one of these marks, and a number.
const (
	storedMark = "-"
	lentMark   = "_"
)

type receipt struct {
	seq    int64
	holder string
}

// parseReceipt returns a Seq of 0, which no message has, for a text that is no receipt.
func parseReceipt(text string) receipt {
	number, holder, _ := strings.Cut(text, ".")
	seq, _ := strconv.ParseInt(number, 10, 64)
	return receipt{seq, holder}
}

func (r receipt) String() string { return strconv.FormatInt(r.seq, 10) + "." + r.holder }

// lender returns the ID of the queue that has lent the message from memory, if any queue has.
func (r receipt) lender() (id string, wasLent bool) {
	id, _, wasLent = strings.Cut(r.holder, lentMark)
	return id, wasLent
}

func (q *Queue) newHolder(mark string) string { return fmt.Sprint(q.id, mark, q.holders.Add(1)) }
