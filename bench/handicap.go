package main

import (
	"context"
	"os"
	"time"
)

// busyRole spins until it is killed, or its parent has gone.
var busyRole = newRole("busy", func(ctx context.Context, parent int, _ func()) (bool, error) {
	for ctx.Err() == nil && os.Getppid() == parent {
		for start := time.Now(); time.Since(start) < 100*time.Millisecond; { //nolint:revive // spinning is its work
		}
	}
	return true, nil
})

// handicapped calls run on a machine that is as busy, and whose commits are as slow, as the flags say.
func (f flags) handicapped(ctx context.Context, run func(flags) error) error {
	if f.Busy {
		spinning, stop := context.WithCancel(ctx)
		defer stop()
		spinner, err := startChild(spinning, busyRole.name)
		if err != nil {
			return err
		}
		if err := spinner.in.Encode(os.Getpid()); err != nil {
			return err
		}
	}
	if !f.Slow {
		return run(f)
	}
	slowed := func(kind string, address *string, then func() error) error {
		if *address == "" {
			return then()
		}
		return database{Kind: kind, Address: *address}.withCommitDelay(ctx, slowCommitDelay, func(db database) error {
			*address = db.Address
			return then()
		})
	}
	return slowed("mysql", &f.MySQL, func() error {
		return slowed("postgres", &f.Postgres, func() error { return run(f) })
	})
}
