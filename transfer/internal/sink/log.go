package sink

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/internal/base/hidden"
	corewrite "github.com/kfka-go/eventlog/internal/core/write"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/transfer/internal/data"
)

// Log publishes each row as a message, in order.
type Log struct {
	Manager *kfka.Manager
	Mapping Mapping

	mapper   mapper
	isDryRun bool
	imported *Import
	// rehearsed has a digest of the first message under each ID of a dry run.
	rehearsed *scratch
}

// Import is what bringing in another library's log needs besides a [Mapping].
type Import struct {
	// Finish completes each message.
	Finish func(data.Row, *kfka.Message) error
	// SkipsEvicted passes over the messages that the log may have had, and evicted. PassedOver counts them.
	SkipsEvicted bool
	PassedOver   int
}

// NewImport returns the sink for an import.
func NewImport(m *kfka.Manager, imported *Import) *Log { return &Log{Manager: m, imported: imported} }

func (l *Log) String() string { return "log" }

// Open implements [data.Sink].
func (l *Log) Open(_ context.Context, s data.Schema, start data.Start) (err error) {
	l.isDryRun = start.DryRun
	l.mapper, err = newMapper(l.Mapping, s)
	return err
}

// Write implements [data.Sink].
func (l *Log) Write(ctx context.Context, rows []data.Row) error {
	return write(ctx, l, l.mapper.schema, rows)
}

func (l *Log) message(row data.Row) (kfka.Message, error) {
	msg, err := l.mapper.message(row)
	if err == nil && l.imported != nil {
		err = l.imported.Finish(row, &msg)
	}
	return msg, err
}

func isMessageFault(err error) bool {
	return errors.Is(err, kfka.ErrInvalidMessage) || errors.Is(err, kfka.ErrIDConflict) || errors.Is(err, kfka.ErrVersionConflict)
}

func (l *Log) prepare(rows []data.Row, policy AtBadRow) Job {
	hasVersions := slices.ContainsFunc(rows, func(row data.Row) bool { return l.mapper.value(row, l.mapper.version) != nil })
	if hasVersions || l.imported != nil || l.isDryRun {
		return l.prepareMessages(rows, policy)
	}
	in := hidden.In(l.Manager)
	encoded := convert(rows, policy, func(row data.Row) (corewrite.Prepared, error) {
		msg, err := l.message(row)
		if err != nil {
			return corewrite.Prepared{}, err
		}
		return in.Config().Prepare(msg)
	})
	return func(ctx context.Context, turn Turn) (Outcome, error) {
		return encoded.storeInTurn(ctx, turn, func(part []item[corewrite.Prepared]) error {
			_, err := in.Writer().PublishPrepared(ctx, formsOf(part))
			return err
		}, isMessageFault)
	}
}

// prepareMessages leaves the encoding to the publish.
func (l *Log) prepareMessages(rows []data.Row, policy AtBadRow) Job {
	checked := convert(rows, policy, func(row data.Row) (kfka.Message, error) {
		msg, err := l.message(row)
		if err != nil {
			return msg, err
		}
		return msg, l.Manager.Validate(msg)
	})
	return func(ctx context.Context, turn Turn) (Outcome, error) {
		publish := func(part []item[kfka.Message]) error { return l.publish(ctx, formsOf(part)) }
		return checked.storeInTurn(ctx, turn, publish, isMessageFault)
	}
}

func (l *Log) publish(ctx context.Context, msgs []kfka.Message) (err error) {
	if l.isDryRun {
		return l.checkIDs(ctx, msgs)
	}
	wanted := msgs
	if l.imported != nil && l.imported.SkipsEvicted {
		wanted, err = l.withoutEvicted(ctx, msgs)
	}
	if err == nil {
		_, err = hidden.In(l.Manager).Import(ctx, wanted)
	}
	if err == nil && l.imported != nil {
		l.imported.PassedOver += len(msgs) - len(wanted)
	}
	return err
}

// checkIDs finds the IDs that the log has for different messages.
func (l *Log) checkIDs(ctx context.Context, msgs []kfka.Message) error {
	held, err := lookUp(ctx, l.Manager, msgs)
	if err != nil {
		return err
	}
	for _, msg := range msgs {
		if other, isTaken := held.byID[msg.ID]; isTaken && difference(msg, other) != "" {
			return fmt.Errorf("%w: %q is taken, with another %s", kfka.ErrIDConflict, msg.ID, difference(msg, other))
		}
		if err := l.rehearse(ctx, msg); err != nil {
			return err
		}
	}
	return nil
}

// rehearse finds an ID that an earlier row has for a different message.
func (l *Log) rehearse(ctx context.Context, msg kfka.Message) (err error) {
	if l.rehearsed == nil {
		l.rehearsed, err = newScratch(context.WithoutCancel(ctx), "CREATE TABLE seen (id TEXT PRIMARY KEY, digest BLOB) WITHOUT ROWID",
			"INSERT INTO seen VALUES (?, ?) ON CONFLICT DO UPDATE SET digest = digest RETURNING digest")
	}
	if err != nil {
		return err
	}
	digest := sha256.Sum256(wire.Append(nil, msg))
	var first []byte
	if err := l.rehearsed.insert.QueryRowContext(ctx, msg.ID, digest[:]).Scan(&first); err != nil {
		return err
	}
	if !bytes.Equal(first, digest[:]) {
		return fmt.Errorf("%w: an earlier row has %q for another message", kfka.ErrIDConflict, msg.ID)
	}
	return nil
}

func (l *Log) withoutEvicted(ctx context.Context, msgs []kfka.Message) ([]kfka.Message, error) {
	if isWhole, err := l.passesOverRepeats(ctx); isWhole || err != nil {
		return msgs, err
	}
	held, err := lookUp(ctx, l.Manager, msgs)
	return slices.DeleteFunc(slices.Clone(msgs), held.maybeEvicted), err
}

// passesOverRepeats is true until the log has evicted a message, and so forgotten its ID.
func (l *Log) passesOverRepeats(ctx context.Context) (bool, error) {
	st, err := l.Manager.Store().State(ctx)
	return st.Horizon.Count == 0, err
}

// Close implements [data.Sink].
func (l *Log) Close() error {
	if l.rehearsed == nil {
		return nil
	}
	err := l.rehearsed.Close()
	l.rehearsed = nil
	return err
}
