package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/kfka-go/eventlog/internal/base/connstr"
	"github.com/kfka-go/eventlog/transfer"
)

// redrawInterval is how often the progress bar is drawn at most.
const redrawInterval = 100 * time.Millisecond

//nolint:lll // a tag cannot be split
type transferCmd struct {
	Task       string  `arg:"" optional:"" help:"A JSON or YAML file that describes the task, in place of the flags for the source and the sink."`
	From       from    `embed:"" group:"Source: a table, a query, a file, or else a log"`
	To         to      `embed:"" group:"Sink: a table, a file, an HTTP endpoint, or else a log"`
	Checkpoint string  `placeholder:"FILE" help:"Keep the position here, so that the same command resumes."`
	Rate       float64 `placeholder:"N" help:"At most N rows a second."`
	Rejects    string  `placeholder:"FILE" help:"Add bad rows to this file and go on, instead of stopping at the first."`
	DryRun     bool    `xor:"mode" help:"Read and check everything, and change nothing."`
	Verify     bool    `xor:"mode" help:"Only compare the sink with the source, row by row."`
}

type from struct {
	From       string            `placeholder:"URL" help:"The source's database; --db by default."`
	FromTable  string            `placeholder:"NAME" help:"A table."`
	FromQuery  string            `placeholder:"SQL" help:"A query."`
	FromFile   string            `placeholder:"FILE" help:"A .csv or .jsonl file."`
	Format     string            `placeholder:"NAME" help:"csv or jsonl, for a file whose name does not say."`
	Encoding   string            `placeholder:"NAME" help:"The file's, such as windows-1252; UTF-8 by default."`
	Separator  string            `placeholder:"SIGN" help:"A CSV file's, such as ';' or tab, where several would fit."`
	HeaderLine int               `placeholder:"N" help:"The line of a CSV file's header, where several would fit."`
	Binary     map[string]string `placeholder:"COLUMN=SPELLING" help:"A file's column that holds bytes, in base64, hex or text."`
	FromLog    string            `placeholder:"NAME" help:"A named log."`
	Key        []string          `placeholder:"COLUMN" help:"The columns that tell a table's rows apart; its primary key by default."`
	Split      string            `placeholder:"COLUMN" help:"Order the rows, and share them among the readers, by this column."`
	Readers    int               `placeholder:"N" help:"Read a table on N connections."`
	Filter     keylessFlags      `embed:""`
	MessageKey []string          `sep:"none" placeholder:"KEY" help:"Only a log's messages with this key."`
	Follow     bool              `help:"Go on with a log's new messages."`
	Field      []string          `placeholder:"NAME" help:"Add a column for this field of a log's JSON payloads; COLUMN=NAME renames it."`
	Columns    []string          `placeholder:"COLUMN" help:"Only these of a log's columns."`
}

type to struct {
	To              string   `placeholder:"URL" help:"The sink's database; --db by default."`
	ToTable         string   `placeholder:"NAME" help:"A table."`
	ToFile          string   `placeholder:"FILE" help:"A JSON Lines file."`
	ToHTTP          string   `name:"to-http" placeholder:"URL" help:"An endpoint that takes JSON arrays."`
	ToLog           string   `placeholder:"NAME" help:"A named log."`
	Create          bool     `help:"Create the table if it is missing."`
	Upsert          bool     `help:"Replace rows that have the same key."`
	Mode            string   `placeholder:"MODE" help:"prepared or values; the database's fastest by default."`
	ToTopic         string   `placeholder:"TOPIC" help:"The topic of every message."`
	ToType          string   `placeholder:"TYPE" help:"The type of every message."`
	TopicColumn     string   `placeholder:"COLUMN" help:"The column with the topic."`
	KeyColumn       string   `placeholder:"COLUMN" help:"The column with the key."`
	VersionColumn   string   `placeholder:"COLUMN" help:"The column with the key's version."`
	TombstoneColumn string   `placeholder:"COLUMN" help:"The column that marks tombstones; the one named tombstone by default."`
	TypeColumn      string   `placeholder:"COLUMN" help:"The column with the type."`
	IDColumn        string   `name:"id-column" placeholder:"COLUMN" help:"The column with the ID; by default it is derived from the row."`
	TimeColumn      string   `placeholder:"COLUMN" help:"The column with the time."`
	PayloadColumn   string   `placeholder:"COLUMN" help:"The column with the payload; by default that is the row as JSON."`
	PropertyColumn  []string `placeholder:"COLUMN" help:"Columns that become properties."`
}

func (c *transferCmd) spec(a *app) (transfer.Spec, error) {
	if c.Task != "" {
		return c.specFromFile()
	}
	f, t := c.From, c.To
	source := transfer.SourceSpec{
		DB: f.From, Table: f.FromTable, Query: f.FromQuery, File: f.FromFile, Log: f.FromLog,
		Key: f.Key, Split: f.Split, Readers: f.Readers, Follow: f.Follow, Fields: f.Field, Columns: f.Columns,
		Format: f.Format, Encoding: f.Encoding, Separator: f.Separator, HeaderLine: f.HeaderLine, Binary: f.Binary,
	}
	if filter := f.Filter.withKeys(f.MessageKey); !filter.MatchesAll() {
		source.Filter = &filter
	}
	sink := transfer.SinkSpec{
		DB: t.To, Table: t.ToTable, File: t.ToFile, HTTP: t.ToHTTP, Log: t.ToLog,
		Create: t.Create, Upsert: t.Upsert, Mode: transfer.Mode(t.Mode),
		Mapping: transfer.Mapping{
			Topic: t.ToTopic, Type: t.ToType, TopicColumn: t.TopicColumn, TypeColumn: t.TypeColumn, IDColumn: t.IDColumn,
			KeyColumn: t.KeyColumn, VersionColumn: t.VersionColumn, TombstoneColumn: t.TombstoneColumn,
			TimeColumn: t.TimeColumn, PayloadColumn: t.PayloadColumn, PropertyColumns: t.PropertyColumn,
		},
	}
	if source.File == "" && source.DB == "" {
		source.DB = a.DB
		if source.Table+source.Query == "" {
			source.Log = cmp.Or(source.Log, a.Log)
		}
	}
	if sink.File+sink.HTTP == "" && sink.DB == "" {
		sink.DB = a.DB
		if sink.Table == "" {
			sink.Log = cmp.Or(sink.Log, a.Log)
		}
	}
	return transfer.Spec{From: source, To: []transfer.SinkSpec{sink}}, nil
}

func (c *transferCmd) specFromFile() (transfer.Spec, error) {
	if !reflect.ValueOf(c.From).IsZero() || !reflect.ValueOf(c.To).IsZero() {
		return transfer.Spec{}, errors.New("give either a file, or flags for the source and the sink")
	}
	file, err := os.Open(c.Task)
	if err != nil { // an address in the file's place must not be echoed with its password
		return transfer.Spec{}, cmp.Or(connstr.CheckPath(c.Task), err)
	}
	defer file.Close()
	return transfer.ReadSpec(file)
}

func (c *transferCmd) Run(a *app) error {
	spec, err := c.spec(a)
	spec.Checkpoint, spec.Rejects = cmp.Or(c.Checkpoint, spec.Checkpoint), cmp.Or(c.Rejects, spec.Rejects)
	spec.Rate = cmp.Or(c.Rate, spec.Rate)
	spec.DryRun = c.DryRun || spec.DryRun
	spec.Verify = c.Verify || spec.Verify
	if err := cmp.Or(err, spec.Validate()); err != nil {
		return usage{err}
	}
	progress, done := a.progressBar()
	result, err := spec.Run(a.ctx, progress)
	done()
	if spec.From.Follow && a.ctx.Err() != nil { // an interrupt is how following ends
		err = nil
		if result.Rejected > 0 {
			err = transfer.ErrRejected
		}
	}
	return errors.Join(err, a.printReport(result, spec.DryRun))
}

// progressBar draws only on a terminal.
func (a *app) progressBar() (progress func(transfer.Report), done func()) {
	if file, ok := a.info.(*os.File); !ok || !isTerminal(file) {
		return nil, func() {}
	}
	var bar *progressbar.ProgressBar
	progress = func(r transfer.Report) {
		if bar == nil {
			bar = progressbar.NewOptions64(cmp.Or(r.Total, -1), progressbar.OptionSetWriter(a.info), progressbar.OptionShowCount(),
				progressbar.OptionShowIts(), progressbar.OptionSetItsString("rows"), progressbar.OptionThrottle(redrawInterval))
		}
		if r.Total > 0 && r.Read >= bar.GetMax64() { // the total is only an estimate
			bar.ChangeMax64(r.Read + 1)
		}
		_ = bar.Set64(r.Read) // a bar that cannot be drawn is no reason to stop
	}
	done = func() {
		if bar != nil {
			_ = bar.Exit()
			_ = bar.Clear()
		}
	}
	return progress, done
}

func (a *app) printReport(r transfer.Report, dryRun bool) error {
	if len(r.Sinks) == 0 {
		return nil
	}
	lines := []string{fmt.Sprint("read\t", r.Read)}
	if r.PassedOver.Count > 0 {
		lines = append(lines, "lines passed over\t"+listLines(r.PassedOver))
	}
	for _, sink := range r.Sinks {
		lines = append(lines, harmless(sink.Name)+"\t"+describeSink(sink, dryRun))
	}
	if r.Rejected > 0 {
		lines = append(lines, fmt.Sprint("rejected\t", r.Rejected))
	}
	return report(a, r, "%s", strings.Join(lines, "\n"))
}

func describeSink(sink transfer.SinkReport, dryRun bool) string {
	switch c := sink.Comparison; {
	case c != nil:
		text := fmt.Sprintf("%d missing, %d different, %d only there", c.Missing, c.Different, c.Extra)
		for _, m := range c.First {
			text += "\n\t" + harmless(m.Row+" "+m.Problem)
		}
		return text
	case sink.Error != "":
		return fmt.Sprint(sink.Written, ", and then it failed")
	case dryRun:
		return fmt.Sprint(sink.Written, " checked; nothing was written")
	}
	return fmt.Sprint(sink.Written)
}

func listLines(p transfer.PassedOver) string {
	var parts []string
	unlisted := p.Count
	for _, lines := range p.Ranges {
		unlisted -= int64(lines[1] - lines[0] + 1)
		if lines[0] == lines[1] {
			parts = append(parts, fmt.Sprint(lines[0]))
		} else {
			parts = append(parts, fmt.Sprint(lines[0], " to ", lines[1]))
		}
	}
	if unlisted > 0 {
		parts = append(parts, fmt.Sprint("and ", unlisted, " more blank ones"))
	}
	return strings.Join(parts, ", ")
}
