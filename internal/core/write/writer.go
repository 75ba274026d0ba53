// Package write is the write side of a Manager: the queue, group commit, retries,
// duplicates and versions, and the moves of what is staged or scheduled.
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
	// Sequences says that this Writer moves staged and scheduled records into the log.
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
	cfg           Config
	committer     *committer
	forHeld       *committer // takes the requests that have found a key held
	sequencer     *sequencer
	dispatcher    *dispatcher
	keepsVersions bool

	// hasStaged is set for good by the first Stage, because nobody says when a transaction ends.
	hasStaged atomic.Bool
	failed    atomic.Bool // a commit has failed since the last was reported
	repeats   repeatWatch
}

// New returns a Writer that works once [Writer.Run] does.
func New(cfg Config) *Writer {
	w := &Writer{cfg: cfg, keepsVersions: cfg.Store.Abilities().Keys != nil}
	w.committer = newCommitter(w.writeGroup, cfg.Store.Abilities().Concurrent)
	w.forHeld = newCommitter(w.writeGroup, false)
	w.sequencer = newSequencer(w)
	w.dispatcher = newDispatcher(w)
	return w
}

// Run writes until the Writer is closed and all that it has accepted is done. Once
// ctx has ended it fails what is left.
func (w *Writer) Run(ctx context.Context) {
	moving, stop := context.WithCancel(ctx)
	var movers, committers sync.WaitGroup
	movers.Go(func() { w.sequencer.run(moving) })
	movers.Go(func() { w.dispatcher.run(moving) })
	committers.Go(func() { w.forHeld.run(ctx) })
	w.committer.run(ctx)
	committers.Wait()
	stop()
	movers.Wait()
}

// Observe takes a state of the log, and starts the moves that it calls for.
func (w *Writer) Observe(st contract.State) {
	if st.Staged() {
		w.sequencer.wake.Raise()
	}
	w.dispatcher.observe(st)
}

// Close refuses new requests. It does not wait.
func (w *Writer) Close() {
	w.committer.close()
	w.forHeld.close()
}

// Aborted reports whether a request has failed because the context of Run ended.
func (w *Writer) Aborted() bool { return w.committer.aborted.Load() || w.forHeld.aborted.Load() }

// Batch is what one caller publishes, all or nothing.
type Batch struct {
	// Size is the memory that its records take.
	Size int
	// Generated says for each record whether its ID was generated, and not given.
	Generated []bool
	// Unique says that no ID can be in use, as when each is a new UUID.
	Unique   bool
	Versions VersionRule
	// Records makes the records. It is called once there is room for them.
	Records func() ([]contract.Record, error)
}

// Receipt is a batch as it has been stored. A record that repeats another has the original's Seq and time.
type Receipt struct {
	Records   []contract.Record
	duplicate []bool
}

// IsDuplicate reports whether record i has added nothing, because it repeats another.
func (r Receipt) IsDuplicate(i int) bool { return r.duplicate != nil && r.duplicate[i] }

// Publish commits the batch.
func (w *Writer) Publish(ctx context.Context, b Batch) (Receipt, error) {
	req, err := w.submit(ctx, newRequest(b), func() ([]contract.Record, error) { return w.records(b) })
	if err != nil {
		return Receipt{}, err
	}
	return req.receipt(), nil
}

func (w *Writer) records(b Batch) ([]contract.Record, error) {
	recs, err := b.Records()
	if err != nil {
		return nil, err
	}
	return recs, w.checkAbility(recs)
}
