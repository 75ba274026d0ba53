//go:build unix

package producer_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"syscall"
	"testing"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testproc"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/producer"
	"github.com/kfka-go/eventlog/store/memory"
)

type spillArgs struct {
	Dir  string
	Mode producer.SpillMode
}

// fullDisk has a process of its own, since it limits the size of every file.
var fullDisk = testproc.NewRole("full disk", func(ctx context.Context, opts spillArgs) error {
	store := &switched{Store: memory.New()}
	store.away.Store(true)
	m, err := kfka.New(ctx, store, kfka.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return err
	}
	p, err := producer.New(ctx, m, producer.Options{SpillDir: opts.Dir, SpillMode: opts.Mode, MaxMessages: 10, Overflow: producer.Reject})
	if err != nil {
		return err
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: 1 << 20}); err != nil {
		return err
	}
	accepted := int64(-1)
	for ; err == nil && accepted < 1000; accepted++ {
		err = p.Send(ctx, numbered(0, 10<<10))
	}
	store.away.Store(false)
	flushErr := p.Flush(ctx)
	stats, statsErr := m.Stats(ctx)
	fmt.Println(errors.Is(err, producer.ErrSpill), accepted > 10, stats.Count == accepted)
	return errors.Join(flushErr, statsErr)
})

func TestFullDiskIsAnErrorAndLosesNothingAccepted(t *testing.T) {
	for _, mode := range []producer.SpillMode{producer.Offload, producer.Durable} {
		p := fullDisk.Start(t, spillArgs{t.TempDir(), mode})
		Equal(t, "ErrSpill; some were accepted; all of those arrived", p.Line(), "true true true")
		p.Wait()
	}
}
