package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"
)

const childVariable = "KFKA_BENCH_CHILD"

var roles = map[string]func(context.Context, *json.Decoder) error{}

// role is work for another process. It calls ready when it has set up; ready
// returns at the time that the parent gives to all of its children.
type role[A, R any] struct{ name string }

func newRole[A, R any](name string, run func(ctx context.Context, args A, ready func()) (R, error)) role[A, R] {
	roles[name] = func(ctx context.Context, in *json.Decoder) error {
		var args A
		if err := in.Decode(&args); err != nil {
			return err
		}
		result, err := run(ctx, args, func() {
			fmt.Println("ready")
			var start time.Time
			if err := in.Decode(&start); err != nil {
				os.Exit(1) // The parent has gone.
			}
			time.Sleep(time.Until(start))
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

// child is a running process that plays a role.
type child struct {
	cmd *exec.Cmd
	in  *json.Encoder
	out *bufio.Reader
}

func startChild(ctx context.Context, role string) (child, error) {
	self, err := os.Executable()
	if err != nil {
		return child{}, err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(), childVariable+"="+role)
	cmd.Stderr = os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return child{}, err
	}
	return child{cmd: cmd, in: json.NewEncoder(in), out: bufio.NewReader(out)}, cmd.Start()
}

// run starts n processes, lets them go together, calls meanwhile, and returns their results.
func (r role[A, R]) run(ctx context.Context, n int, args A, meanwhile func() error) ([]R, error) {
	ctx, kill := context.WithCancel(ctx)
	var children []child
	defer func() {
		kill()
		for _, c := range children {
			_ = c.cmd.Wait() // Only an earlier failure leaves a child to wait for.
		}
	}()
	for range n {
		c, err := startChild(ctx, r.name)
		if err != nil {
			return nil, err
		}
		children = append(children, c)
		if err := c.in.Encode(args); err != nil {
			return nil, err
		}
	}
	if err := release(children); err != nil {
		return nil, errors.Join(ctx.Err(), err)
	}
	if err := meanwhile(); err != nil {
		return nil, err
	}
	results := make([]R, n)
	for i, c := range children {
		if err := json.NewDecoder(c.out).Decode(&results[i]); err != nil {
			return nil, errors.Join(ctx.Err(), err)
		}
		if err := c.cmd.Wait(); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// release waits until all children are ready, and returns as they start. The start
// lies a little ahead, so that the first cannot keep the processor from the last.
func release(children []child) error {
	for _, c := range children {
		line, err := c.out.ReadString('\n')
		if err != nil || line != "ready\n" {
			return errors.Join(errors.New("a child process did not get ready"), err)
		}
	}
	const noticePerSibling = 3 * time.Millisecond
	start := time.Now().Add(time.Duration(len(children)-1) * noticePerSibling)
	for _, c := range children {
		if err := c.in.Encode(start); err != nil {
			return err
		}
	}
	time.Sleep(time.Until(start))
	return nil
}

func nothing() error { return nil }
