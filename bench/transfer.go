package main

import (
	"context"
	"database/sql"
	"errors"
	"net"
	"os"
	"os/exec"

	"github.com/go-sql-driver/mysql"

	"github.com/kfka-go/eventlog/transfer"
)

// copied times a copy of a million rows into copy_NAME, and counts them there.
func copied(ctx context.Context, to database, copyInto func(pool *sql.DB, table string) error) (value float64, err error) {
	name := newName()
	pool, err := to.pool(name)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, pool.Close(), to.drop(name)) }()
	value, err = rate(million, func() (int64, error) { return million, copyInto(pool, "copy_"+name) })
	got, countErr := number(ctx, pool, "SELECT COUNT(*) FROM copy_"+name)
	return value, errors.Join(err, countErr, arrived(got, million))
}

// dumpAndLoad needs MySQL's own mysqldump and mysql on the PATH.
func dumpAndLoad(ctx context.Context, dsn, from, to string) error {
	cfg, err := mysql.ParseDSN(dsn)
	if err != nil {
		return err
	}
	host, port, err := net.SplitHostPort(cfg.Addr)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "bash", "-o", "pipefail", "-c",
		`mysqldump --no-defaults -h"$1" -P"$2" -u"$3" --ssl-mode=DISABLED --single-transaction "$4" "$5" | sed "s/^\([^(]*\)\x60$5\x60/\1\x60$6\x60/" | mysql --no-defaults -h"$1" -P"$2" -u"$3" --ssl-mode=DISABLED "$4"`,
		"bash", host, port, cfg.User, cfg.DBName, from, to)
	cmd.Env, cmd.Stderr = append(os.Environ(), "MYSQL_PWD="+cfg.Passwd, "LC_ALL=C"), os.Stderr
	return cmd.Run()
}

// insertLoop reads 1,000 rows and inserts them in one statement, again and again.
func insertLoop(ctx context.Context, from *plainLog, to *sql.DB, table string) error {
	_, err := to.ExecContext(ctx, "CREATE TABLE "+table+" (message_id bytea PRIMARY KEY, timestamp bigint, topic varchar(255), type varchar(255), user_id varchar(255), payload bytea)")
	inserts := statements{pool: to, head: "INSERT INTO " + table, row: "(?,?,?,?,?,?)"}
	var id, payload []byte
	var millis int64
	var topic, kind, user string
	var args []any
	scanErr := scanRows(ctx, from.pool, "SELECT * FROM "+from.table, nil, []any{&id, &millis, &topic, &kind, &user, &payload}, func() {
		if args = append(args, id, millis, topic, kind, user, payload); len(args) == 6000 && err == nil {
			err, args = inserts.exec(ctx, 1000, args), args[:0]
		}
	})
	return errors.Join(err, scanErr)
}

// discarding is a sink that notes the most heap that it has seen.
type discarding struct {
	batches int
	heap    float64
}

func (*discarding) String() string                                              { return "nothing" }
func (*discarding) Open(context.Context, transfer.Schema, transfer.Start) error { return nil }
func (*discarding) Close() error                                                { return nil }

func (d *discarding) Write(context.Context, []transfer.Row) error {
	if d.batches++; d.batches%50 == 0 {
		d.heap = max(d.heap, heapAndStacks())
	}
	return nil
}

func transferWorkloads(e *env, db database) []workload {
	const publishAll, dump, loop = "PublishAll", "mysqldump into mysql", "a loop of INSERTs"
	table := filled(e, db, "plain", small, million, openPlain)
	into := func(ctx context.Context, address, from string, readers int, sink transfer.Sink) error {
		_, err := transfer.Task{Source: &transfer.TableSource{DB: address, Table: from, Readers: readers}, Sinks: []transfer.Sink{sink}}.Run(ctx)
		return err
	}
	toTable := func(to database) contender {
		return on(ours, table, func(ctx context.Context, from *plainLog) (float64, error) {
			return copied(ctx, to, func(_ *sql.DB, table string) error {
				return into(ctx, from.address, from.table, 1, &transfer.TableSink{DB: to.Address, Table: table, Create: true})
			})
		})
	}
	heap := func(name string, n int64) contender {
		log := e.indexed(db, n)
		return contender{name, lazy(func(ctx context.Context) (float64, error) {
			k, err := log(ctx)
			if err != nil {
				return 0, err
			}
			sink, before := &discarding{}, heapAndStacks()
			err = into(ctx, k.address, k.table, 4, sink)
			return (sink.heap - before) / (1 << 20), err
		})}
	}
	all := []workload{
		{name: "transfer/table-to-log", unit: "rows/s", targets: []target{{0.8, publishAll}}, contenders: []contender{
			on(ours, table, func(ctx context.Context, from *plainLog) (float64, error) {
				return onKfka(ours, db, func(ctx context.Context, _ place, k *kfkaLog) (float64, error) {
					mapping := transfer.Mapping{TopicColumn: "topic", TypeColumn: "type", IDColumn: "message_id", PropertyColumns: []string{"user_id"}, PayloadColumn: "payload"}
					value, err := rate(million, func() (int64, error) {
						return million, into(ctx, from.address, from.table, 1, &transfer.LogSink{Manager: k.Manager, Mapping: mapping})
					})
					return value, errors.Join(err, holds(ctx, k, million))
				}).run(ctx)
			}),
			filling(publishAll, db, volume{small, million}),
		}},
	}
	if db.Kind != "mysql" {
		return all
	}
	all = append(all, []workload{
		{name: "transfer/to-mysql", unit: "rows/s", targets: []target{{1, dump}}, contenders: []contender{
			toTable(db),
			on(dump, table, func(ctx context.Context, from *plainLog) (float64, error) {
				return copied(ctx, db, func(_ *sql.DB, table string) error { return dumpAndLoad(ctx, db.Address, from.table, table) })
			}),
		}},
		{name: "transfer/heap-10M", unit: "MiB", targets: []target{{128, ""}}, contenders: []contender{heap(ours, 10*million), heap("for 1M", million)}},
	}...)
	if postgres := (database{Kind: "postgres", Address: e.Postgres}); e.Postgres != "" {
		all = append(all, workload{name: "transfer/to-postgres", unit: "rows/s", targets: []target{{2, loop}}, contenders: []contender{
			toTable(postgres),
			on(loop, table, func(ctx context.Context, from *plainLog) (float64, error) {
				return copied(ctx, postgres, func(pool *sql.DB, table string) error { return insertLoop(ctx, from, pool, table) })
			}),
		}})
	}
	return all
}
