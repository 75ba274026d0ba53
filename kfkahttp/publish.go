package kfkahttp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/kfka-go/eventlog/internal/app/answer"
	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/kfka"
)

type receipt struct {
	Seq       int64     `json:"seq,omitempty"` // a scheduled message has none
	ID        string    `json:"id"`
	Time      time.Time `json:"time"`
	Duplicate bool      `json:"duplicate,omitempty"`
}

// storing publishes or schedules a batch.
type storing func(context.Context, []kfka.Message) ([]kfka.Message, error)

func (h *Handler) publish(w http.ResponseWriter, r *http.Request) error {
	g, err := h.grant(r, "publish", mayPublish)
	if err != nil {
		return err
	}
	if _, err := parseQuery(r.URL.RawQuery, nil); err != nil {
		return err
	}
	return h.takeBatch(w, r, g, h.m.PublishAll)
}

// takeBatch stores the messages of a request's body, and answers with their receipts.
func (h *Handler) takeBatch(w http.ResponseWriter, r *http.Request, g Grant, store storing) error {
	uploaded := lease{share: h.budget.uploads}
	defer uploaded.release()
	body, err := h.receive(w, r, &uploaded)
	if err != nil {
		return err
	}
	held, err := h.budget.publishing.take(r.Context(), publishingBytes(body))
	defer held.release()
	if err != nil {
		return err
	}
	receipts, err := h.commit(r.Context(), body, g, store)
	if err != nil {
		return err
	}
	uploaded.release()
	h.sendJSON(w, receipts, &held)
	return nil
}

// publishingBytes estimates what a body takes from its decoding to its commit. A small
// message or property takes far more than its text, so both are counted by their
// punctuation, which can only count too many.
func publishingBytes(body []byte) int64 {
	const (
		copies      = 4 // the text as UTF-8, the messages, their records, and the store's statement
		objectBytes = 512
		memberBytes = 64
	)
	objects := min(bytes.Count(body, []byte("{")), 2*maxBatch) // a message, and its properties
	members := bytes.Count(body, []byte(":"))
	return copies*int64(len(body)) + objectBytes*int64(objects) + memberBytes*int64(members)
}

// commit stores the messages of a body, and returns their receipts as JSON.
func (h *Handler) commit(ctx context.Context, body []byte, g Grant, store storing) ([]byte, error) {
	msgs, err := h.decodeBatch(ctx, body, g)
	if err != nil {
		return nil, err
	}
	msgs, err = store(ctx, msgs)
	if conflict, ok := errors.AsType[*kfka.VersionConflictError](err); ok {
		return nil, refuseVersion(conflict, g)
	}
	if err != nil {
		return nil, err
	}
	receipts := make([]receipt, len(msgs))
	for i, msg := range msgs {
		receipts[i] = receipt{Seq: msg.Seq, ID: msg.ID, Time: msg.Time, Duplicate: msg.Duplicate}
	}
	text, err := json.Marshal(struct {
		Messages []receipt `json:"messages"`
	}{receipts})
	return append(text, '\n'), err
}

// decodeBatch shortens its errors, because they quote the body and outlive its lease.
func (h *Handler) decodeBatch(ctx context.Context, body []byte, g Grant) (msgs []kfka.Message, err error) {
	objects, err := wire.ObjectsIn(body)
	if err != nil {
		return nil, badRequest("read the body: %v", err)
	}
	var unprefixed []string // the IDs that could be another publisher's
	for prefix := g.idPrefix(); ; {
		msg, err := objects.Message()
		switch {
		case errors.Is(err, io.EOF) && len(msgs) > 0:
			return msgs, h.refuseScheduledIDs(ctx, unprefixed, g)
		case errors.Is(err, io.EOF):
			return nil, badRequest("the body holds no message")
		case len(msgs) == maxBatch:
			return nil, h.tooLarge()
		case err != nil:
			return nil, badRequest("%.1000v", err)
		case !matches(*g.Publish, msg):
			return nil, answer.Refuse(http.StatusForbidden, "line %d: you may not publish this message", objects.Line())
		}
		if prefix != "" && isRandomUUID(msg.ID) {
			unprefixed = append(unprefixed, msg.ID)
		}
		msg.ID = confine(msg.ID, prefix)
		if err := h.m.Validate(msg); err != nil {
			return nil, badRequest("line %d: %.1000v", objects.Line(), err)
		}
		msgs = append(msgs, msg)
	}
}
