package kfkahttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/internal/app/answer"
	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

const (
	// A page ends with the message that reaches this size, or earlier if memory is short.
	pageBytes   = 4 << 20
	pageTimeout = 30 * time.Second

	pageStart = `{"messages":[`
	// pageEndBytes is room for all that follows the last message.
	pageEndBytes = 192
)

// noRoomError says that not even the first message of a page fits in the budget.
type noRoomError struct{ bytes int64 }

func (e noRoomError) Error() string { return fmt.Sprintf("no room for a page of %d bytes", e.bytes) }

func (h *Handler) page(w http.ResponseWriter, r *http.Request) error {
	reader, err := h.reader(r, pageParameters)
	if err != nil {
		return err
	}
	if reader.backward {
		return reader.sendPage(w, r, readBackBytes, reader.backwards)
	}
	return reader.sendPage(w, r, readBytes, reader.forwards)
}

// pageReader returns a page that held covers, or a [noRoomError].
type pageReader func(ctx context.Context, held *lease) ([]byte, error)

// covered returns a body that is whole already, if the budget has room for it.
func covered(held *lease, body []byte) ([]byte, error) {
	if !held.cover(int64(cap(body))) {
		return nil, noRoomError{int64(cap(body))}
	}
	return body, nil
}

// sendPage answers with what read returns. That needs so many bytes while it works.
func (h *Handler) sendPage(w http.ResponseWriter, r *http.Request, needs int64, read pageReader) error {
	ctx, cancel := context.WithTimeout(r.Context(), pageTimeout)
	defer cancel()
	held := lease{share: h.budget.output}
	defer held.release()
	body, err := h.readPage(ctx, &held, needs, read)
	if lost, ok := errors.AsType[*kfka.HistoryLostError](err); ok {
		return h.gone(ctx, lost)
	}
	if err != nil && ctx.Err() != nil {
		err = kfka.ErrUnavailable
	}
	if err != nil {
		return err
	}
	h.sendJSON(w, body, &held)
	return nil
}

func (h *Handler) gone(ctx context.Context, lost *kfka.HistoryLostError) error {
	st, err := h.m.Store().State(ctx)
	if err != nil {
		return err
	}
	p := answer.Refuse(http.StatusGone, "messages after the start position have expired; pass resume as after to go on with what is left")
	p.Resume = cursor{Position: lost.Resume, log: checksum(st.LogID)}.String()
	return p
}

// readPage returns a page that held covers. If it has to wait for room, it drops what
// it has read, so that a request in the queue holds nothing.
func (h *Handler) readPage(ctx context.Context, held *lease, needs int64, read pageReader) ([]byte, error) {
	for {
		body, err := h.tryPage(ctx, held, needs, read)
		short, ok := errors.AsType[noRoomError](err)
		if !ok {
			return body, err
		}
		held.release()
		*held, err = h.budget.output.take(ctx, short.bytes)
		if err != nil {
			return nil, err
		}
	}
}

func (h *Handler) tryPage(ctx context.Context, held *lease, needs int64, read pageReader) ([]byte, error) {
	reading, err := h.budget.reading.take(ctx, needs)
	if err != nil {
		return nil, err
	}
	defer reading.release()
	return read(ctx, held)
}

func (r reader) backwards(ctx context.Context, held *lease) ([]byte, error) {
	msgs, err := r.m.ReadBefore(ctx, r.filter, r.before, r.limit)
	if len(msgs) == 0 {
		return []byte(pageStart + "]}\n"), err
	}
	var lines [][]byte // newest first
	size := int64(len(pageStart) + pageEndBytes)
	for _, msg := range slices.Backward(msgs) {
		line := wire.Append(nil, msg)
		longer := size + int64(len(line)+len(","))
		fits := held.cover(longer)
		if !fits && len(lines) == 0 {
			return nil, noRoomError{longer}
		}
		if !fits {
			break
		}
		lines = append(lines, line)
		size = longer
		if size >= pageBytes {
			break
		}
	}
	body := append(make([]byte, 0, size), pageStart...)
	for i, line := range slices.Backward(lines) {
		body = append(body, line...)
		if i > 0 {
			body = append(body, ',')
		}
	}
	return fmt.Appendf(body, `],"before":%d}`+"\n", msgs[len(msgs)-len(lines)].Seq), nil
}

func (r reader) forwards(ctx context.Context, held *lease) ([]byte, error) {
	if r.start.cursor == nil && r.start.Start().Kind == predicate.Live {
		r.start.Predicate = r.start.FromStart()
	}
	sub, err := r.subscribe(ctx, r.start)
	if err != nil {
		return nil, err
	}
	defer sub.Close()
	sub.Expect(r.limit + 1) // one more shows that there is more
	page := pageBody{text: []byte(pageStart), limit: r.limit, held: held}
	end := func(pos kfka.Position, more bool) ([]byte, error) {
		c, err := r.cursorAt(ctx, sub.LogID(), pos)
		return fmt.Appendf(page.text, `],"cursor":"%v","more":%t}`+"\n", c, more), err
	}
	for {
		batch, err := sub.Poll(ctx)
		if err != nil {
			return nil, err
		}
		if batch.Len() == 0 {
			return end(sub.Position(), false)
		}
		for i := range batch.Len() {
			if page.isFull() {
				return end(sub.PositionAfter(batch.Seq(i)-1), true)
			}
			msg, err := batch.Message(i)
			if err != nil {
				return nil, err
			}
			added, err := page.add(func(b []byte) []byte { return wire.Append(b, msg) })
			if err != nil {
				return nil, err
			}
			if !added {
				return end(sub.PositionAfter(batch.Seq(i)-1), true)
			}
		}
	}
}

// pageBody is a page that grows within its limits and its lease.
type pageBody struct {
	text         []byte
	count, limit int
	held         *lease
}

func (p *pageBody) isFull() bool { return p.count == p.limit || len(p.text) >= pageBytes }

// add reports false if the budget has no room for what write appends, and fails if that is the first message.
func (p *pageBody) add(write func([]byte) []byte) (bool, error) {
	longer := p.text
	if p.count > 0 {
		longer = append(longer, ',')
	}
	longer = slices.Grow(write(longer), pageEndBytes)
	if p.held.cover(int64(cap(longer))) {
		p.text = longer
		p.count++
		return true, nil
	}
	if p.count == 0 {
		return false, noRoomError{int64(cap(longer))}
	}
	return false, nil
}
