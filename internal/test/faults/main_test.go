//go:build linux

package faults

import (
	"context"
	"flag"
	"io"
	"log/slog"
	"testing"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/internal/base/retry"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	"github.com/kfka-go/eventlog/internal/test/testproc"
	"github.com/kfka-go/eventlog/kfka"
)

var (
	seed         = flag.Uint64("seed", 1, "chooses the faults")
	faultCount   = flag.Int("faults", 0, "the number of faults; 0 is one of each kind")
	messageCount = flag.Int("messages", 2000, "the least number of acknowledged messages")
	nodeKills    = flag.Int("kills", 0, "run the clusters, and kill this many nodes")
	soakFor      = flag.Duration("soak", 0, "run the soak for this long")
)

func TestMain(m *testing.M) {
	testproc.Serve()
	zerolog.SetGlobalLevel(zerolog.Disabled) // some of toxiproxy logs past the logger that it is given
	// Toxiproxy abandons a link's goroutines if its connection dies with data under way.
	const proxy = "github.com/Shopify/toxiproxy/v2"
	testdb.Main(m, goleak.IgnoreAnyFunction(proxy+"/toxics.(*ToxicStub).Run"),
		goleak.IgnoreAnyFunction(proxy+".(*ToxicLink).read"), goleak.IgnoreAnyFunction(proxy+".(*ToxicLink).write"))
}

var quiet = kfka.WithLogger(slog.New(slog.DiscardHandler))

// connect waits for the database, as a service that is restarted until it starts would.
func connect(ctx context.Context, l testdb.Log, journal io.Writer, opts ...kfka.Option) (*kfka.Manager, error) {
	for failures := 0; ; failures++ {
		store, err := dburl.Open(ctx, l.Address, dburl.WithLog(l.Name))
		if err == nil {
			m, err := kfka.New(ctx, recorded{store, journal}, append(opts, quiet)...)
			if err == nil {
				return m, nil
			}
			_ = store.Close()
		}
		if err := retry.Database.Wait(ctx, failures); err != nil {
			return nil, err
		}
	}
}
