package kfkahttp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/internal/answer"
	"github.com/kfka-go/eventlog/internal/wire"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

const (
	// A page ends with the message that reaches this size.
	pageBytes   = 4 << 20
	pageTimeout = 30 * time.Second
)

type receipt struct {
	Seq  int64     `json:"seq"`
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
}

func (h *Handler) publish(w http.ResponseWriter, r *http.Request) error {
	g, err := h.grant(r, "publish", func(g Grant) bool { return g.Publish != nil })
	if err != nil {
		return err
	}
	if _, err := parseQuery(r.URL.RawQuery, nil); err != nil {
		return err
	}
	msgs, err := h.readBatch(w, r, g)
	if err != nil {
		return err
	}
	if msgs, err = h.m.PublishAll(r.Context(), msgs); err != nil {
		return err
	}
	receipts := make([]receipt, len(msgs))
	for i, msg := range msgs {
		receipts[i] = receipt{Seq: msg.Seq, ID: msg.ID, Time: msg.Time}
	}
	answer.JSON(w, http.StatusOK, struct {
		Messages []receipt `json:"messages"`
	}{receipts})
	return nil
}

func (h *Handler) readBatch(w http.ResponseWriter, r *http.Request, g Grant) (msgs []kfka.Message, err error) {
	tooLarge := func() error {
		return answer.Refuse(http.StatusRequestEntityTooLarge, "a publish may have up to %d bytes and %d messages", h.maxBody, maxBatch)
	}
	if r.ContentLength > h.maxBody {
		return nil, tooLarge()
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, h.maxBody))
	if _, cut := errors.AsType[*http.MaxBytesError](err); cut {
		return nil, tooLarge()
	}
	objects, textErr := wire.ObjectsIn(body)
	if err := errors.Join(err, textErr); err != nil {
		return nil, badRequest("read the body: %v", err)
	}
	for prefix := g.idPrefix(); ; {
		msg, err := objects.Message()
		switch {
		case errors.Is(err, io.EOF) && len(msgs) > 0:
			return msgs, nil
		case errors.Is(err, io.EOF):
			return nil, badRequest("the body holds no message")
		case len(msgs) == maxBatch:
			return nil, tooLarge()
		case err != nil:
			return nil, badRequest("%v", err)
		case !matches(*g.Publish, msg):
			return nil, answer.Refuse(http.StatusForbidden, "line %d: you may not publish this message", objects.Line())
		}
		msg.ID = confine(msg.ID, prefix)
		if err := h.m.Validate(msg); err != nil {
			return nil, badRequest("line %d: %v", objects.Line(), err)
		}
		msgs = append(msgs, msg)
	}
}

func (h *Handler) page(w http.ResponseWriter, r *http.Request) error {
	reader, err := h.reader(r, pageParameters)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), pageTimeout)
	defer cancel()
	read := reader.forwards
	if reader.backward {
		read = reader.backwards
	}
	body, err := read(ctx, []byte(`{"messages":[`))
	if lost, ok := errors.AsType[*kfka.HistoryLostError](err); ok {
		return h.gone(ctx, lost)
	}
	if err != nil && ctx.Err() != nil {
		err = kfka.ErrUnavailable
	}
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	out := h.newOutput(w)
	_ = out.write(body) // the client has gone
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

func (r reader) backwards(ctx context.Context, body []byte) ([]byte, error) {
	msgs, err := r.m.ReadBefore(ctx, r.filter, r.before, r.limit)
	var lines [][]byte
	for size := 0; len(lines) < len(msgs) && size < pageBytes; size += len(lines[len(lines)-1]) {
		lines = append(lines, wire.Append(nil, msgs[len(msgs)-1-len(lines)]))
	}
	if len(lines) == 0 {
		return append(body, "]}\n"...), err
	}
	slices.Reverse(lines)
	return fmt.Appendf(body, `%s],"before":%d}`+"\n", bytes.Join(lines, []byte(",")), msgs[len(msgs)-len(lines)].Seq), nil
}

func (r reader) forwards(ctx context.Context, body []byte) ([]byte, error) {
	if r.start.cursor == nil && r.start.Start().Kind == predicate.Live {
		r.start.Predicate = r.start.FromStart()
	}
	sub, err := r.subscribe(ctx, r.start)
	if err != nil {
		return nil, err
	}
	defer sub.Close()
	sub.Expect(r.limit + 1) // one more shows that there is more
	end := func(pos kfka.Position, more bool) ([]byte, error) {
		c, err := r.cursorAt(ctx, sub.LogID(), pos)
		return fmt.Appendf(body, `],"cursor":"%v","more":%t}`+"\n", c, more), err
	}
	for count := 0; ; {
		batch, err := sub.Poll(ctx)
		if err != nil {
			return nil, err
		}
		if batch.Len() == 0 {
			return end(sub.Position(), false)
		}
		for i := range batch.Len() {
			if count++; count > r.limit || len(body) >= pageBytes {
				return end(sub.PositionAfter(batch.Seq(i)-1), true)
			}
			msg, err := batch.Message(i)
			if err != nil {
				return nil, err
			}
			if count > 1 {
				body = append(body, ',')
			}
			body = wire.Append(body, msg)
		}
	}
}
