package source

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/transfer/internal/data"
)

// Log reads messages as rows with the columns seq, which is the rows' key, id,
// topic, type, time, properties and payload. The last three columns are the message's
// key, version and tombstone, which a sink needs only for messages that have them.
type Log struct {
	Manager *kfka.Manager
	// Filter without a start position begins with the oldest message.
	Filter predicate.Predicate
	// Follow goes on with new messages until the task's context ends.
	Follow bool
	// Properties and Fields add a Text column for each of these properties, and for each
	// of these fields of a JSON payload. An entry of the form COLUMN=NAME gets another name.
	Properties, Fields []string
	// Columns, if set, leaves out all others.
	Columns []string

	shape   messageShape
	sub     *kfka.Subscription
	head    int64
	pending kfka.Batch
	next    int
}

// quietBatchInterval is how long a source that follows waits for a message before it yields an empty batch.
const quietBatchInterval = time.Second

type logPosition struct {
	kfka.Position
	LogID string
}

// Open implements [data.Source].
func (l *Log) Open(ctx context.Context, position string) (s data.Schema, err error) {
	s.Origin = "log: " + l.Filter.String()
	l.pending, l.next = kfka.Batch{}, 0
	l.shape, err = shapeOf(l, &s)
	if err != nil {
		return s, err
	}
	stats, err := l.Manager.Stats(ctx)
	if err != nil {
		return s, err
	}
	l.head = stats.LastSeq
	if l.Filter.MatchesAll() && !l.Follow {
		s.Rows = stats.Count
	}
	switch {
	case position != "":
		err = l.resume(ctx, position)
	case l.Filter.Start().Kind == predicate.Live:
		l.sub, err = l.Manager.Subscribe(ctx, l.Filter.FromStart())
	default:
		l.sub, err = l.Manager.Subscribe(ctx, l.Filter)
	}
	return s, err
}

func (l *Log) resume(ctx context.Context, position string) (err error) {
	var at logPosition
	if err := json.Unmarshal([]byte(position), &at); err != nil {
		return err
	}
	l.sub, err = l.Manager.SubscribeAt(ctx, l.Filter.Live(), at.Position)
	if err == nil && l.sub.LogID() != at.LogID {
		err = fmt.Errorf("%w: the checkpoint is of another log", kfka.ErrBeyondHead)
	}
	return err
}

// Next implements [data.Source]. While it follows, a quiet filter yields empty batches,
// which keep its position ahead of eviction.
func (l *Log) Next(ctx context.Context) (data.Batch, error) {
	if l.next == l.pending.Len() {
		if err := l.poll(ctx); err != nil {
			return data.Batch{}, err
		}
	}
	var g data.Gatherer
	at := logPosition{l.sub.Position(), l.sub.LogID()}
	for isFull := false; l.next < l.pending.Len() && !isFull; l.next++ {
		msg, err := l.pending.Message(l.next)
		if err != nil {
			return data.Batch{}, err
		}
		isFull = g.Add(l.shape.row(msg))
		if isFull {
			at.Position = l.sub.PositionAfter(msg.Seq)
		}
	}
	position, err := json.Marshal(at)
	return data.Batch{Rows: g.Rows, Position: string(position)}, err
}

func (l *Log) poll(ctx context.Context) (err error) {
	if err := l.checkEnd(ctx); err != nil {
		return err
	}
	l.next = 0
	l.pending, err = l.sub.Poll(ctx)
	if err == nil && l.pending.Len() == 0 && l.Follow {
		select {
		case <-l.sub.Ready():
		case <-time.After(quietBatchInterval):
		case <-ctx.Done():
		}
	}
	return err
}

// checkEnd returns io.EOF at the head that the log had at first. If compaction has since
// replaced messages by later messages, the end moves on to include them.
func (l *Log) checkEnd(ctx context.Context) error {
	reached := l.sub.Position().Seq
	if l.Follow || reached < l.head {
		return nil
	}
	st, err := l.Manager.Store().State(ctx)
	if err != nil {
		return err
	}
	if st.Horizon.Compacting <= reached || !st.Horizon.Compacts(l.Filter) {
		return io.EOF
	}
	l.head = st.Horizon.Compacting
	return nil
}

// Close implements [data.Source].
func (l *Log) Close() error {
	if l.sub != nil {
		l.sub.Close()
	}
	return nil
}
