package transfer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/transfer/internal/dialect"
)

// Java writers commit out of key order, so following looks back as well as ahead.
const (
	aheadEvery = 200 * time.Millisecond
	backEvery  = 2 * time.Second
	backOver   = time.Minute
	allEvery   = 10 * time.Minute
	// firstBackBatches is how far the first look back goes. Rows that were open during the first pass lie near its end.
	firstBackBatches = 10
)

// Follow imports every row, and then new rows until ctx ends. A row that commits
// behind others is found within 2 seconds, or 10 minutes if it is over a minute behind.
func (j JavaImport) Follow(ctx context.Context) error {
	return j.withDB(func(db *dialect.DB) error {
		f := follower{JavaImport: j, db: db, recorded: map[digest]bool{}}
		if err := f.first(ctx); err != nil {
			return err
		}
		for pause := aheadEvery; ; {
			if err := retry.Sleep(ctx, pause); err != nil {
				return err
			}
			err := f.next(ctx)
			pause = aheadEvery
			if isLasting(err) {
				return err
			}
			if err != nil && ctx.Err() == nil { // readers depend on this feed, so it outlasts an outage
				j.Manager.Logger().Warn("kfka: the import has failed, and keeps trying", "error", err)
				pause = backEvery
			}
		}
	})
}

func isLasting(err error) bool {
	return errors.Is(err, kfka.ErrInvalidMessage) || errors.Is(err, kfka.ErrIDConflict) || errors.Is(err, kfka.ErrClosed)
}

type follower struct {
	JavaImport
	db       *dialect.DB
	recorded map[digest]bool
	position string // after the last row that has been read
	// marks are earlier positions. The first is at least backOver old, or is the earliest of all.
	marks             []mark
	lastBack, lastAll time.Time
}

type mark struct {
	at       time.Time
	position string
}

// pass returns the position after each batch. Rows that are left out on purpose are no error, and are logged once.
func (f *follower) pass(ctx context.Context, from string, areWanted bool) ([]string, error) {
	p := f.newPass(f.db, from)
	rejectedBefore := len(f.recorded)
	p.task.recorded = f.recorded
	_, err := p.run(ctx, areWanted)
	if err == nil || errors.Is(err, ErrRejected) || errors.Is(err, ErrEvicted) {
		isFirstPass := f.marks == nil
		if isFirstPass && err != nil || len(f.recorded) > rejectedBefore {
			f.Manager.Logger().Warn("kfka: the import goes on without some rows", "reason", err)
		}
		err = nil
	}
	return p.source.positions, err
}

func (f *follower) first(ctx context.Context) error {
	f.lastAll = time.Now()
	positions, err := f.pass(ctx, "", f.Refill)
	positions = slices.Insert(positions, 0, "")
	f.position = positions[len(positions)-1]
	f.marks = []mark{{f.lastAll, positions[max(len(positions)-1-firstBackBatches, 0)]}}
	f.Progress = nil // it is for the first pass
	return err
}

func (f *follower) next(ctx context.Context) error {
	switch {
	case time.Since(f.lastAll) > allEvery:
		f.lastAll = time.Now()
		_, err := f.pass(ctx, "", false)
		return err
	case time.Since(f.lastBack) > backEvery:
		_, err := f.pass(ctx, f.marks[0].position, false)
		f.lastBack = time.Now() // from its end, so that however long it takes, a pass ahead comes next
		return err
	}
	positions, err := f.pass(ctx, f.position, true) // rows beyond the position are known to be new
	if err != nil {
		return err
	}
	if len(positions) > 0 {
		f.position = positions[len(positions)-1]
	}
	f.marks = append(f.marks, mark{time.Now(), f.position})
	for time.Since(f.marks[1].at) > backOver {
		f.marks = f.marks[1:]
	}
	return nil
}
