package transfer

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/internal/base/props"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

var payloadColumn = Column{Name: "payload", Kind: Bytes, NotNull: true, Comment: "the message's payload"}

var messageColumns = []Column{
	{Name: "seq", Kind: Int, NotNull: true},
	{Name: "id", Size: kfka.MaxNameBytes, NotNull: true},
	{Name: "topic", Size: kfka.MaxNameBytes, NotNull: true},
	{Name: "type", Size: kfka.MaxNameBytes, NotNull: true},
	{Name: "time", Kind: Instant, Scale: 6, NotNull: true},
	{Name: "properties", Kind: JSON, NotNull: true},
	payloadColumn,
}

// keyColumns are NULL for a message that has none of that.
var keyColumns = []Column{
	{Name: "key", Size: kfka.MaxNameBytes, optional: true},
	{Name: "version", Kind: Int, optional: true},
	{Name: "tombstone", Kind: Bool, optional: true},
}

// withKeyColumns adds those whose names are free.
func withKeyColumns(columns []Column) []Column {
	for _, c := range keyColumns {
		if !(Schema{Columns: columns}).has(c.Name) {
			columns = append(columns, c)
		}
	}
	return columns
}

// LogSource reads messages as rows with the columns seq, which is the rows' key, id,
// topic, type, time, properties and payload. The last three columns are the message's
// key, version and tombstone, which a sink needs only for messages that have them.
type LogSource struct {
	Manager *kfka.Manager
	// Filter without a start position begins with the oldest message.
	Filter predicate.Predicate
	// Follow goes on with new messages until the task's context ends.
	Follow bool
	// Properties and Fields add a Text column for each of these properties, and
	// for each of these fields of a JSON payload.
	Properties, Fields []string
	// Columns, if set, leaves out all others.
	Columns []string

	sub  *kfka.Subscription
	head int64
	keep []int
	// shadowed are the places among keyColumns of those whose names a property or a field has taken.
	shadowed []int
	pending  kfka.Batch
	next     int
}

type logPosition struct {
	kfka.Position
	LogID string
}

// Open implements [Source].
func (l *LogSource) Open(ctx context.Context, position string) (s Schema, err error) {
	s = Schema{Origin: "log: " + l.Filter.String(), Columns: slices.Clone(messageColumns)}
	for _, name := range slices.Concat(l.Properties, l.Fields) {
		if s.has(name) {
			return s, fmt.Errorf("there is a column %q already", name)
		}
		s.Columns = append(s.Columns, Column{Name: name})
	}
	l.shadowed = nil
	for i, c := range keyColumns {
		if s.has(c.Name) {
			l.shadowed = append(l.shadowed, i)
		}
	}
	s.Columns = withKeyColumns(s.Columns)
	if l.keep, err = s.findAll(l.Columns); err != nil {
		return s, err
	}
	for _, i := range l.keep {
		s.Columns[i].optional = false
	}
	s.Columns = pick(s.Columns, l.keep)
	if s.has("seq") {
		s.Key = []string{"seq"}
	}
	stats, err := l.Manager.Stats(ctx)
	if l.head = stats.LastSeq; err != nil {
		return s, err
	}
	if l.Filter.MatchesAll() && !l.Follow {
		s.Rows = stats.Count
	}
	var at logPosition
	switch {
	case position != "":
		if err = json.Unmarshal([]byte(position), &at); err == nil {
			l.sub, err = l.Manager.SubscribeAt(ctx, l.Filter.Live(), at.Position)
		}
		if err == nil && l.sub.LogID() != at.LogID {
			err = fmt.Errorf("%w: the checkpoint is of another log", kfka.ErrBeyondHead)
		}
	case l.Filter.Start().Kind == predicate.Live:
		l.sub, err = l.Manager.Subscribe(ctx, l.Filter.FromStart())
	default:
		l.sub, err = l.Manager.Subscribe(ctx, l.Filter)
	}
	return s, err
}

// pick returns the items at these places, or all if there are none.
func pick[T Column | Value](items []T, places []int) (picked []T) {
	if len(places) == 0 {
		return items
	}
	for _, i := range places {
		picked = append(picked, items[i])
	}
	return picked
}

// Next implements [Source]. While it follows, a quiet filter yields empty batches,
// which keep its position ahead of eviction.
func (l *LogSource) Next(ctx context.Context) (_ Batch, err error) {
	if l.next == l.pending.Len() {
		if err := l.checkEnd(ctx); err != nil {
			return Batch{}, err
		}
		l.next = 0
		if l.pending, err = l.sub.Poll(ctx); err != nil {
			return Batch{}, err
		}
		if l.pending.Len() == 0 && l.Follow {
			select {
			case <-l.sub.Ready():
			case <-time.After(time.Second):
			case <-ctx.Done():
			}
		}
	}
	var g gather
	at := logPosition{l.sub.Position(), l.sub.LogID()}
	for full := false; l.next < l.pending.Len() && !full; l.next++ {
		msg, err := l.pending.Message(l.next)
		if err != nil {
			return Batch{}, err
		}
		row, err := l.row(msg)
		if err != nil {
			return Batch{}, fmt.Errorf("message %d: %w", msg.Seq, err)
		}
		if full = g.add(row); full {
			at.Position = l.sub.PositionAfter(msg.Seq)
		}
	}
	position, err := json.Marshal(at)
	return Batch{Rows: g.Rows, Position: string(position)}, err
}

// checkEnd returns io.EOF at the head that the log had at first. If compaction has since
// replaced messages by later ones, the end moves on to those.
func (l *LogSource) checkEnd(ctx context.Context) error {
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

func (l *LogSource) row(msg kfka.Message) (Row, error) {
	values := []Value{
		strconv.AppendInt(nil, msg.Seq, 10), Value(msg.ID), Value(msg.Topic), Value(msg.Type),
		msg.Time.AppendFormat(nil, dateTimeLayout), Value(props.Encode(msg.Properties)), append(Value{}, msg.Payload...),
	}
	for _, name := range l.Properties {
		var v Value
		if value, has := msg.Properties[name]; has {
			v = Value(value)
		}
		values = append(values, v)
	}
	if len(l.Fields) > 0 {
		fields := make([]Value, len(l.Fields))
		err := wire.Members(msg.Payload, func(name, value []byte) error {
			if i := slices.Index(l.Fields, string(name)); i >= 0 {
				fields[i] = wire.Content(value)
			}
			return nil
		})
		if err != nil {
			return Row{}, fmt.Errorf("the payload: %w", err)
		}
		values = append(values, fields...)
	}
	for i, v := range keyValues(msg) {
		if !slices.Contains(l.shadowed, i) {
			values = append(values, v)
		} else if v != nil && len(l.Columns) == 0 {
			return Row{}, fmt.Errorf("it has a %s, but a property or a field has that column; name the columns to go without", keyColumns[i].Name)
		}
	}
	return Row{Values: pick(values, l.keep), Number: msg.Seq}, nil
}

// keyValues returns those of [keyColumns].
func keyValues(msg kfka.Message) [3]Value {
	var key, version, tombstone Value
	if msg.Key != "" {
		key = Value(msg.Key)
	}
	if msg.Version != 0 {
		version = strconv.AppendInt(nil, msg.Version, 10)
	}
	if msg.Tombstone {
		tombstone = Value("1")
	}
	return [...]Value{key, version, tombstone}
}

// Close implements [Source].
func (l *LogSource) Close() error {
	if l.sub != nil {
		l.sub.Close()
	}
	return nil
}
