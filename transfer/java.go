package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/kfka"
)

// Java writers commit out of key order, so following looks back as well as ahead.
const (
	aheadEvery = 200 * time.Millisecond
	backEvery  = 2 * time.Second
	backOver   = time.Minute
	allEvery   = 10 * time.Minute
)

// ErrEvicted means that an import has passed over rows that the log lacks, because
// it may have had them before. All other rows were imported.
var ErrEvicted = errors.New("they are older than messages that the log has evicted, and may be those")

// JavaImport publishes the table of the Java library ethlo/kfka, of any version,
// on a log. It only reads that table. Messages keep their IDs, so it can be run
// again at any time, and adds only what is missing.
type JavaImport struct {
	// DB is the URL of the old database, and Table is "kfka" if empty.
	DB, Table string
	Manager   *kfka.Manager
	// Refill publishes, in the first pass, also the rows that are otherwise an
	// [ErrEvicted]. Readers may get them twice.
	Refill   bool
	Progress func(Report)

	db *database // if it is kept open from one pass to the next
}

// Run imports every row once.
func (j JavaImport) Run(ctx context.Context) (Report, error) {
	report, _, err := j.importFrom(ctx, "", j.Refill)
	return report, err
}

// importFrom is one pass that publishes. Unless the rows are known to be wanted,
// it passes over those that may have been evicted.
func (j JavaImport) importFrom(ctx context.Context, from string, wanted bool) (Report, []string, error) {
	if wanted {
		return j.pass(ctx, from, nil)
	}
	passedOver := 0
	report, positions, err := j.pass(ctx, from, func(ctx context.Context, msgs []kfka.Message) error {
		st, err := j.Manager.Store().State(ctx)
		if err == nil && st.Horizon.Count > 0 {
			var c comparison
			c, err = j.compare(ctx, msgs)
			all := len(msgs)
			msgs = slices.DeleteFunc(msgs, c.maybeEvicted)
			passedOver += all - len(msgs)
		}
		if err == nil {
			_, err = j.Manager.PublishAll(ctx, msgs)
		}
		return err
	})
	if passedOver > 0 {
		report.Sinks[0].Written -= int64(passedOver)
		err = cmp.Or(err, fmt.Errorf("transfer: %d rows were passed over: %w; a refill publishes them", passedOver, ErrEvicted))
	}
	return report, positions, err
}

// Follow imports every row, and then new ones until ctx ends. A row that commits
// behind others is found within 2 seconds, or 10 minutes if it is over a minute behind.
func (j JavaImport) Follow(ctx context.Context) (err error) {
	if j.db, err = openDatabase(j.DB, false); err != nil {
		return fmt.Errorf("transfer: %w", err)
	}
	defer j.db.Close()
	type mark struct {
		at       time.Time
		position string
	}
	var marks []mark // the first is at least backOver old, or the first there was
	var lastBack, lastAll time.Time
	for position := ""; ; {
		from, now, back := position, time.Now(), false
		if now.Sub(lastAll) > allEvery {
			from, lastAll = "", now
		} else if now.Sub(lastBack) > backEvery {
			from, back = marks[0].position, true
		}
		// After the first pass, rows beyond the position are known to be new.
		first, ahead := marks == nil, from == position
		_, positions, err := j.importFrom(ctx, from, first && j.Refill || !first && ahead)
		if back { // from its end, so that however long it takes, a pass ahead comes next
			lastBack = time.Now()
		}
		if errors.Is(err, ErrEvicted) {
			if first {
				j.Manager.Logger().Warn("kfka: the import goes on without some rows", "reason", err)
			}
			err = nil
		}
		lasting := slices.ContainsFunc([]error{kfka.ErrInvalidMessage, kfka.ErrIDConflict, kfka.ErrClosed}, func(e error) bool { return errors.Is(err, e) })
		if err != nil && (first || lasting) {
			return err
		}
		if err != nil { // readers depend on this feed, so it outlasts an outage
			if err := retry.Sleep(ctx, backEvery); err != nil {
				return err
			}
			j.Manager.Logger().Warn("kfka: the import has failed, and keeps trying", "error", err)
			continue
		}
		j.Progress = nil // it is for the first pass
		if first {       // rows that were open during the first pass lie near its end
			marks = []mark{{now, append([]string{""}, positions...)[max(len(positions)-10, 0)]}}
		}
		if len(positions) > 0 && ahead {
			position = positions[len(positions)-1]
		}
		for marks = append(marks, mark{time.Now(), position}); now.Sub(marks[1].at) > backOver; {
			marks = marks[1:]
		}
		if err := retry.Sleep(ctx, aheadEvery); err != nil {
			return err
		}
	}
}

// pass reads the rows after a position, and returns the position after each batch.
func (j JavaImport) pass(ctx context.Context, from string, take taker) (_ Report, _ []string, err error) {
	if j.db == nil {
		if j.db, err = openDatabase(j.DB, false); err != nil {
			return Report{}, nil, fmt.Errorf("transfer: %w", err)
		}
		defer j.db.Close()
	}
	sink := &LogSink{Manager: j.Manager, take: take}
	source := &javaSource{TableSource: &TableSource{DB: j.DB, Table: cmp.Or(j.Table, "kfka"), db: j.db, lent: true}, from: from, sink: sink}
	report, err := Task{Source: source, Sinks: []Sink{sink}, Progress: j.Progress}.Run(ctx)
	return report, source.positions, err
}
