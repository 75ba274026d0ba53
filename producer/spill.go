package producer

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/core/retention"
	"github.com/kfka-go/eventlog/internal/core/write"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/store/sqlite"
)

// usage is how full a spill is.
type usage struct {
	done, last int64 // the Seqs above done, up to last, are yet to be sent
	bytes      int64
}

func (u *usage) count() int64 { return u.last - u.done }

// setBytes does not count the tables of an empty spill, which must always have room.
func (u *usage) setBytes(bytes int64) {
	u.bytes = bytes
	if u.count() == 0 {
		u.bytes = 0
	}
}

// spill is an ordinary log in a SQLite file, with one consumer. What has been
// sent is evicted at once, so the log's horizon is that consumer's position.
type spill struct {
	path          string
	wipe          bool  // the files are deleted at opening and at closing
	found         usage // what an earlier run has left
	lock          *flock.Flock
	store         *spillStore
	db            *sql.DB
	m             *kfka.Manager
	evictor       *retention.Evictor
	changing      sync.Mutex // held from a change to the log until the Producer's state shows it
	discardFailed bool       // messages that have been sent may still be in the log
	read          int64      // the last Seq that next has returned
	written       int64      // the highest Seq that write has returned, or that was found
}

// spillStore is the spill's store, with what has been sent as its one consumer's position.
type spillStore struct {
	*sqlite.Store
	through int64
}

func (c *spillStore) Abilities() contract.Abilities {
	return contract.Abilities{Ledger: c, Settler: c.Store}
}

func (c *spillStore) LowestPosition(context.Context) (int64, bool, error) {
	return c.through, true, nil
}

// Commit makes a transient failure look permanent, because the Manager's retries would hold up the sender.
func (c *spillStore) Commit(ctx context.Context, commit contract.Commit) (int64, error) {
	first, err := c.Store.Commit(ctx, commit)
	if errors.Is(err, kfka.ErrUnavailable) || errors.Is(err, kfka.ErrOutcomeUnknown) {
		kind, cause, _ := strings.Cut(err.Error(), ": ")
		err = errors.New(cmp.Or(cause, kind))
	}
	return first, err
}

// farFutureState is the state as eviction sees it: every message is old enough, whatever the clock has done.
func (s *spill) farFutureState(ctx context.Context) (contract.State, error) {
	st, err := hidden.In(s.m).State(ctx)
	st.Now = time.Date(10_000, 1, 1, 0, 0, 0, 0, time.UTC)
	return st, err
}

func openSpill(ctx context.Context, opts Options, logger *slog.Logger) (*spill, error) {
	if err := os.MkdirAll(opts.SpillDir, 0o700); err != nil {
		return nil, fmt.Errorf("make the spill's folder: %w", err)
	}
	s := &spill{
		path: filepath.Join(opts.SpillDir, "spill.db"),
		wipe: opts.SpillMode == Volatile,
		lock: flock.New(filepath.Join(opts.SpillDir, "lock")),
	}
	locked, err := s.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the spill: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("the folder %s is in use by another producer; each needs its own", opts.SpillDir)
	}
	if err := s.open(ctx, logger); err != nil {
		return nil, errors.Join(s.failed("open it, so none of its messages can be sent", err), s.close(ctx))
	}
	return s, nil
}

func (s *spill) open(ctx context.Context, logger *slog.Logger) error {
	if err := s.wipeIfVolatile(); err != nil {
		return err
	}
	store, err := sqlite.Open(ctx, s.path)
	if err != nil {
		return err
	}
	s.store = &spillStore{Store: store}
	s.db, err = sqlite.OpenDB(s.path)
	if err != nil {
		return err
	}
	s.m, err = kfka.New(ctx, s.store, kfka.WithoutSequencing(), kfka.WithLogger(logger))
	if err != nil {
		return err
	}
	s.evictor = retention.New(s.store, s.farFutureState)
	if err := s.evictor.Assume(ctx, evict.Policy{MaxAge: time.Minute, WaitForConsumers: true}); err != nil {
		return err
	}
	st, err := store.State(ctx)
	if err != nil {
		return err
	}
	s.read = st.Horizon.Floor
	s.found = usage{done: st.Horizon.Floor, last: st.Last}
	s.written = st.Last
	bytes, err := s.size(ctx)
	s.found.setBytes(bytes)
	return err
}

func (s *spill) wipeIfVolatile() (err error) {
	if !s.wipe {
		return nil
	}
	for _, suffix := range []string{"", "-wal", "-shm"} {
		if problem := os.Remove(s.path + suffix); !errors.Is(problem, fs.ErrNotExist) {
			err = errors.Join(err, problem)
		}
	}
	return err
}

func (s *spill) failed(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %s: cannot %s: %w", ErrSpill, s.path, action, err)
}

func (s *spill) size(ctx context.Context) (bytes int64, err error) {
	const query = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
	err = s.db.QueryRowContext(ctx, query).Scan(&bytes)
	return bytes, err
}

func (s *spill) write(ctx context.Context, batch []entry) (outcomes []outcome, bytes int64, err error) {
	if s.discardFailed { // the repeat of a message that has been sent would pass for a message that is waiting
		if _, err := s.discard(ctx, s.store.through); err != nil {
			return nil, 0, err
		}
	}
	msgs := make([]write.Prepared, len(batch))
	for i := range batch {
		msgs[i] = batch[i].ToSpill()
	}
	outcomes, err = publish(ctx, s.m, msgs)
	s.refuseRepeatedIDs(batch, outcomes)
	if err == nil {
		bytes, err = s.size(ctx)
	}
	return outcomes, bytes, s.failed(fmt.Sprintf("add %d messages", len(batch)-len(outcomes)), err)
}

// refuseRepeatedIDs finds the generated IDs that the spill has taken for retries:
// such a message gets the Seq of one that was written before it.
func (s *spill) refuseRepeatedIDs(batch []entry, outcomes []outcome) {
	for i, o := range outcomes {
		if o.refusal == nil && o.seq <= s.written && batch[i].MayRepeatID() {
			outcomes[i] = outcome{refusal: fmt.Errorf("%w: the ID generator repeated %q", kfka.ErrIDConflict, batch[i].ID())}
		}
		s.written = max(s.written, o.seq)
	}
}

// next returns the oldest messages that it has not returned yet, up to last.
func (s *spill) next(ctx context.Context, last int64) ([]entry, error) {
	page, err := s.store.Read(ctx, contract.Query{After: s.read, Through: last, MaxRecords: batchMessages, MaxBytes: batchBytes})
	var entries []entry
	for _, rec := range page.Records {
		if rec.Seq != s.read+1 { // no append to SQLite leaves a hole
			break
		}
		s.read++
		fromEarlierRun := s.read <= s.found.last
		stored := write.Prepare(rec, write.Given)
		entries = append(entries, entry{Prepared: stored.FromSpill(fromEarlierRun), number: s.read})
	}
	if err == nil && len(entries) == 0 {
		err = fmt.Errorf("message %d is missing", s.read+1)
	}
	if err != nil {
		return nil, s.failed(fmt.Sprintf("read it, so its %d messages and all after them are not sent", last-s.read), err)
	}
	return entries, nil
}

// discard deletes the messages up to seq, and returns the size of the rest.
func (s *spill) discard(ctx context.Context, seq int64) (int64, error) {
	s.store.through = seq
	_, err := s.evictor.Sweep(ctx)
	s.discardFailed = err != nil
	bytes, sizeErr := s.size(ctx)
	return bytes, s.failed("delete what has been sent", errors.Join(err, sizeErr))
}

func (s *spill) close(ctx context.Context) (err error) {
	if s.m != nil {
		err = s.m.Close(ctx)
	}
	if s.db != nil {
		err = errors.Join(err, s.db.Close())
	}
	if s.store != nil {
		err = errors.Join(err, s.store.Close())
	}
	return errors.Join(err, s.wipeIfVolatile(), s.lock.Close())
}
