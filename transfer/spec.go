package transfer

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/internal/base/connstr"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/memory"
)

// Spec is a [Task] as data.
type Spec struct {
	From       SourceSpec `json:"from"`
	To         []SinkSpec `json:"to"`
	Checkpoint string     `json:"checkpoint,omitempty"`
	Rate       float64    `json:"rate,omitempty"`
	Rejects    string     `json:"rejects,omitempty"`
	DryRun     bool       `json:"dry_run,omitempty"`
	// Verify only compares, as [Task.Verify] does.
	Verify bool `json:"verify,omitempty"`
}

// SourceSpec is a [FileSource] with File, a [TableSource] with Table or Query, and otherwise a [LogSource].
type SourceSpec struct {
	DB string `json:"db,omitempty"`

	Table   string   `json:"table,omitempty"`
	Query   string   `json:"query,omitempty"`
	Key     []string `json:"key,omitempty"`
	Split   string   `json:"split,omitempty"`
	Readers int      `json:"readers,omitempty"`

	Log        string               `json:"log,omitempty"`
	Filter     *predicate.Predicate `json:"filter,omitempty"`
	Follow     bool                 `json:"follow,omitempty"`
	Properties []string             `json:"properties,omitempty"`
	Fields     []string             `json:"fields,omitempty"`
	Columns    []string             `json:"columns,omitempty"`

	File       string            `json:"file,omitempty"`
	Format     string            `json:"format,omitempty"`
	Encoding   string            `json:"encoding,omitempty"`
	Separator  string            `json:"separator,omitempty"`
	HeaderLine int               `json:"header_line,omitempty"`
	Binary     map[string]string `json:"binary,omitempty"`
}

// SinkSpec is a [FileSink] with File, an [HTTPSink] with HTTP, a [TableSink] with Table, and otherwise a [LogSink].
type SinkSpec struct {
	DB string `json:"db,omitempty"`

	Table  string `json:"table,omitempty"`
	Create bool   `json:"create,omitempty"`
	Upsert bool   `json:"upsert,omitempty"`
	Mode   Mode   `json:"mode,omitempty"`

	Log string `json:"log,omitempty"`
	Mapping

	File string `json:"file,omitempty"`

	HTTP    string            `json:"http,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
}

// The keys that each kind of source and sink takes.
var (
	keysOfSources = map[string]string{
		"file":  "file format encoding separator header_line binary",
		"table": "db table query key split readers",
		"log":   "db log filter follow properties fields columns",
	}
	keysOfSinks = map[string]string{
		"file":  "file",
		"HTTP":  "http headers",
		"table": "db table create upsert mode",
		"log":   "db log " + strings.Join(keysOf(reflect.TypeFor[Mapping]()), " "),
	}
)

func (s SourceSpec) kind() string {
	switch {
	case s.File != "":
		return "file"
	case s.Table != "" || s.Query != "":
		return "table"
	}
	return "log"
}

func (s SinkSpec) kind() string {
	switch {
	case s.File != "":
		return "file"
	case s.HTTP != "":
		return "HTTP"
	case s.Table != "":
		return "table"
	}
	return "log"
}

// Validate reports a setting that would have no effect, or a source or sink that is missing.
func (s Spec) Validate() error {
	from := s.From
	errs := []error{checkKeys(from, from.kind()+" source", keysOfSources[from.kind()]), checkPlace("source", from.File, from.DB)}
	for _, to := range s.To {
		errs = append(errs, checkKeys(to, to.kind()+" sink", keysOfSinks[to.kind()]), checkPlace("sink", to.File+to.HTTP, to.DB))
		if to.kind() == "log" && from.kind() == "log" && to.DB == from.DB && to.Log == from.Log {
			errs = append(errs, errors.New("the source and the sink are the same log"))
		}
	}
	if len(s.To) == 0 {
		errs = append(errs, errors.New("there is no sink"))
	}
	return errors.Join(errs...)
}

func checkKeys[T SourceSpec | SinkSpec](given T, what, keys string) error {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		isSet := !reflect.ValueOf(given).FieldByIndex(field.Index).IsZero()
		if key := keyOf(field); key != "" && isSet && !slices.Contains(strings.Fields(keys), key) {
			return fmt.Errorf("a %s takes no %q", what, key)
		}
	}
	return nil
}

func checkPlace(role, other, db string) error {
	ending := strings.ToLower(filepath.Ext(db))
	switch {
	case other+db == "":
		return fmt.Errorf("the %s names no database or file", role)
	case slices.Contains([]string{".csv", ".tsv", ".jsonl", ".ndjson", ".json"}, ending) && connstr.CheckPath(db) == nil:
		return fmt.Errorf("the %s's database ends in %s; name such a file with --from-file, --to-file or the key file", role, ending)
	}
	return nil
}

// Run opens what the task needs, runs it, and closes what it has opened. progress may be nil.
func (s Spec) Run(ctx context.Context, progress func(Report)) (_ Report, err error) {
	if err := s.Validate(); err != nil {
		return Report{}, fmt.Errorf("transfer: %w", err)
	}
	var logs openLogs
	defer func() { err = errors.Join(err, logs.close()) }()
	task := Task{Checkpoint: s.Checkpoint, Rejects: s.Rejects, Rate: s.Rate, DryRun: s.DryRun, Progress: progress}
	task.settings = s.fingerprint()
	onlyReads := s.DryRun || s.Verify
	task.Source, err = s.From.open(ctx, &logs, logUse{dryRun: onlyReads})
	if err != nil {
		return Report{}, fmt.Errorf("transfer: open the source: %w", err)
	}
	for _, to := range s.To {
		mayBeCopy := s.From.kind() == "log" && !s.From.Follow && to.IsZero()
		sink, err := to.open(ctx, &logs, logUse{create: !s.Verify, dryRun: onlyReads, mayBeCopy: mayBeCopy})
		if err != nil {
			return Report{}, fmt.Errorf("transfer: open a sink: %w", err)
		}
		task.Sinks = append(task.Sinks, sink)
	}
	if s.Verify {
		return task.Verify(ctx)
	}
	return task.Run(ctx)
}

func (s SourceSpec) open(ctx context.Context, logs *openLogs, use logUse) (_ Source, err error) {
	switch s.kind() {
	case "file":
		return &FileSource{
			Path: s.File, Format: s.Format, Encoding: s.Encoding, Separator: s.Separator, HeaderLine: s.HeaderLine, Binary: s.Binary,
		}, nil
	case "table":
		return &TableSource{DB: s.DB, Table: s.Table, Query: s.Query, Key: s.Key, Split: s.Split, Readers: s.Readers}, nil
	}
	log := &LogSource{Follow: s.Follow, Properties: s.Properties, Fields: s.Fields, Columns: s.Columns}
	if s.Filter != nil {
		log.Filter = *s.Filter
	}
	log.Manager, err = logs.open(ctx, s.DB, s.Log, use)
	return log, err
}

// fingerprint covers what decides which rows go where.
func (s Spec) fingerprint() string {
	text := fmt.Sprint(dburl.Place(s.From.DB), s.From.Log, s.From.Key, s.From.Properties, s.From.Fields, s.From.Columns)
	for _, to := range s.To {
		m := to.Mapping // spelt as in the checkpoints of format 1
		text += fmt.Sprint(dburl.Place(to.DB), to.Log, "{", m.Topic, " ", m.TopicColumn, " ", m.Type, " ", m.TypeColumn, " ",
			m.IDColumn, " ", m.TimeColumn, " ", m.PropertyColumns, " ", m.PayloadColumn, "}",
			m.KeyColumn, m.VersionColumn, m.TombstoneColumn)
	}
	if s.From.Separator != "" || s.From.HeaderLine != 0 {
		text += fmt.Sprint(s.From.Separator, s.From.HeaderLine)
	}
	return fmt.Sprintf(", settings %08x", crc32.ChecksumIEEE([]byte(text)))
}

func (s SinkSpec) open(ctx context.Context, logs *openLogs, use logUse) (Sink, error) {
	switch s.kind() {
	case "file":
		return &FileSink{Path: s.File}, nil
	case "HTTP":
		header := http.Header{}
		for name, value := range s.Headers {
			header.Set(name, value)
		}
		return &HTTPSink{URL: s.HTTP, Header: header}, nil
	case "table":
		return &TableSink{DB: s.DB, Table: s.Table, Create: s.Create, Upsert: s.Upsert, Mode: s.Mode}, nil
	}
	m, err := logs.open(ctx, s.DB, s.Log, use)
	return &LogSink{Manager: m, Mapping: s.Mapping}, err
}

// openLogs are what to close at the end.
type openLogs []dburl.Log

// logUse is what a task does with a log.
type logUse struct {
	create, dryRun bool
	// mayBeCopy keeps the Manager from appending a copy's scheduled messages, which would end the copying.
	mayBeCopy bool
}

func (logs *openLogs) open(ctx context.Context, address, name string, use logUse) (*kfka.Manager, error) {
	storeOpts, opts := []dburl.Option{dburl.WithLog(name)}, []kfka.Option{}
	if !use.create || use.dryRun {
		storeOpts = append(storeOpts, dburl.WithoutMigrations())
	}
	if use.dryRun || use.mayBeCopy {
		opts = append(opts, kfka.WithoutSequencing())
	}
	l, err := dburl.OpenLog(ctx, address, storeOpts, opts...)
	if use.create && use.dryRun && errors.Is(err, migrations.ErrSchemaMissing) {
		l, err = dburl.Start(ctx, memory.New())
	}
	if err == nil {
		*logs = append(*logs, l)
	}
	return l.Manager, err
}

func (logs *openLogs) close() (err error) {
	for _, l := range *logs {
		err = errors.Join(err, l.Close())
	}
	return err
}
