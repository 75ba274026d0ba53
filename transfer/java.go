package transfer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/retry"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

// Java writers commit out of key order, so following looks back as well as ahead.
const (
	aheadEvery = 200 * time.Millisecond
	backEvery  = 2 * time.Second
	backOver   = time.Minute
	allEvery   = 10 * time.Minute
)

// ErrEvicted means that a row is missing from a log that has evicted messages since it was written.
var ErrEvicted = errors.New("the row may have been imported before, and evicted")

// JavaImport publishes the table of the Java library ethlo/kfka, of any version,
// on a log. It only reads that table. Messages keep their IDs, so it can be run
// again at any time, and adds only what is missing.
type JavaImport struct {
	// DB is the URL of the old database, and Table is "kfka" if empty.
	DB, Table string
	Manager   *kfka.Manager
	// Refill also publishes rows that may have been imported before, and evicted.
	// Without it those are an [ErrEvicted], since readers would get them twice.
	Refill   bool
	Progress func(Report)

	db *database // if it is kept open from one pass to the next
}

// Run imports every row once.
func (j JavaImport) Run(ctx context.Context) (Report, error) {
	report, _, err := j.pass(ctx, "", j.refuseEvicted)
	return report, err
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
		from, now := position, time.Now()
		if now.Sub(lastAll) > allEvery {
			from, lastAll = "", now
		} else if now.Sub(lastBack) > backEvery {
			from, lastBack = marks[0].position, now
		}
		_, positions, err := j.pass(ctx, from, j.refuseEvicted)
		lasting := slices.ContainsFunc([]error{kfka.ErrInvalidMessage, kfka.ErrIDConflict, kfka.ErrClosed, ErrEvicted}, func(e error) bool { return errors.Is(err, e) })
		if err != nil && (marks == nil || lasting) {
			return err
		}
		if err != nil { // readers depend on this feed, so it outlasts an outage
			if err := retry.Sleep(ctx, backEvery); err != nil {
				return err
			}
			j.Manager.Logger().Warn("kfka: the import has failed, and keeps trying", "error", err)
			continue
		}
		j.Progress = nil  // it is for the first pass
		if marks == nil { // rows that were open during the first pass lie near its end
			marks = []mark{{now, append([]string{""}, positions...)[max(len(positions)-10, 0)]}}
		}
		if len(positions) > 0 {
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

// Difference is what [JavaImport.Verify] has found.
type Difference struct {
	Rows      int64 `json:"rows"`
	Missing   int64 `json:"missing"`
	Different int64 `json:"different"`
	// OnlyInLog have been published there, or evicted from the old table.
	OnlyInLog int64    `json:"only_in_log"`
	Examples  []string `json:"examples"` // IDs of the first few that are missing or different
}

// Verify compares every row with its message, and writes nothing.
func (j JavaImport) Verify(ctx context.Context) (d Difference, err error) {
	_, _, err = j.pass(ctx, "", func(ctx context.Context, want []kfka.Message) (bool, error) {
		stored, err := j.stored(ctx, want)
		for _, w := range want {
			got, found := stored[w.ID]
			d.Rows++
			switch {
			case !found:
				d.Missing++
			case got.Topic != w.Topic || got.Type != w.Type || !got.Time.Equal(w.Time) || !maps.Equal(got.Properties, w.Properties) || !bytes.Equal(got.Payload, w.Payload):
				d.Different++
			default:
				continue
			}
			if len(d.Examples) < 10 {
				d.Examples = append(d.Examples, w.ID)
			}
		}
		return false, err
	})
	stats, statsErr := j.Manager.Stats(ctx)
	d.OnlyInLog = stats.Count - d.Rows + d.Missing
	return d, errors.Join(err, statsErr)
}

func (j JavaImport) stored(ctx context.Context, msgs []kfka.Message) (map[string]kfka.Message, error) {
	ids := make([]string, len(msgs))
	for i := range msgs {
		ids[i] = msgs[i].ID
	}
	return j.Manager.GetAll(ctx, ids)
}

// clockSlack allows for the clock of a Java writer that is ahead of the database's.
const clockSlack = time.Second

// refuseEvicted lets a missing row pass only if it is newer than all that the log has evicted.
func (j JavaImport) refuseEvicted(ctx context.Context, msgs []kfka.Message) (bool, error) {
	store := j.Manager.Store()
	st, err := store.State(ctx)
	if err != nil || j.Refill || st.Horizon.Count == 0 {
		return true, err
	}
	stored, err := j.stored(ctx, msgs)
	if err == nil {
		st, err = store.State(ctx) // it must cover all that the look-up has missed
	}
	if err != nil {
		return false, err
	}
	_, floor := st.Horizon.Bounds(predicate.All())
	next, err := store.Entries(ctx, "", floor, st.Head, 1)
	evictedBy := append(next, evict.Entry{Appended: st.Appended})[0].Appended
	for _, msg := range msgs {
		if _, held := stored[msg.ID]; !held && err == nil && msg.Time.Before(evictedBy.Add(clockSlack)) {
			err = fmt.Errorf("ID %q: %w; if it was not, or readers may get it twice, set Refill, or pass --refill", msg.ID, ErrEvicted)
		}
	}
	return true, err
}

// pass reads the rows after a position, and returns the position after each batch.
func (j JavaImport) pass(ctx context.Context, from string, inspect inspector) (_ Report, _ []string, err error) {
	if j.db == nil {
		if j.db, err = openDatabase(j.DB, false); err != nil {
			return Report{}, nil, fmt.Errorf("transfer: %w", err)
		}
		defer j.db.Close()
	}
	sink := &LogSink{Manager: j.Manager, inspect: inspect}
	source := &javaSource{TableSource: &TableSource{DB: j.DB, Table: cmp.Or(j.Table, "kfka"), db: j.db, lent: true}, from: from, sink: sink}
	report, err := Task{Source: source, Sinks: []Sink{sink}, Progress: j.Progress}.Run(ctx)
	return report, source.positions, err
}
