package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/kfka-go/eventlog/internal/wire"
)

const million = 1_000_000

// lineCount is a Writer that only counts.
type lineCount struct{ n int64 }

func (c *lineCount) Write(p []byte) (int, error) {
	c.n += int64(bytes.Count(p, []byte("\n")))
	return len(p), nil
}

func commandWorkloads(e *env, db database) []workload {
	if db.Kind != "mysql" {
		return nil
	}
	program := lazy(func(ctx context.Context) (string, error) {
		path := filepath.Join(e.dir, "kfka")
		if out, err := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", path, "./cmd/kfka").CombinedOutput(); err != nil {
			return "", fmt.Errorf("build the command, from the bench folder: %w: %s", err, out)
		}
		return path, nil
	})
	timed := func(ctx context.Context, log string, in io.Reader, out io.Writer, args ...string) (float64, error) {
		path, err := program(ctx)
		if err != nil {
			return 0, err
		}
		cmd := exec.CommandContext(ctx, path, append(args, "--db", db.Address, "--log", log)...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = in, out, os.Stderr
		return rate(million, func() (int64, error) { return million, cmd.Run() })
	}
	full := e.indexed(db, million)
	return []workload{
		{name: "command/publish-1M", unit: "msg/s", targets: []target{{0.7, goAPI}}, contenders: []contender{
			onKfka(ours, db, func(ctx context.Context, p place, k *kfkaLog) (float64, error) {
				var input []byte
				for i, pool := 0, newEvents(small); i < million; i++ {
					input = append(wire.Append(input, pool[i%len(pool)]), '\n')
				}
				value, err := timed(ctx, p.Name, bytes.NewReader(input), io.Discard, "publish")
				return value, errors.Join(err, holds(ctx, k, million))
			}),
			fillingAMillion(goAPI, db),
		}},
		{name: "command/read-1M", unit: "msg/s", targets: []target{{0.7, goAPI}}, contenders: []contender{
			{ours, func(ctx context.Context) (float64, error) {
				k, err := full(ctx)
				if err != nil {
					return 0, err
				}
				var lines lineCount
				value, err := timed(ctx, k.name, nil, &lines, "read", "--json")
				return value, errors.Join(err, arrived(lines.n, million))
			}},
			{goAPI, func(ctx context.Context) (float64, error) {
				k, err := full(ctx)
				if err != nil {
					return 0, err
				}
				return rate(million, func() (got int64, err error) {
					err = k.replay(ctx, million, func(string, []byte) { got++ })
					return got, err
				})
			}},
		}},
	}
}

func fillingAMillion(name string, db database) contender {
	return onKfka(name, db, func(ctx context.Context, _ place, k *kfkaLog) (float64, error) {
		value, err := rate(million, func() (int64, error) { return million, fill(ctx, k, small, million) })
		return value, errors.Join(err, holds(ctx, k, million))
	})
}
