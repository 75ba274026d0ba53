//go:build linux

package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/kfka-go/eventlog/store/contract"
)

// recorded is a store that writes each append into a journal, before the call and after the answer.
type recorded struct {
	contract.Store
	journal io.Writer
}

func (s recorded) Commit(ctx context.Context, c contract.Commit) (int64, error) {
	if len(c.Records) == 0 {
		return s.Store.Commit(ctx, c)
	}
	if _, err := fmt.Fprintln(s.journal, "try", len(c.Records)); err != nil {
		return 0, err
	}
	first, err := s.Store.Commit(ctx, c)
	switch {
	case err == nil:
		_, err = fmt.Fprintln(s.journal, "done", len(c.Records), first)
	case errors.Is(err, contract.ErrUnstaged): // the append has failed before drawing numbers
		_, _ = fmt.Fprintln(s.journal, "withdrawn", len(c.Records)) // without the line the check is only weaker
	}
	return first, err
}

// numbers accounts for the Seqs, from what the recorded stores have written.
type numbers struct {
	given []span
	// doubtful counts the records of the appends that have failed or got no answer.
	doubtful int64
	// skippable is how many numbers the server's crashes may have passed over.
	skippable int64
}

type span struct{ first, count int64 }

func (n *numbers) add(fields []string) {
	count := number(fields[1])
	switch fields[0] {
	case "try":
		n.doubtful += count
	case "withdrawn":
		n.doubtful -= count
	case "done":
		n.doubtful -= count
		n.given = append(n.given, span{number(fields[2]), count})
	}
}

// missing returns how many numbers up to last no append is known to have got.
func (n *numbers) missing(last int64) int64 {
	for _, s := range n.given {
		last -= s.count
	}
	return last
}

// check asks whether each number was given once, and is missing only if an append has failed.
func (n *numbers) check(last int64) error {
	slices.SortFunc(n.given, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	var reached int64
	for _, s := range n.given {
		if s.first <= reached {
			return fmt.Errorf("reused: two appends were given %d", s.first)
		}
		reached = s.first + s.count - 1
	}
	if reached > last {
		return fmt.Errorf("lost: an append was given %d, and the log ends at %d", reached, last)
	}
	if missing := n.missing(last); missing > n.doubtful+n.skippable {
		return fmt.Errorf("holes: %d numbers up to %d are missing, and failures account for %d", missing, last, n.doubtful+n.skippable)
	}
	return nil
}
