// Command kfka is the operator's tool for a log, and serves it over HTTP.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/transfer"
)

type commands struct {
	Publish    publishCmd    `cmd:"" help:"Publish the arguments, or JSON Lines from standard input."`
	Read       readCmd       `cmd:"" help:"Print history."`
	Tail       tailCmd       `cmd:"" help:"Print new messages as they come."`
	Topics     topicsCmd     `cmd:"" help:"List the topics, with their sizes."`
	Scheduled  scheduledCmd  `cmd:"" help:"List or cancel scheduled messages."`
	Rejected   rejectedCmd   `cmd:"" help:"List or discard the messages that could not enter the log."`
	KeyVersion keyVersionCmd `cmd:"" help:"Print a key's version."`
	Stats      statsCmd      `cmd:"" help:"Print the log's figures."`
	Retention  retentionCmd  `cmd:"" help:"Show or set the log's retention policy."`
	Evict      evictCmd      `cmd:"" help:"Delete now what the retention policy does not keep."`
	Erase      eraseCmd      `cmd:"" help:"Remove the messages that match, and every copy of them."`
	Clear      clearCmd      `cmd:"" help:"Delete every message."`
	Consumers  consumersCmd  `cmd:"" help:"List and administer durable consumers."`
	Migrate    migrateCmd    `cmd:"" help:"Create or migrate the tables."`
	Doctor     doctorCmd     `cmd:"" help:"Check the database's settings and the schema."`
	Transfer   transferCmd   `cmd:"" help:"Copy rows between tables, logs, files and HTTP."`
	ImportJava importJavaCmd `cmd:"" name:"import-java" help:"Import the table of the Java library ethlo/kfka."`
	Serve      serveCmd      `cmd:"" help:"Serve the HTTP API and the console."`
	Token      tokenCmd      `cmd:"" help:"Print a token for kfka serve."`
}

// defaultDB is a variable so that the Dockerfile can have the linker empty it.
var defaultDB = "kfka.db"

// app is what every command gets.
type app struct {
	DB   string `env:"KFKA_DB" default:"${db}" placeholder:"URL" help:"The database: ${forms}. Default: '${db}'."`
	Log  string `env:"KFKA_LOG" placeholder:"NAME" help:"A named log in that database."`
	JSON bool   `help:"Print JSON Lines."`

	ctx       context.Context
	in        io.Reader
	out, info io.Writer
}

const description = "An event log in a SQL database.\n\n" +
	"Exit codes: 0 done, 1 failed, 2 bad arguments or input, 3 the position, message, consumer or log is not there, " +
	"4 the database is away, 5 an ID or version conflict, 6 a publish may have happened, 7 a transfer has rejected rows, " +
	"130 interrupted."

// The exit codes of a command that has not succeeded, as the description lists them.
const (
	exitFailed         = 1
	exitUsage          = 2
	exitNotFound       = 3
	exitUnavailable    = 4
	exitConflict       = 5
	exitOutcomeUnknown = 6
	exitRejectedRows   = 7
	exitInterrupted    = 130
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, in io.Reader, out, info io.Writer) int {
	var cli struct {
		App      app              `embed:""`
		Commands commands         `embed:""`
		Version  kong.VersionFlag `help:"Print the version."`
	}
	cli.App = app{ctx: ctx, in: in, out: out, info: info}
	exited := false
	variables := kong.Vars{"db": defaultDB, "forms": dburl.Forms, "version": version()}
	parser := kong.Must(&cli, kong.Name("kfka"), kong.Description(description), variables, exactStrings,
		kong.Writers(out, info), kong.Exit(func(int) { exited = true }), kong.ConfigureHelp(kong.HelpOptions{Compact: true}))
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if err == nil {
		err = requireText(args, cli.Commands.Publish.Payloads)
	}
	switch {
	case exited:
		return 0
	case err != nil:
		err = usage{fmt.Errorf("%w; see kfka --help", err)}
	default:
		err = command.Run(&cli.App)
	}
	if err == nil {
		return 0
	}
	fmt.Fprintln(info, "error:", harmlessLines(strings.ReplaceAll(err.Error(), context.Canceled.Error(), "interrupted")))
	return exitCode(ctx, err)
}

func version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		return "kfka " + build.Main.Version + " " + build.GoVersion
	}
	return "kfka (unknown)"
}

// usage marks a mistake in the arguments or the input.
type usage struct{ error }

func (u usage) Unwrap() error { return u.error }

func exitCode(ctx context.Context, err error) int {
	is := func(targets ...error) (found bool) {
		for _, target := range targets {
			found = found || errors.Is(err, target)
		}
		return found
	}
	_, mistake := errors.AsType[usage](err)
	switch {
	case is(kfka.ErrOutcomeUnknown):
		return exitOutcomeUnknown
	case is(transfer.ErrRejected):
		return exitRejectedRows
	case ctx.Err() != nil:
		return exitInterrupted
	case mistake, is(kfka.ErrInvalidMessage, predicate.ErrInvalid, kfka.ErrRetentionDiffers, consumer.ErrDefinitionChanged):
		return exitUsage
	case is(kfka.ErrHistoryLost, kfka.ErrUnknownID, kfka.ErrBeyondHead, migrations.ErrSchemaMissing, errNotScheduled),
		is(consumer.ErrNotFound, consumer.ErrNoSuchMessage):
		return exitNotFound
	case is(kfka.ErrUnavailable):
		return exitUnavailable
	case is(kfka.ErrIDConflict, kfka.ErrVersionConflict):
		return exitConflict
	}
	return exitFailed
}
