// Command bench measures kfka beside its peers, interleaved in one run.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"
	"slices"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
)

type flags struct {
	MySQL    string        `name:"mysql" env:"KFKA_TEST_MYSQL" placeholder:"DSN" help:"A MySQL database to fill and empty."`
	Postgres string        `env:"KFKA_TEST_POSTGRES" placeholder:"URL" help:"A PostgreSQL database, with 400 connections."`
	Workload string        `short:"w" default:"." placeholder:"REGEXP" help:"Run only the workloads whose names match."`
	Rounds   int           `default:"5" help:"How often each contender runs."`
	Time     time.Duration `default:"1s" help:"The length of one timed run."`
	Busy     bool          `help:"Keep one core busy in another process."`
	Slow     bool          `help:"Hold each of the servers' commits for 2.5 ms. That leaves JetStream's disk as fast as it is."`
	Keep     bool          `help:"Keep the large logs on the servers, and use them again."`
	List     bool          `help:"Print the workloads' names."`
	Profile  string        `placeholder:"FILE" help:"Write a CPU profile."`
	Only     string        `placeholder:"NAME" help:"Run only this contender, as for a profile."`
	Chart    string        `placeholder:"FILE" help:"Also draw the headline results, as SVG."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	serveChild(ctx)
	var f flags
	cli := kong.Parse(&f, kong.Name("bench"), kong.Description("Measures kfka beside its peers, and prints a Markdown table."))
	err := f.handicapped(ctx, func(f flags) error { return run(ctx, f) })
	stop()
	cli.FatalIfErrorf(err)
}

func run(ctx context.Context, f flags) error {
	pick, err := regexp.Compile(f.Workload)
	if err != nil {
		return err
	}
	if f.Rounds < 1 {
		return fmt.Errorf("--rounds is %d, and must be at least 1", f.Rounds)
	}
	e, err := newEnv(f)
	if err != nil {
		return err
	}
	defer e.close()
	var picked []workload
	for _, db := range e.databases {
		for _, w := range workloads(e, db) {
			if f.Only != "" {
				w.contenders = slices.DeleteFunc(w.contenders, func(c contender) bool { return c.name != f.Only })
				w.targets = nil
			}
			w.name = db.Kind + "/" + w.name
			if pick.MatchString(w.name) && len(w.contenders) > 0 {
				picked = append(picked, w)
			}
		}
	}
	if len(picked) == 0 {
		return fmt.Errorf("no workload matches %q; see --list", f.Workload)
	}
	if f.List {
		for _, w := range picked {
			fmt.Println(w.name)
		}
		return nil
	}
	if f.Profile != "" {
		file, err := os.Create(f.Profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	fmt.Print(tableHeader)
	var results []result
	for _, w := range picked {
		r, err := w.measure(ctx, f.Rounds)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		fmt.Println(r.row())
		results = append(results, r)
	}
	if f.Chart == "" {
		return nil
	}
	return os.WriteFile(f.Chart, chart(results), 0o600)
}

func workloads(e *env, db database) []workload {
	if db.Kind == "memory" {
		return slices.Concat(inProcessWorkloads(), shapeWorkloads(e, db), apiWorkloads(e, db))
	}
	// Those that count idle queries come before any log that lasts, whose Manager polls too.
	return slices.Concat(
		publishWorkloads(e, db), replicaWorkloads(e, db), listenerWorkloads(e, db), sseWorkloads(db),
		readWorkloads(e, db), shapeWorkloads(e, db), keyWorkloads(e, db), scheduleWorkloads(e, db),
		consumerWorkloads(e, db), jobWorkloads(e, db), apiWorkloads(e, db), commandWorkloads(e, db),
		producerWorkloads(db), transferWorkloads(e, db),
	)
}
