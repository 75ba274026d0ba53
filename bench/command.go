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

	"github.com/kfka-go/eventlog/internal/app/wire"
)

const (
	million     = 1_000_000
	commandLine = "the command"
)

// lineCount is a Writer that only counts.
type lineCount struct{ n int64 }

func (c *lineCount) Write(p []byte) (int, error) {
	c.n += int64(bytes.Count(p, []byte("\n")))
	return len(p), nil
}

func buildCommand(ctx context.Context, dir string) (string, error) {
	path := filepath.Join(dir, "kfka")
	if out, err := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", path, "./cmd/kfka").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the command, from the bench folder: %w: %s", err, out)
	}
	return path, nil
}

// timeCommand returns the rate of one whole process, which must print the given number of lines.
func (e *env) timeCommand(ctx context.Context, k *kfkaLog, messages, lines int64, in io.Reader, args ...string) (float64, error) {
	path, err := e.command(ctx)
	if err != nil {
		return 0, err
	}
	var printed lineCount
	cmd := exec.CommandContext(ctx, path, append(args, "--json", "--db", k.address, "--log", k.name)...)
	cmd.Stdin = in
	cmd.Stdout = &printed
	cmd.Stderr = os.Stderr
	value, err := rate(messages, func() (int64, error) { return messages, cmd.Run() })
	return value, errors.Join(err, arrived(printed.n, lines))
}

// volume is a number of messages of one size.
type volume struct {
	size size
	n    int64
}

func (v volume) String() string { return figure(float64(v.n)) + "x" + v.size.Name }

var tinyVolume, hugeVolume = volume{tiny, 200_000}, volume{huge, 100}

// shareOfGo is the target for reading through another interface.
func (v volume) shareOfGo() float64 {
	if v.n == million {
		return 0.7
	}
	return 0.6
}

func commandWorkloads(e *env, db database) (all []workload) {
	for _, v := range []volume{{small, million}, tinyVolume, hugeVolume} {
		targets, full := []target{{0, goAPI}}, e.kfkaWith(db, v)
		if v.n == million {
			targets, full = []target{{0.7, goAPI}}, e.indexed(db, million)
		}
		all = append(all, workload{name: "command/publish/" + v.String(), unit: "msg/s", targets: targets, contenders: []contender{
			onKfka(ours, db, func(ctx context.Context, _ place, k *kfkaLog) (float64, error) {
				var input []byte
				pool := newEvents(v.size)
				for i := range int(v.n) {
					input = append(wire.Append(input, pool[i%len(pool)]), '\n')
				}
				value, err := e.timeCommand(ctx, k, v.n, 1, bytes.NewReader(input), "publish")
				return value, errors.Join(err, holds(ctx, k, v.n))
			}),
			filling(goAPI, db, v),
		}}, workload{name: "command/read/" + v.String(), unit: "msg/s", targets: []target{{v.shareOfGo(), goAPI}}, contenders: []contender{
			on(ours, full, func(ctx context.Context, k *kfkaLog) (float64, error) {
				return e.timeCommand(ctx, k, v.n, v.n, nil, "read")
			}),
			replaying(goAPI, full, v.n),
		}})
	}
	return all
}

func filling(name string, db database, v volume) contender {
	return onKfka(name, db, func(ctx context.Context, _ place, k *kfkaLog) (float64, error) {
		pool := newEvents(v.size)
		value, err := rate(v.n, func() (int64, error) { return v.n, pool.fill(ctx, k, v.n) })
		return value, errors.Join(err, holds(ctx, k, v.n))
	})
}

func replaying(name string, log kfkaFixture, n int64) contender {
	return on(name, log, func(ctx context.Context, k *kfkaLog) (float64, error) {
		return rate(n, func() (got int64, err error) {
			err = k.replay(ctx, n, func(string, []byte) { got++ })
			return got, err
		})
	})
}
