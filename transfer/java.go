package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/transfer/internal/dialect"
	"github.com/kfka-go/eventlog/transfer/internal/sink"
	"github.com/kfka-go/eventlog/transfer/internal/source"
)

// ErrEvicted means that an import has passed over rows that the log lacks, because
// it may have had them before. All other rows were imported.
var ErrEvicted = errors.New("they are older than messages that the log has evicted, and may be those")

// JavaImport publishes the table of the Java library ethlo/kfka, of any version,
// on a log. It only reads that table. Messages keep their IDs, so it can be run
// again at any time, and adds only what is missing.
type JavaImport struct {
	// DB is the URL of the old database, and Table is "kfka" if empty.
	DB, Table string
	Manager   *kfka.Manager
	// PropertyNames gives some columns' properties other names than the columns have, as userId for userid.
	PropertyNames map[string]string
	// TTL, unless 0, leaves out the rows that are older, as Java's readers do.
	TTL time.Duration
	// Rejects is as in [Task]. It is the way past a message_id that two different rows have.
	Rejects string
	// Refill publishes, in the first pass, also the rows that are otherwise an
	// [ErrEvicted]. Readers may get them twice.
	Refill   bool
	Progress func(Report)
}

// javaPass is one pass over the rows after a position.
type javaPass struct {
	task     Task
	source   *javaSource
	imported sink.Import
}

func (j JavaImport) newPass(db *dialect.DB, from string) *javaPass {
	p := &javaPass{}
	to := sink.NewImport(j.Manager, &p.imported)
	p.source = &javaSource{
		TableSource: &TableSource{DB: j.DB, Table: cmp.Or(j.Table, "kfka")},
		from:        from, names: j.PropertyNames, to: to,
	}
	source.Poll(p.source.TableSource, db)
	p.imported.Finish = p.source.finish
	p.task = Task{Source: p.source, Sinks: []Sink{to}, Progress: j.Progress, Rejects: j.Rejects}
	if j.TTL > 0 {
		oldest := time.Now().Add(-j.TTL)
		p.task.Transform = func(_ Schema, row Row) (bool, error) {
			t, err := p.source.timeOf(row)
			return !t.Before(oldest), err
		}
	}
	return p
}

// run passes over the rows that may have been evicted, unless they are known to be wanted.
func (p *javaPass) run(ctx context.Context, areWanted bool) (Report, error) {
	p.imported.SkipsEvicted = !areWanted
	report, err := p.task.Run(ctx)
	if n := p.imported.PassedOver; n > 0 {
		report.Sinks[0].Written -= int64(n)
		err = cmp.Or(err, fmt.Errorf("transfer: %d rows were passed over: %w; a refill publishes them", n, ErrEvicted))
	}
	return report, err
}

func (j JavaImport) withDB(use func(*dialect.DB) error) error {
	db, err := dialect.Open(j.DB, false)
	if err != nil {
		return fmt.Errorf("transfer: %w", err)
	}
	defer db.Close()
	return use(db)
}

// Run imports every row once.
func (j JavaImport) Run(ctx context.Context) (report Report, err error) {
	err = j.withDB(func(db *dialect.DB) error {
		report, err = j.newPass(db, "").run(ctx, j.Refill)
		return err
	})
	return report, err
}

// Difference is what [JavaImport.Verify] has found.
type Difference struct {
	Rows    int64 `json:"rows"`
	Missing int64 `json:"missing"`
	// MaybeEvicted counts the missing rows that are older than messages that the log has evicted.
	MaybeEvicted int64 `json:"maybe_evicted"`
	Different    int64 `json:"different"`
	// OnlyInLog have been published there, or evicted from the old table.
	OnlyInLog int64    `json:"only_in_log"`
	Examples  []string `json:"examples"` // IDs of the first few that are missing or different
}

// Verify compares every row with its message, and writes nothing. Differences are no error.
func (j JavaImport) Verify(ctx context.Context) (d Difference, err error) {
	var report Report
	err = j.withDB(func(db *dialect.DB) error {
		report, err = j.newPass(db, "").task.Verify(ctx)
		return err
	})
	if err != nil && !errors.Is(err, ErrDifferent) {
		return d, err
	}
	c := report.Sinks[0].Comparison
	d = Difference{
		Rows:         report.Read - report.Dropped,
		Missing:      c.Missing,
		MaybeEvicted: c.MaybeEvicted,
		Different:    c.Different,
		OnlyInLog:    c.Extra,
	}
	for _, m := range c.First {
		d.Examples = append(d.Examples, m.Row)
	}
	return d, nil
}
