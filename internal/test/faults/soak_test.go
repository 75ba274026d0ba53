//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testserver"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

func TestSoak(t *testing.T) {
	if *soakFor == 0 {
		t.Skip("runs on demand: pass -soak")
	}
	s := testserver.Start(t, testserver.MySQL)
	l, retention := s.Log("soak"), kfka.WithRetention(evict.Policy{MaxAge: *soakFor / 20})
	writer, reader := l.Manager(t, retention), l.Manager(t, retention)
	db := l.DB(t)
	ctx, stop := context.WithTimeout(t.Context(), *soakFor)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	steadily := func(pause time.Duration, work func() error) {
		wg.Go(func() {
			for retry.Sleep(ctx, pause) == nil {
				if err := work(); err != nil && ctx.Err() == nil {
					t.Error(err)
					stop()
				}
			}
		})
	}
	batch := slices.Repeat([]kfka.Message{{Topic: "t", Payload: make([]byte, 200)}}, 20)
	steadily(20*time.Millisecond, func() error { _, err := writer.PublishAll(ctx, batch); return err })
	steadily(100*time.Millisecond, func() error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		return errors.Join(writer.PublishTx(ctx, tx, batch...), tx.Commit())
	})
	steadily(50*time.Millisecond, func() error { // listeners come and go
		listener, err := reader.AddListener(ctx, predicate.Topic("t").Rewind(50), func(context.Context, kfka.Message) error { return nil })
		if err != nil {
			return err
		}
		defer listener.Close()
		return listener.WaitCaughtUp(ctx)
	})
	c, err := consumer.Open(ctx, reader.Manager, "c", predicate.All())
	Check(t, err)
	steadily(0, func() error {
		return c.Run(ctx, consumer.Each(func(context.Context, kfka.Message) error { return nil }), consumer.Options{})
	})

	gauges := map[string]func() int64{
		"heap in KiB": func() int64 { return Heap() >> 10 },
		"goroutines":  func() int64 { return int64(runtime.NumGoroutine()) },
		"connections": func() int64 { return testdb.Number(t, db, "SELECT COUNT(*) FROM information_schema.processlist") },
		"table in KiB": func() int64 {
			const fileSize = "SELECT file_size DIV 1024 FROM information_schema.innodb_tablespaces WHERE name = 'kfka/%s'"
			return testdb.Number(t, db, fmt.Sprintf(fileSize, l.Table("messages")))
		},
	}
	samples := map[string][]int64{}
	for retry.Sleep(ctx, *soakFor/80) == nil {
		for name, read := range gauges {
			samples[name] = append(samples[name], read())
		}
	}
	for name, all := range samples {
		second, last := slices.Max(all[len(all)/4:len(all)/2]), slices.Max(all[len(all)*3/4:])
		t.Logf("%s: at most %d in the second quarter, and %d in the last", name, second, last)
		if last > second*5/4+5 {
			t.Errorf("%s has not levelled off", name)
		}
	}
	t.Log("messages:", testdb.Number(t, db, "SELECT MAX(seq) FROM "+l.Table("messages")))
}
