package kfkahttp

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/kfka-go/eventlog/internal/app/answer"
)

func (h *Handler) serveWebSocket(w http.ResponseWriter, r *http.Request) error {
	return h.withStream(r, func(ctx context.Context, s *stream) error {
		if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
			w.Header().Set("Connection", "Upgrade")
			w.Header().Set("Upgrade", "websocket")
			return answer.Refuse(http.StatusUpgradeRequired, "this route is a WebSocket")
		}
		cork := &corking{ResponseWriter: w}
		conn, err := websocket.Accept(cork.writer(), r, &websocket.AcceptOptions{InsecureSkipVerify: true}) // admit has checked the origin
		if err != nil {
			return nil //nolint:nilerr // Accept has answered
		}
		// Reading must outlast ctx, or the connection would drop without a closing handshake.
		connected := conn.CloseRead(context.WithoutCancel(ctx))
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(connected, cancel)()
		writable, cutOff := context.WithCancel(connected)
		defer cutOff()
		defer context.AfterFunc(ctx, func() { time.AfterFunc(lastWrite, cutOff) })()
		s.run(ctx, &socket{conn: conn, cork: cork, writable: writable, abort: cutOff, timeout: h.clientTimeout})
		_ = conn.Close(websocket.StatusGoingAway, "reconnect with the last cursor as after") // an error means that the client has gone
		return nil
	})
}

// socket is the WebSocket transport: one JSON text message for each event.
type socket struct {
	conn     *websocket.Conn
	writable context.Context
	abort    context.CancelFunc // ends writable
	timeout  time.Duration
	cork     *corking
	// The last message waits for flush, and its write then takes the held frames along.
	last   []byte
	lastAt cursor
}

func (s *socket) moved() int64 { return s.cork.written.Load() }

func (s *socket) cutOff() { s.abort() }

func (s *socket) send(event string, c cursor, data []byte) error {
	b := append(append([]byte(`{"event":"`), event...), `","cursor":"`...)
	b = append(c.append(b), '"')
	if data != nil {
		b = append(b, `,"data":`...)
	}
	ctx, cancel := context.WithTimeout(s.writable, s.timeout*time.Duration(1+len(data)/writeChunk))
	defer cancel()
	if len(data) <= writeChunk {
		return s.conn.Write(ctx, websocket.MessageText, slices.Concat(b, data, []byte("}")))
	}
	w, err := s.conn.Writer(ctx, websocket.MessageText)
	if err != nil {
		return err
	}
	stalled := time.AfterFunc(s.timeout, cancel)
	defer stalled.Stop()
	for _, chunk := range slices.Concat([][]byte{b}, slices.Collect(slices.Chunk(data, writeChunk)), [][]byte{[]byte("}")}) {
		if _, err := w.Write(chunk); err != nil {
			return err
		}
		stalled.Reset(s.timeout)
	}
	return w.Close()
}

func (s *socket) message(c cursor, json []byte) error {
	s.cork.hold(true)
	defer s.cork.hold(false)
	err := s.flush()
	s.last, s.lastAt = json, c
	return err
}

func (s *socket) reset(c cursor, reason string) error {
	return s.send("reset", c, []byte(`{"reason":"`+reason+`"}`))
}

func (s *socket) heartbeat(c cursor) error { return s.send("heartbeat", c, nil) }

func (s *socket) flush() error {
	last := s.last
	s.last = nil
	if last == nil {
		return nil
	}
	return s.send("message", s.lastAt, last)
}
