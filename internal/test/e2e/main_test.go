// Package e2e tests what needs several real processes, or is the same on every SQL database.
package e2e

import (
	"context"
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	"github.com/kfka-go/eventlog/internal/test/testproc"
	"github.com/kfka-go/eventlog/kfka"
)

func TestMain(m *testing.M) {
	testproc.Serve()
	testdb.Main(m)
}

// withManager is how a role opens the log.
func withManager(ctx context.Context, l testdb.Log, storeOpts []dburl.Option, opts []kfka.Option, run func(*kfka.Manager) error) error {
	return dburl.WithManager(ctx, l.Address, append(storeOpts, dburl.WithLog(l.Name)), run, opts...)
}

type writerArgs struct {
	Log           testdb.Log
	Name          string
	Writers, Each int
	Indexed       []string
}

func (a writerArgs) id(writer, n int) string { return fmt.Sprintf("%s-%d-%d", a.Name, writer, n) }

// writers publish one message at a time, each on a new topic.
var writers = testproc.NewRole("writers", func(ctx context.Context, a writerArgs) error {
	return withManager(ctx, a.Log, []dburl.Option{dburl.WithIndexedProperties(a.Indexed...)}, nil, func(m *kfka.Manager) error {
		fmt.Println("ready")
		var g errgroup.Group
		for w := range a.Writers {
			g.Go(func() error {
				for n := range a.Each {
					if _, err := m.Publish(ctx, kfka.Message{ID: a.id(w, n), Topic: a.id(w, n)}); err != nil {
						return err
					}
				}
				return nil
			})
		}
		return g.Wait()
	})
})
