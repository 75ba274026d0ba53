// Package write is the write side of a Manager: the queue, group commit, retries,
// duplicates, and the sequencing of what transactions have staged.
package write

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/kfka-go/eventlog/store/contract"
)

// Config is what a Writer works with.
type Config struct {
	Store  contract.Store
	Logger *slog.Logger
	// Compare returns nil if retry repeats stored, and otherwise [ErrIDConflict] with what differs.
	Compare func(stored, retry *contract.Record) error
	// Expire moves the stored horizon past what retention does not keep.
	Expire func(context.Context) (contract.State, error)
	// Sequences says that this Writer moves staged records into the log.
	Sequences bool
	// Seen returns a Seq that the log is known to have settled, and Committed is told
	// of each commit that has added records. Both must be quick, and may be nil.
	Seen      func() int64
	Committed func(Committed)
}

// Committed describes a commit that has added records.
type Committed struct {
	Records []contract.Record
	// SeenBefore is what Config.Seen returned before the commit began.
	SeenBefore int64
	// AfterFailure says that an earlier commit has failed, and may have left a hole.
	AfterFailure bool
}

// Writer is safe for concurrent use.
type Writer struct {
	cfg       Config
	committer *committer
	sequencer *sequencer

	// hasStaged is set for good by the first Stage, because nobody says when a transaction ends.
	hasStaged atomic.Bool
	failed    atomic.Bool // a commit has failed since the last was reported
	repeats   repeatWatch
}

// New returns a Writer that works once [Writer.Run] does.
func New(cfg Config) *Writer {
	w := &Writer{cfg: cfg}
	w.committer = newCommitter(w.writeGroup, cfg.Store.Abilities().Concurrent)
	w.sequencer = newSequencer(w)
	return w
}

// Run writes until the Writer is closed and all that it has accepted is done. Once
// ctx has ended it fails what is left.
func (w *Writer) Run(ctx context.Context) {
	sequencing, stop := context.WithCancel(ctx)
	var sequencer sync.WaitGroup
	sequencer.Go(func() { w.sequencer.run(sequencing) })
	w.committer.run(ctx)
	stop()
	sequencer.Wait()
}

// Close refuses new requests. It does not wait.
func (w *Writer) Close() { w.committer.close() }

// Aborted reports whether a request has failed because the context of Run ended.
func (w *Writer) Aborted() bool { return w.committer.aborted.Load() }

// Batch is what one caller publishes, all or nothing.
type Batch struct {
	// Size is the memory that its records take.
	Size int
	// Generated says for each record whether its ID was generated, and not given.
	Generated []bool
	// Unique says that no ID can be in use, as when each is a new UUID.
	Unique bool
	// Records makes the records. It is called once there is room for them.
	Records func() ([]contract.Record, error)
}

// Publish commits the batch, and returns its records with their Seqs. One that
// repeats a stored record gets that one's Seq and time.
func (w *Writer) Publish(ctx context.Context, b Batch) ([]contract.Record, error) {
	req := newRequest(b)
	if err := w.committer.do(ctx, req, b.Records); err != nil {
		return nil, err
	}
	return req.recs, nil
}
