package kfkahttp

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	writeChunk = 64 << 10
	// lastWrite is what a client has to take the rest of an event once its stream has ended.
	lastWrite = time.Second
)

// output writes a response under a deadline that moves with the client's progress.
type output struct {
	w          http.ResponseWriter
	controller *http.ResponseController
	timeout    time.Duration
	written    atomic.Int64

	mu    sync.Mutex
	final time.Time // once set, the deadline of every write
}

func (h *Handler) newOutput(w http.ResponseWriter) *output {
	return &output{w: w, controller: http.NewResponseController(w), timeout: h.clientTimeout}
}

// setDeadline does nothing where deadlines are not supported; the server's own apply there.
func (o *output) setDeadline(t time.Time, final bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.final.IsZero() {
		_ = o.controller.SetWriteDeadline(t)
	}
	if final {
		o.final = t
	}
}

// hurryAfter keeps a stalled client from holding up the end of ctx. Call its result before the handler returns.
func (o *output) hurryAfter(ctx context.Context) func() {
	hurry := func() { o.setDeadline(time.Now().Add(lastWrite), true) }
	stop := context.AfterFunc(ctx, hurry)
	return func() {
		stop()
		hurry()
	}
}

func (o *output) write(b []byte) error {
	defer o.setDeadline(time.Time{}, false)
	for chunk := range slices.Chunk(b, writeChunk) {
		o.setDeadline(time.Now().Add(o.timeout), false)
		if _, err := o.w.Write(chunk); err != nil {
			return err
		}
		o.written.Add(int64(len(chunk)))
	}
	return o.controller.Flush()
}

func (o *output) moved() int64 { return o.written.Load() }

func (o *output) cutOff() { o.setDeadline(time.Now(), true) }

// sendJSON answers with a body, for which it keeps as much of the lease as that needs.
func (h *Handler) sendJSON(w http.ResponseWriter, body []byte, held *lease) {
	held.shrink(int64(cap(body)))
	out := h.newOutput(w)
	if held.charged > 0 {
		stop := held.share.watch(out, h.stallTimeout)
		defer stop()
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_ = out.write(body) // the client has gone
}
