package main

import (
	"context"
	"database/sql"
	"encoding/csv"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/transfer"
)

// tableShape is the types of a table's columns, as MySQL has them. The first is its key.
type tableShape struct {
	name    string
	columns []string
}

var (
	ordinaryColumns = []string{"INT", "VARCHAR(40)", "DECIMAL(10,2)", "DATETIME"}
	tableShapes     = []tableShape{
		{"narrow", slices.Concat([]string{"BIGINT"}, ordinaryColumns[:3])},
		{"wide", slices.Concat([]string{"BIGINT", "TEXT"}, slices.Repeat(ordinaryColumns, 5))},
	}
)

func (s tableShape) names() (names []string) {
	for i := range s.columns {
		names = append(names, fmt.Sprint("c", i))
	}
	return names
}

func (s tableShape) creating(table string, db database) string {
	var parts []string
	for i, name := range s.names() {
		parts = append(parts, name+" "+s.columns[i])
	}
	statement := "CREATE TABLE " + table + " (" + strings.Join(parts, ", ") + ", PRIMARY KEY (c0))"
	if db.Kind == "postgres" {
		return strings.ReplaceAll(statement, "DATETIME", "timestamp(0)")
	}
	return statement
}

func (s tableShape) writeCSV(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(1, 2))
	events := newEvents(small)
	w := csv.NewWriter(file)
	values := map[string]func(n int) string{
		"BIGINT":        func(n int) string { return fmt.Sprint(n) },
		"INT":           func(int) string { return fmt.Sprint(random.IntN(2_000_000) - 100_000) },
		"VARCHAR(40)":   func(int) string { return fmt.Sprintf("Zoë %x", random.Uint64()>>random.IntN(48)) },
		"DECIMAL(10,2)": func(int) string { return fmt.Sprintf("%d.%02d", random.IntN(10_000), random.IntN(100)) },
		"DATETIME":      func(int) string { return time.Unix(1e9+random.Int64N(1e9), 0).UTC().Format(time.DateTime) },
		"TEXT":          func(n int) string { return string(events[n%len(events)].Payload) },
	}
	row := s.names()
	for n := 1; n <= million+1 && err == nil; n++ {
		err = w.Write(row)
		for i, declared := range s.columns {
			row[i] = values[declared](n)
		}
	}
	w.Flush()
	return errors.Join(err, w.Error(), file.Close())
}

// shapedTable is a million rows, in MySQL and in a file.
type shapedTable struct {
	shape               tableShape
	pool                *sql.DB
	address, table, csv string
}

type shapedFixture = func(context.Context) (*shapedTable, error)

func (s tableShape) filled(e *env, db database) shapedFixture {
	return lazy(func(ctx context.Context) (*shapedTable, error) {
		name := newName()
		pool, err := db.pool(name)
		if err != nil {
			return nil, err
		}
		e.cleanups = append(e.cleanups, pool.Close, func() error { return db.drop(name) })
		t := &shapedTable{shape: s, pool: pool, address: db.Address, table: "plain_" + name, csv: filepath.Join(e.dir, name+".csv")}
		_, createErr := pool.ExecContext(ctx, s.creating(t.table, db))
		if err := errors.Join(createErr, s.writeCSV(t.csv)); err != nil {
			return nil, err
		}
		return t, runTask(ctx, &transfer.FileSource{Path: t.csv}, &transfer.TableSink{DB: db.Address, Table: t.table})
	})
}
