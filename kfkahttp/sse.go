package kfkahttp

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
)

func (h *Handler) serveSSE(w http.ResponseWriter, r *http.Request) error {
	out := &sse{output: h.newOutput(w)}
	err := h.withStream(r, func(ctx context.Context, s *stream) error {
		err := out.begin(fmt.Sprintf(": a heartbeat every %d ms\n", h.heartbeat.Milliseconds()))
		if errors.Is(err, http.ErrNotSupported) {
			h.m.Logger().Error("kfka: a middleware's ResponseWriter needs an Unwrap method for streams to work")
		} else if err == nil && r.Method != http.MethodHead {
			defer out.hurryAfter(ctx)()
			s.run(ctx, out)
		}
		return nil
	})
	if err == nil {
		return nil
	}
	// EventSource gives up for good at any status but 200, so passing trouble is a stream that ends at once.
	p := h.explain(r, err)
	if p.Status < http.StatusInternalServerError {
		return p
	}
	_ = out.begin(": " + p.Detail + "\n") // the client has gone
	return nil
}

// sse is the transport of server-sent events. It has a buffer only while it writes.
type sse struct {
	*output
	buffer *[]byte
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func (s *sse) begin(comment string) error {
	s.w.Header().Set("Content-Type", "text/event-stream")
	s.w.Header().Set("X-Accel-Buffering", "no")
	// The spread keeps clients that were cut off together from coming back together.
	return s.write(fmt.Appendf(nil, "%sretry: %d\n\n", comment, 1000+rand.IntN(2000)))
}

func (s *sse) add(c cursor, parts ...string) *[]byte {
	if s.buffer == nil {
		s.buffer = buffers.Get().(*[]byte)
	}
	b := c.append(append(*s.buffer, "id: "...))
	for _, part := range parts {
		b = append(b, part...)
	}
	*s.buffer = b
	return s.buffer
}

// message leaves the event unnamed, so that onmessage gets it whatever its type.
func (s *sse) message(c cursor, json []byte) error {
	b := s.add(c, "\ndata: ")
	if len(json) > writeChunk { // shared with other clients, and too large to copy for each
		if err := errors.Join(s.flush(), s.write(json)); err != nil {
			return err
		}
		return s.write([]byte("\n\n"))
	}
	*b = append(append(*b, json...), "\n\n"...)
	if len(*b) >= writeChunk {
		return s.flush()
	}
	return nil
}

func (s *sse) reset(c cursor, reason string) error {
	s.add(c, "\nevent: reset\ndata: {\"reason\":\"", reason, "\"}\n\n")
	return s.flush()
}

// heartbeat has data, because Firefox ignores the id of an event without any. It has
// a name, so that onmessage does not get it.
func (s *sse) heartbeat(c cursor) error {
	s.add(c, "\nevent: heartbeat\ndata: {}\n\n")
	return s.flush()
}

func (s *sse) flush() error {
	if s.buffer == nil {
		return nil
	}
	err := s.write(*s.buffer)
	*s.buffer = (*s.buffer)[:0]
	buffers.Put(s.buffer)
	s.buffer = nil
	return err
}
