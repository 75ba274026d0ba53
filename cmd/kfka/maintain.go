package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/migrations"
)

type statsCmd struct{}

func (statsCmd) Run(a *app) error {
	return a.withManager(reading, func(m *kfka.Manager) error {
		s, err := m.Stats(a.ctx)
		if err != nil {
			return err
		}
		size := humanize.IBytes(uint64(s.Bytes))
		return report(a, s, "messages\t%d\nsize\t%s\nfirst seq\t%d\nlast seq\t%d", s.Count, size, s.FirstSeq, s.LastSeq)
	})
}

type keyVersionCmd struct {
	Topic string `short:"t" required:"" help:"The topic."`
	Key   string `short:"k" required:"" help:"The key."`
}

func (c *keyVersionCmd) Run(a *app) error {
	return a.withManager(reading, func(m *kfka.Manager) error {
		version, err := m.Version(a.ctx, c.Topic, c.Key)
		if err != nil {
			return err
		}
		return report(a, map[string]int64{"version": version}, "%d", version)
	})
}

type clearCmd struct {
	Yes bool `short:"y" help:"Do not ask."`
}

func (c *clearCmd) Run(a *app) error {
	return a.withManager(changing, func(m *kfka.Manager) error {
		s, err := m.Stats(a.ctx)
		if err != nil {
			return err
		}
		if !c.Yes && !a.confirm(fmt.Sprintf("Delete all %d messages?", s.Count)) {
			return errors.New("nothing was deleted; answer yes, or pass --yes")
		}
		if err := m.Clear(a.ctx); err != nil {
			return err
		}
		return report(a, map[string]int64{"cleared": s.Count}, "cleared %d", s.Count)
	})
}

func (a *app) confirm(question string) bool {
	fmt.Fprint(a.info, question, " [y/N] ")
	answers := make(chan string, 1)
	go func() { // a read cannot be interrupted
		answer, _ := bufio.NewReader(a.in).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-a.ctx.Done():
		return false
	}
}

func isTerminal(in io.Reader) bool {
	file, ok := in.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

type migrateCmd struct {
	Index []string `sep:"none" placeholder:"PROPERTY" help:"Also index this property. Can be repeated."`
	Print bool     `help:"Print the SQL for this kind of database, and do not connect."`
	From  int      `placeholder:"VERSION" help:"With --print: only the SQL for a log that has this schema version."`
}

func (c *migrateCmd) Run(a *app) error {
	if c.From < 0 || c.From > migrations.Latest {
		return usage{fmt.Errorf("--from takes a schema version up to %d", migrations.Latest)}
	}
	if c.From > 0 && (!c.Print || len(c.Index) > 0) {
		return usage{errors.New("--from needs --print, and takes no --index: a log keeps its indexes")}
	}
	indexes := dburl.WithIndexedProperties(c.Index...)
	if !c.Print {
		return a.withManager(access{store: []dburl.Option{indexes}}, func(*kfka.Manager) error {
			return report(a, map[string]int{"schema_version": migrations.Latest}, "the schema has version %d", migrations.Latest)
		})
	}
	dialect, err := dburl.Dialect(a.DB)
	if err != nil {
		return usage{err}
	}
	script, err := c.script(dialect, a.Log)
	if err != nil {
		return usage{err}
	}
	_, err = io.WriteString(a.out, script)
	return err
}

func (c *migrateCmd) script(dialect migrations.Dialect, log string) (string, error) {
	if c.From == 0 {
		return dburl.Schema(dialect, dburl.WithLog(log), dburl.WithIndexedProperties(c.Index...))
	}
	statements, err := migrations.Statements(dialect, log, c.From)
	return migrations.Script(statements), err
}
