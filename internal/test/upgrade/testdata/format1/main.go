// Command format1 is built inside the last commit of format 1. It opens the log that its
// arguments name, and answers that and each line of its input with a line of JSON.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"

	"github.com/kfka-go/eventlog/internal/dburl"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
)

type answer struct {
	Value  any
	Error  string
	TooNew bool
}

type program struct {
	address, log string
	store        dburl.Store
	m            *kfka.Manager // sequences nothing, so that staged rows stay
	workload     *workload
	reading      func() (kfka.Message, error, bool)
}

var (
	ctx   = context.Background()
	quiet = kfka.WithLogger(slog.New(slog.DiscardHandler))
)

func main() {
	p := &program{address: os.Args[1], log: os.Args[2]}
	reply(nil, p.open(os.Args[3:]))
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := strings.Fields(lines.Text())
		reply(p.do(words[0], words[1:]))
	}
}

func reply(value any, err error) {
	a := answer{Value: value, TooNew: errors.Is(err, migrations.ErrSchemaTooNew)}
	if err != nil {
		a.Error = err.Error()
	}
	if err := json.NewEncoder(os.Stdout).Encode(a); err != nil {
		panic(err)
	}
}

func (p *program) open(indexed []string) (err error) {
	p.store, err = dburl.Open(ctx, p.address, dburl.WithLog(p.log), dburl.WithIndexedProperties(indexed...))
	if err != nil {
		return err
	}
	p.m, err = kfka.New(ctx, p.store, quiet, kfka.WithoutSequencing())
	return err
}

func (p *program) do(verb string, args []string) (any, error) {
	switch verb {
	case "fill":
		return nil, p.fill(number(args[0]), args[1])
	case "put":
		return p.m.Publish(ctx, message(args[0], args[1]))
	case "compress":
		return nil, p.compress()
	case "stage":
		return nil, p.stage(message(args[0], args[1]))
	case "stage-without-id":
		return nil, p.stage(message("", args[0]))
	case "begin-read":
		return nil, p.beginRead()
	case "end-read":
		return p.endRead()
	case "sequence":
		return nil, p.sequence()
	case "keep":
		return p.keep(number(args[0]))
	case "expire":
		return p.expire(args[0])
	case "clear":
		return nil, p.m.Clear(ctx)
	case "stats":
		return p.m.Stats(ctx)
	case "snapshot":
		return p.snapshot()
	case "consume":
		return p.consume()
	case "serve":
		return p.serve()
	case "spill":
		return nil, spill(args[0], args[1:])
	case "transfer":
		return p.transfer(args[0], args[1])
	case "work":
		return nil, p.work(args)
	case "report":
		return p.workload.report(), nil
	default:
		return nil, fmt.Errorf("unknown command %q", verb)
	}
}

func number(word string) int {
	n, err := strconv.Atoi(word)
	if err != nil {
		panic(err)
	}
	return n
}
