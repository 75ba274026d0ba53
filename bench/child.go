package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
)

const childVariable = "KFKA_BENCH_CHILD"

var roles = map[string]func(context.Context, *json.Decoder) error{}

// role is work for another process. It calls ready when it has set up; that
// returns when the parent says go.
type role[A, R any] struct{ name string }

func newRole[A, R any](name string, run func(ctx context.Context, args A, ready func()) (R, error)) role[A, R] {
	roles[name] = func(ctx context.Context, in *json.Decoder) error {
		var args A
		if err := in.Decode(&args); err != nil {
			return err
		}
		result, err := run(ctx, args, func() {
			fmt.Println("ready")
			_, _ = in.Token() // the end of input
		})
		return errors.Join(err, json.NewEncoder(os.Stdout).Encode(result))
	}
	return role[A, R]{name}
}

// serveChild plays this process's role and exits, if it has one.
func serveChild(ctx context.Context) {
	if name := os.Getenv(childVariable); name != "" {
		if err := roles[name](ctx, json.NewDecoder(os.Stdin)); err != nil {
			fmt.Fprintln(os.Stderr, name+":", err)
			os.Exit(1)
		}
		os.Exit(0)
	}
}

// run starts n processes, lets them go together, calls meanwhile, and returns their results.
func (r role[A, R]) run(ctx context.Context, n int, args A, meanwhile func() error) ([]R, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	cmds, ins, outs := make([]*exec.Cmd, n), make([]io.WriteCloser, n), make([]*bufio.Reader, n)
	for i := range n {
		cmd := exec.CommandContext(ctx, self)
		cmd.Env, cmd.Stderr = append(os.Environ(), childVariable+"="+r.name), os.Stderr
		in, inErr := cmd.StdinPipe()
		out, outErr := cmd.StdoutPipe()
		if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
			return nil, err
		}
		cmds[i], ins[i], outs[i] = cmd, in, bufio.NewReader(out)
		if err := json.NewEncoder(in).Encode(args); err != nil {
			return nil, err
		}
		if _, err := outs[i].ReadString('\n'); err != nil {
			return nil, fmt.Errorf("a child process did not get ready: %w", err)
		}
	}
	for _, in := range ins {
		err = errors.Join(err, in.Close())
	}
	if err := errors.Join(err, meanwhile()); err != nil {
		return nil, err
	}
	results := make([]R, n)
	for i := range n {
		err = errors.Join(err, json.NewDecoder(outs[i]).Decode(&results[i]), cmds[i].Wait())
	}
	return results, err
}

func nothing() error { return nil }
