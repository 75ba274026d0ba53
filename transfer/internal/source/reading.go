package source

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"reflect"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/kfka-go/eventlog/transfer/internal/data"
	"github.com/kfka-go/eventlog/transfer/internal/dialect"
)

// stretchRows is about what one reader can hold while it waits for its turn.
const stretchRows = 4 * data.BatchRows

// reading is one pass over a table. It cuts the rows into stretches, reads several at once, and yields them in order.
type reading struct {
	order
	all     []data.Column
	free    chan *dialect.Session
	cancel  context.CancelFunc
	work    *errgroup.Group
	failed  <-chan struct{}
	outputs chan chan []data.Row // one for each stretch, in order
	current chan []data.Row
	isSplit bool
}

func startReading(ctx context.Context, t *Table) *reading {
	r := &reading{order: t.order, all: t.schema.Columns, free: make(chan *dialect.Session, len(t.sessions))}
	r.isSplit = len(t.sessions) > 1
	readers := t.sessions
	if r.isSplit {
		readers = readers[1:]
	}
	for _, s := range readers {
		r.free <- s
	}
	r.outputs = make(chan chan []data.Row, len(readers)-1)
	ctx, r.cancel = context.WithCancel(ctx)
	r.work, ctx = errgroup.WithContext(ctx)
	r.failed = ctx.Done()
	r.work.Go(func() error {
		err := r.plan(ctx, t.sessions[0], t.from)
		if err == nil { // after an error the channel stays open, so that the error is not taken for the end
			close(r.outputs)
		}
		return err
	})
	return r
}

// plan cuts the rows into stretches of equal counts, so that skew does not matter, and starts a reader for each.
func (r *reading) plan(ctx context.Context, planner *dialect.Session, from position) error {
	if from.Values == nil && len(r.columns) > 0 && !r.columns[0].NotNull {
		if err := r.start(ctx, stretch{isOfNulls: true}); err != nil {
			return err
		}
	}
	for {
		s := stretch{from: from}
		if r.isSplit {
			end := r.rowsOf(s, 1).SQL(" LIMIT 1 OFFSET ", strconv.Itoa(stretchRows-1))
			err := planner.Select(ctx, r.columns[:1], end, func(row data.Row) error {
				s.through = position{Values: row.Values, Kinds: []data.Kind{row.KindAt(0, &r.columns[0])}}
				return nil
			})
			if err != nil {
				return fmt.Errorf("split the rows: %w", err)
			}
		}
		if reflect.DeepEqual(s.through, from) && from.Values != nil {
			return fmt.Errorf("the rows cannot be split at %q; use one reader", from.Values[0])
		}
		if err := r.start(ctx, s); err != nil || s.through.Values == nil {
			return err
		}
		from = s.through
	}
}

// start waits for a free reader, and sets it to work.
func (r *reading) start(ctx context.Context, s stretch) error {
	room := 1
	if r.isSplit {
		room += stretchRows / data.BatchRows
	}
	out := make(chan []data.Row, room)
	if err := send(ctx, r.outputs, out); err != nil {
		return err
	}
	select {
	case session := <-r.free:
		r.work.Go(func() error {
			if err := r.read(ctx, session, s, out); err != nil {
				return fmt.Errorf("query: %w", err) // never a bare io.EOF
			}
			close(out)
			r.free <- session
			return nil
		})
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func send[T []data.Row | chan []data.Row](ctx context.Context, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *reading) read(ctx context.Context, session *dialect.Session, s stretch, out chan<- []data.Row) error {
	var g data.Gatherer
	err := session.Select(ctx, r.all, r.rowsOf(s, len(r.columns)), func(row data.Row) error {
		if !g.Add(row) {
			return nil
		}
		full := g.Rows
		g = data.Gatherer{Rows: make([]data.Row, 0, len(full))}
		return send(ctx, out, full)
	})
	if err != nil || len(g.Rows) == 0 {
		return err
	}
	return send(ctx, out, g.Rows)
}

// next returns io.EOF after the last rows.
func (r *reading) next(ctx context.Context) ([]data.Row, error) {
	for {
		outputs := r.outputs
		if r.current != nil {
			outputs = nil
		}
		select {
		case rows, hasMore := <-r.current:
			if hasMore {
				return rows, nil
			}
			r.current = nil
		case r.current = <-outputs:
			if r.current == nil {
				return nil, io.EOF
			}
		case <-r.failed:
			return nil, cmp.Or(r.work.Wait(), context.Canceled)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (r *reading) stop() {
	r.cancel()
	_ = r.work.Wait() // next has reported what matters
}
