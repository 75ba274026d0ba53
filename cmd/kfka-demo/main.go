// Command kfka-demo shows the event log at work, and checks what it shows.
package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/kfka-go/eventlog/internal/app/dburl"
)

// demoLog keeps the demo out of every other log in the database.
const demoLog = "demo"

//nolint:lll // a tag cannot be split
type flags struct {
	DB      string `help:"The database: ${forms}. The demo keeps to the log named ${log}. Default: a temporary SQLite file." placeholder:"URL"`
	Web     bool   `xor:"page" help:"Serve a chat page instead, until interrupted."`
	Console bool   `xor:"page" help:"Serve the console over a small live shop instead, until interrupted."`
	Port    int    `default:"8080" help:"The page's port on 127.0.0.1."`
}

func main() {
	var f flags
	cli := kong.Parse(&f, kong.Name("kfka-demo"), kong.Description("Shows the event log at work, and checks what it shows."),
		kong.Vars{"forms": dburl.Forms, "log": demoLog})
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, f, os.Stdout)
	stop()
	cli.FatalIfErrorf(err)
}

func run(ctx context.Context, f flags, out io.Writer) error {
	if f.DB == "" {
		dir, err := os.MkdirTemp("", "kfka-demo")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		f.DB = filepath.Join(dir, "events.db")
	}
	dialect, err := dburl.Dialect(f.DB)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "kfka on %s, in the table kfka_%s_messages\n", dialect, demoLog)
	switch {
	case f.Web:
		return serveChat(ctx, f, out)
	case f.Console:
		return serveConsole(ctx, f, out)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// A topic of its own keeps this run apart from earlier ones in the same log.
	return (&tour{out: out, address: f.DB, topic: "chat-" + rand.Text()[:4]}).run(ctx)
}
