package transfer

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"reflect"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"sigs.k8s.io/yaml"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/internal/app/selection"
	"github.com/kfka-go/eventlog/internal/app/wire"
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
	DryRun     bool       `json:"dry_run,omitempty"`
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

	File   string `json:"file,omitempty"`
	Format string `json:"format,omitempty"`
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

const maxSpecBytes = 64 << 10

// ReadSpec reads up to 64 KiB of JSON or YAML. An unknown key is an error.
func ReadSpec(r io.Reader) (s Spec, err error) {
	text, err := io.ReadAll(io.LimitReader(wire.Text(r), maxSpecBytes+1))
	if len(text) > maxSpecBytes {
		err = fmt.Errorf("the task is over the limit of %d bytes", maxSpecBytes)
	}
	if err == nil {
		err = yaml.UnmarshalStrict(text, &s)
	}
	if err == nil {
		err = checkFilter(text, s.From.Filter)
	}
	if err != nil {
		return s, fmt.Errorf("transfer: %w", err)
	}
	return s, nil
}

// checkFilter looks at the text again for what the filter's own parser never sees:
// a filter that is null, and a second one under a key in another letter case.
func checkFilter(text []byte, filter *predicate.Predicate) error {
	asJSON, err := yaml.YAMLToJSON(text)
	if err != nil {
		return err
	}
	var given struct {
		From struct{ Filter jsontext.Value }
	}
	if err := jsonv2.Unmarshal(asJSON, &given, jsonv2.MatchCaseInsensitiveNames(true)); err != nil {
		return err
	}
	if filter != nil {
		return selection.RefuseEmptyPrefix(*filter)
	}
	if given.From.Filter != nil {
		return fmt.Errorf("%w: the filter is null; leave it out to take every message", predicate.ErrInvalid)
	}
	return nil
}

// Validate reports a setting that would have no effect, or a source or sink that is missing.
func (s Spec) Validate() error {
	from := s.From
	kind, used := "log", SourceSpec{DB: from.DB, Log: from.Log, Filter: from.Filter, Follow: from.Follow, Properties: from.Properties, Fields: from.Fields, Columns: from.Columns}
	if from.File != "" {
		kind, used = "file", SourceSpec{File: from.File, Format: from.Format}
	} else if from.Table != "" || from.Query != "" {
		kind, used = "table", SourceSpec{DB: from.DB, Table: from.Table, Query: from.Query, Key: from.Key, Split: from.Split, Readers: from.Readers}
	}
	err := unused("source", kind, from, used, from.File+from.DB)
	for _, to := range s.To {
		kind, used := "log", SinkSpec{DB: to.DB, Log: to.Log, Mapping: to.Mapping}
		switch {
		case to.File != "":
			kind, used = "file", SinkSpec{File: to.File}
		case to.HTTP != "":
			kind, used = "HTTP", SinkSpec{HTTP: to.HTTP, Headers: to.Headers}
		case to.Table != "":
			kind, used = "table", SinkSpec{DB: to.DB, Table: to.Table, Create: to.Create, Upsert: to.Upsert, Mode: to.Mode}
		}
		err = errors.Join(err, unused("sink", kind, to, used, to.File+to.HTTP+to.DB))
		if kind == "log" && to.DB == from.DB && to.Log == from.Log && from.Table+from.Query+from.File == "" {
			err = errors.Join(err, errors.New("the source and the sink are the same log"))
		}
	}
	if len(s.To) == 0 {
		err = errors.Join(err, errors.New("there is no sink"))
	}
	return err
}

func unused[T SourceSpec | SinkSpec](role, kind string, given, used T, place string) error {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" &&
			reflect.ValueOf(given).FieldByIndex(field.Index).IsZero() != reflect.ValueOf(used).FieldByIndex(field.Index).IsZero() {
			return fmt.Errorf("a %s %s takes no %q", kind, role, key)
		}
	}
	if place == "" {
		return fmt.Errorf("the %s names no database or file", role)
	}
	return nil
}

// Run opens what the task needs, runs it, and closes that again. progress may be nil.
func (s Spec) Run(ctx context.Context, progress func(Report)) (_ Report, err error) {
	if err := s.Validate(); err != nil {
		return Report{}, fmt.Errorf("transfer: %w", err)
	}
	var logs openLogs
	defer func() { err = errors.Join(err, logs.close()) }()
	task := Task{Checkpoint: s.Checkpoint, Rate: s.Rate, DryRun: s.DryRun, Progress: progress, settings: s.fingerprint()}
	switch from := s.From; {
	case from.File != "":
		task.Source = &FileSource{Path: from.File, Format: from.Format}
	case from.Table != "" || from.Query != "":
		task.Source = &TableSource{DB: from.DB, Table: from.Table, Query: from.Query, Key: from.Key, Split: from.Split, Readers: from.Readers}
	default:
		source := &LogSource{Follow: from.Follow, Properties: from.Properties, Fields: from.Fields, Columns: from.Columns}
		if task.Source = source; from.Filter != nil {
			source.Filter = *from.Filter
		}
		if source.Manager, err = logs.open(ctx, from.DB, from.Log, logUse{dryRun: s.DryRun}); err != nil {
			return Report{}, fmt.Errorf("transfer: open the source: %w", err)
		}
	}
	for _, to := range s.To {
		_, fromLog := task.Source.(*LogSource)
		use := logUse{create: true, dryRun: s.DryRun, mayBeCopy: fromLog && !s.From.Follow && to.isZero()}
		sink, err := to.open(ctx, &logs, use)
		if err != nil {
			return Report{}, fmt.Errorf("transfer: open a sink: %w", err)
		}
		task.Sinks = append(task.Sinks, sink)
	}
	return task.Run(ctx)
}

// fingerprint covers what decides which rows go where.
func (s Spec) fingerprint() string {
	text := fmt.Sprint(dburl.Place(s.From.DB), s.From.Log, s.From.Key, s.From.Properties, s.From.Fields, s.From.Columns)
	for _, to := range s.To {
		m := to.Mapping // spelt as in the checkpoints of format 1
		text += fmt.Sprint(dburl.Place(to.DB), to.Log, "{", m.Topic, " ", m.TopicColumn, " ", m.Type, " ", m.TypeColumn, " ",
			m.IDColumn, " ", m.TimeColumn, " ", m.PropertyColumns, " ", m.PayloadColumn, "}", m.KeyColumn, m.VersionColumn, m.TombstoneColumn)
	}
	return fmt.Sprintf(", settings %08x", crc32.ChecksumIEEE([]byte(text)))
}

func (to SinkSpec) open(ctx context.Context, logs *openLogs, use logUse) (Sink, error) {
	switch {
	case to.File != "":
		return &FileSink{Path: to.File}, nil
	case to.HTTP != "":
		header := http.Header{}
		for name, value := range to.Headers {
			header.Set(name, value)
		}
		return &HTTPSink{URL: to.HTTP, Header: header}, nil
	case to.Table != "":
		return &TableSink{DB: to.DB, Table: to.Table, Create: to.Create, Upsert: to.Upsert, Mode: to.Mode}, nil
	}
	m, err := logs.open(ctx, to.DB, to.Log, use)
	return &LogSink{Manager: m, Mapping: to.Mapping}, err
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
