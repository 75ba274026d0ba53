package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"time"
)

// slowCommitDelay makes a commit take about 3 ms, as on a cloud's disk.
const slowCommitDelay = 2500 * time.Microsecond

// withCommitDelay runs use while every commit waits for delay before it is flushed.
// It fails unless the server's commits are durable.
func (db database) withCommitDelay(ctx context.Context, delay time.Duration, use func(database) error) error {
	if db.Kind == "mysql" {
		return db.withMySQLDelay(ctx, delay, use)
	}
	return db.withPostgresDelay(ctx, delay, use)
}

// withMySQLDelay changes the whole server, because MySQL has no such setting for a session.
func (db database) withMySQLDelay(ctx context.Context, delay time.Duration, use func(database) error) (err error) {
	err = db.require(ctx,
		"@@innodb_flush_log_at_trx_commit = 1",
		"@@log_bin = 1",
		"@@sync_binlog = 1",
		"@@binlog_group_commit_sync_delay = 0", // notices a delay that a killed run has left behind
	)
	if err != nil {
		return err
	}
	if delay == 0 {
		return use(db)
	}
	pool, err := db.pool("")
	if err != nil {
		return err
	}
	defer pool.Close()
	set := func(d time.Duration) error {
		// An interrupt must not keep the setting from being put back.
		_, err := pool.ExecContext(context.WithoutCancel(ctx), fmt.Sprint("SET GLOBAL binlog_group_commit_sync_delay = ", d.Microseconds()))
		return err
	}
	if err := set(delay); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, set(0)) }()
	return use(db)
}

// withPostgresDelay gives the settings to each connection as it opens, so the settings end with the connection.
func (db database) withPostgresDelay(ctx context.Context, delay time.Duration, use func(database) error) error {
	micros := strconv.FormatInt(delay.Microseconds(), 10)
	if delay > 0 {
		address, err := url.Parse(db.Address)
		if err != nil {
			return errors.New("--postgres is not a URL") // The parser's error would show the password.
		}
		settings := address.Query()
		settings.Set("commit_delay", micros)
		settings.Set("commit_siblings", "0")
		address.RawQuery = settings.Encode()
		db.Address = address.String()
	}
	err := db.require(ctx,
		"current_setting('fsync') = 'on'",
		"current_setting('synchronous_commit') <> 'off'",
		"current_setting('commit_delay') = '"+micros+"'",
	)
	if err != nil {
		return err
	}
	return use(db)
}

// require fails unless each of the SQL conditions is true.
func (db database) require(ctx context.Context, conditions ...string) error {
	pool, err := db.pool("")
	if err != nil {
		return err
	}
	defer pool.Close()
	for _, condition := range conditions {
		var met bool
		if err := pool.QueryRowContext(ctx, "SELECT "+condition).Scan(&met); err != nil {
			return err
		}
		if !met {
			return fmt.Errorf("this workload needs a server with %s", condition)
		}
	}
	return nil
}
