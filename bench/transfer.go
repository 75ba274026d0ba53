package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"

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
	const (
		login       = `--no-defaults -h"$1" -P"$2" -u"$3" --ssl-mode=DISABLED`
		dump        = `mysqldump ` + login + ` --single-transaction "$4" "$5"`
		renameTable = `sed "s/^\([^(]*\)\x60$5\x60/\1\x60$6\x60/"`
		restore     = `mysql ` + login + ` "$4"`
		script      = dump + " | " + renameTable + " | " + restore
	)
	cmd := exec.CommandContext(ctx, "bash", "-o", "pipefail", "-c", script, "bash", host, port, cfg.User, cfg.DBName, from, to)
	cmd.Env = append(os.Environ(), "MYSQL_PWD="+cfg.Passwd, "LC_ALL=C")
	cmd.Stderr = os.Stderr
	return cmd.Run()
}

// insertLoop reads 1,000 rows and inserts them in one statement, again and again.
func insertLoop(ctx context.Context, from *shapedTable, to *sql.DB, table string) error {
	width := len(from.shape.columns)
	inserts := statements{pool: to, head: "INSERT INTO " + table, row: "(?" + strings.Repeat(",?", width-1) + ")"}
	values, destinations := make([]string, width), make([]any, width)
	for i := range values {
		destinations[i] = &values[i]
	}
	var args []any
	var err error
	scanErr := scanRows(ctx, from.pool, "SELECT * FROM "+from.table, nil, destinations, func() {
		for _, v := range values {
			args = append(args, v)
		}
		if len(args) == 1000*width && err == nil {
			err = inserts.exec(ctx, 1000, args)
			args = args[:0]
		}
	})
	return errors.Join(err, scanErr)
}

func runTask(ctx context.Context, source transfer.Source, sink transfer.Sink) error {
	_, err := transfer.Task{Source: source, Sinks: []transfer.Sink{sink}}.Run(ctx)
	return err
}

func transferWorkloads(e *env, db database) []workload {
	all := []workload{tableToLog(e, db)}
	if db.Kind == "postgres" {
		return append(all, workload{name: "transfer/heap-10M", unit: "MiB", targets: []target{{128, ""}}, contenders: []contender{
			transferHeap(ours, db, 10*million), transferHeap("for 1M", db, million),
		}})
	}
	if db.Kind != "mysql" {
		return all
	}
	for _, shape := range tableShapes {
		source := shape.filled(e, db)
		all = append(all, toMySQL(db, shape, source))
		if e.Postgres != "" {
			postgres := database{Kind: "postgres", Address: e.Postgres}
			all = append(all, toPostgres(postgres, shape, source), csvToPostgres(postgres, shape, source))
		}
	}
	return all
}

func tableToLog(e *env, db database) workload {
	const publishAll = "PublishAll"
	mapping := transfer.Mapping{
		TopicColumn: "topic", TypeColumn: "type", IDColumn: "message_id", PropertyColumns: []string{"user_id"}, PayloadColumn: "payload",
	}
	return workload{name: "transfer/table-to-log", unit: "rows/s", targets: []target{{0.8, publishAll}}, contenders: []contender{
		on(ours, filled(e, db, "plain", small, million, openPlain), func(ctx context.Context, from *plainLog) (float64, error) {
			return onKfka(ours, db, func(ctx context.Context, _ place, k *kfkaLog) (float64, error) {
				source := &transfer.TableSource{DB: from.address, Table: from.table}
				sink := &transfer.LogSink{Manager: k.Manager, Mapping: mapping}
				value, err := rate(million, func() (int64, error) { return million, runTask(ctx, source, sink) })
				return value, errors.Join(err, holds(ctx, k, million))
			}).run(ctx)
		}),
		filling(publishAll, db, volume{small, million}),
	}}
}

// copyFunc copies the rows of from into a table of the pool's database.
type copyFunc func(ctx context.Context, from *shapedTable, to *sql.DB, table string) error

// copying is a contender that copies a shape's rows into a table. On PostgreSQL it creates the table first.
func copying(name string, source shapedFixture, to database, copyInto copyFunc) contender {
	return contender{name, func(ctx context.Context) (float64, error) {
		from, err := source(ctx)
		if err != nil {
			return 0, err
		}
		return copied(ctx, to, func(pool *sql.DB, table string) error {
			if to.Kind == "postgres" {
				if _, err := pool.ExecContext(ctx, from.shape.creating(table, to)); err != nil {
					return err
				}
			}
			return copyInto(ctx, from, pool, table)
		})
	}}
}

func fromTable(source shapedFixture, to database) contender {
	return copying(ours, source, to, func(ctx context.Context, from *shapedTable, _ *sql.DB, table string) error {
		sink := &transfer.TableSink{DB: to.Address, Table: table, Create: true}
		return runTask(ctx, &transfer.TableSource{DB: from.address, Table: from.table}, sink)
	})
}

func toMySQL(db database, shape tableShape, source shapedFixture) workload {
	const dump = "mysqldump into mysql"
	return workload{name: "transfer/to-mysql/" + shape.name, unit: "rows/s", targets: []target{{1.5, dump}}, contenders: []contender{
		fromTable(source, db),
		copying(dump, source, db, func(ctx context.Context, from *shapedTable, _ *sql.DB, table string) error {
			return dumpAndLoad(ctx, db.Address, from.table, table)
		}),
	}}
}

func toPostgres(db database, shape tableShape, source shapedFixture) workload {
	const loop = "a loop of INSERTs"
	return workload{name: "transfer/to-postgres/" + shape.name, unit: "rows/s", targets: []target{{2, loop}}, contenders: []contender{
		fromTable(source, db), copying(loop, source, db, insertLoop),
	}}
}

// csvToPostgres needs psql on the PATH.
func csvToPostgres(db database, shape tableShape, source shapedFixture) workload {
	const psql = `psql \copy`
	return workload{name: "transfer/csv-to-postgres/" + shape.name, unit: "rows/s", targets: []target{{0.7, psql}}, contenders: []contender{
		copying(ours, source, db, func(ctx context.Context, from *shapedTable, _ *sql.DB, table string) error {
			return runTask(ctx, &transfer.FileSource{Path: from.csv}, &transfer.TableSink{DB: db.Address, Table: table})
		}),
		copying(psql, source, db, func(ctx context.Context, from *shapedTable, _ *sql.DB, table string) error {
			cmd := exec.CommandContext(ctx, "psql", "-Xq", db.Address, "-c", `\copy `+table+" FROM '"+from.csv+"' CSV HEADER")
			cmd.Stderr = os.Stderr
			return cmd.Run()
		}),
	}}
}

// transferHeap is the most memory that a copy from a query into a table has used, at every 25th batch.
func transferHeap(name string, db database, rows int) contender {
	return contender{name, lazy(func(ctx context.Context) (float64, error) {
		table, before := newName(), heapAndStacks()
		most, batches := before, 0
		_, err := transfer.Task{
			Source: &transfer.TableSource{DB: db.Address, Query: fmt.Sprintf("SELECT n, md5(n::text) FROM generate_series(1, %d) n", rows)},
			Sinks:  []transfer.Sink{&transfer.TableSink{DB: db.Address, Table: "copy_" + table, Create: true}},
			Progress: func(transfer.Report) {
				batches++
				if batches%25 == 0 {
					most = max(most, heapAndStacks())
				}
			},
		}.Run(ctx)
		return (most - before) / (1 << 20), errors.Join(err, db.drop(table))
	})}
}
