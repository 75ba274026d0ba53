package kfkahttp_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testweb"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkahttp"
	"github.com/kfka-go/eventlog/store/memory"
)

var awkward = [][]byte{
	[]byte("x\n"), []byte("a\rb"), []byte("a\r\nb"), []byte("a\n\nid: 9"), // line ends
	nil,
	{0xFF, 0, 0xC2}, // not UTF-8
	bytes.Repeat([]byte("é\""), 100_000),
}

func putAwkward(m Log) {
	for _, payload := range awkward {
		m.Put(kfka.Message{Topic: "t", Type: "error", Payload: payload})
	}
}

func wantPayload(t *testing.T, e event, want []byte) {
	t.Helper()
	if got := []byte(string(e.Base64) + e.Payload); e.Name != "message" || !bytes.Equal(got, want) {
		t.Fatalf("got the %s %.20q, want %.20q", e.Name, got, want)
	}
}

func TestEveryPayloadIsOneEvent(t *testing.T) {
	r := newReplica(t)
	s := r.stream("")
	putAwkward(r.Log)
	for _, payload := range awkward {
		wantPayload(t, s.next(), payload)
	}
}

func TestWebSocketHasTheSameStream(t *testing.T) {
	r := newReplica(t)
	var cursor string
	dial := func(query string) (*websocket.Conn, func() event) {
		conn, _, err := websocket.Dial(r.Ctx, r.server.URL+"/v1/ws?"+query, nil) //nolint:bodyclose // Dial closes it
		Check(t, err)
		t.Cleanup(func() { _ = conn.CloseNow() })
		conn.SetReadLimit(-1)
		return conn, func() event {
			for {
				var frame struct {
					Event, Cursor string
					Data          event
				}
				_, text, err := conn.Read(r.Ctx)
				Check(t, err)
				Check(t, json.Unmarshal(text, &frame))
				cursor, frame.Data.Name = frame.Cursor, frame.Event
				if frame.Event != "heartbeat" {
					return frame.Data
				}
			}
		}
	}
	first, next := dial("last_seen_id=unknown")
	Equal(t, "reason", next().Reason, "unknown_position")
	putAwkward(r.Log)
	for _, payload := range awkward {
		wantPayload(t, next(), payload)
	}
	Check(t, first.Close(websocket.StatusNormalClosure, ""))

	r.PutOn("t")
	second, next := dial("rewind=5&after=" + cursor)
	Equal(t, "seq", next().Seq, 8)
	for i, size := range []int{0, 300, 70_000} { // bursts that share a write, fill several, and are too large for one
		r.Fill(300, kfka.Message{Topic: "t", Payload: bytes.Repeat([]byte("x"), size)})
		for n := range 300 {
			Equal(t, "seq in a burst", int(next().Seq), 9+300*i+n)
		}
	}
	done := make(chan error)
	go func() { done <- r.api.Shutdown(r.Ctx) }()
	_, _, err := second.Read(r.Ctx)
	Equal(t, "close status", websocket.CloseStatus(err), websocket.StatusGoingAway)
	Check(t, <-done)
}

// deferring keeps the status back, as Gin's writer does.
type deferring struct {
	http.ResponseWriter
	status int
}

func (d *deferring) WriteHeader(status int)      { d.status = status }
func (d *deferring) WriteHeaderNow()             { d.ResponseWriter.WriteHeader(d.status) }
func (d *deferring) Unwrap() http.ResponseWriter { return d.ResponseWriter }

func TestWebSocketBehindAMiddleware(t *testing.T) {
	r := newReplica(t)
	for status, wrap := range map[int]func(http.ResponseWriter) http.ResponseWriter{
		http.StatusSwitchingProtocols: func(w http.ResponseWriter) http.ResponseWriter { return &deferring{ResponseWriter: w} },
		http.StatusNotImplemented:     func(w http.ResponseWriter) http.ResponseWriter { return struct{ http.ResponseWriter }{w} },
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { r.api.ServeHTTP(wrap(w), req) }))
		t.Cleanup(server.Close)
		conn, response, err := websocket.Dial(r.Ctx, server.URL+"/v1/ws", nil) //nolint:bodyclose // Dial closes it
		if response == nil {
			t.Fatal(err)
		}
		Equal(t, "status", response.StatusCode, status)
		if err == nil {
			_, _, err = conn.Read(r.Ctx)
			Check(t, errors.Join(err, conn.CloseNow()))
		}
	}
}

func TestLastEventIDOverridesTheURLOnAnyReplica(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		a, b := serve(New(t, s.Open()), byUser), serve(New(t, s.Open()), byUser)
		a.Put(of("ada", "1"), of("ada", "2"), of("ada", "3"))
		cursor := a.stream("rewind=2").wantSeqs(2).cursor
		b.PutOn("t")
		b.stream("rewind=1", "Last-Event-ID", cursor).wantSeqs(3, 4)
		b.stream("rewind=1", "Last-Event-ID", "1").wantSeqs(2, 3, 4)

		Check(t, a.Clear(a.Ctx))
		a.PutOn("t")
		b.stream("", "Last-Event-ID", cursor).wantReset("history_lost").wantSeqs(5)
	})
}

func TestHeartbeatsKeepAQuietFilterFromLosingHistory(t *testing.T) {
	r := newReplica(t, kfkahttp.WithHeartbeat(5*time.Millisecond))
	s := r.stream("topic=quiet")
	r.PutOn("busy", "busy")
	for want := r.get("messages").Cursor; s.cursor != want; {
		_, err := s.block()
		Check(t, err)
	}
	Check(t, r.Clear(r.Ctx))
	r.PutOn("quiet")
	r.stream("topic=quiet", "Last-Event-ID", s.cursor).wantSeqs(3)
}

func TestReplacedLogGivesAReset(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		db, r := l.DB(t), serve(l.Manager(t), byUser)
		r.PutOn("t", "t", "t")
		cursor := r.get("messages").Cursor

		// Restored to its first message, it grows past the cursor.
		testdb.Exec(t, db, "DELETE FROM "+l.Table("messages")+" WHERE seq > 1")
		testdb.Exec(t, db, "UPDATE "+l.Table("head")+" SET seq = 1, total_count = 1")
		grown := Seqs(r.PutOn("t", "t", "t")) // where the counter has gone on, the cursor's place is a hole
		r.stream("rewind=1", "Last-Event-ID", cursor).wantReset("unknown_position").wantSeqs(grown[2])

		connected := r.stream("after=0").wantSeqs(append([]int64{1}, grown...)...)
		l.Drop(t, db)
		recreated := serve(l.Manager(t), byUser)
		recreated.PutOn("t", "t", "t", "t", "t")
		recreated.stream("rewind=1", "Last-Event-ID", cursor).wantReset("unknown_position").wantSeqs(5)
		connected.wantReset("unknown_position").wantSeqs(1)
	})
}

func TestStalledClientIsCutOffAndResumes(t *testing.T) {
	r := newReplica(t, kfkahttp.WithClientTimeout(50*time.Millisecond), kfkahttp.WithMaxStreams(1))
	stalled := r.stream("")
	const count = 200 // far more than the sockets hold
	r.Fill(count, kfka.Message{Topic: "t", Payload: bytes.Repeat([]byte("x"), 100<<10)})
	Eventually(t, "its place is free", func() bool { return r.get("ws").Status == http.StatusUpgradeRequired })
	var got int64
	var cursor string
	for e, err := stalled.block(); err == nil; e, err = stalled.block() {
		got, cursor = max(got, e.Seq), stalled.cursor
	}
	serve(r.Log, byUser).stream("", "Last-Event-ID", cursor).wantSeqs(Range(got+1, count)...)
}

func TestStalledClientDoesNotHoldUpAShutdown(t *testing.T) {
	r := newReplica(t, kfkahttp.WithClientTimeout(time.Hour))
	r.Fill(200, kfka.Message{Topic: "t", Payload: bytes.Repeat([]byte("x"), 100<<10)})
	r.stream("after=0").wantSeqs(1)
	time.Sleep(200 * time.Millisecond) // for the sockets to fill; the test holds either way
	Check(t, r.api.Shutdown(r.Ctx))
}

func TestStreamsEndCleanly(t *testing.T) {
	ends := func(s *events) {
		t.Helper()
		_, err := s.untilEnd()
		WantError(t, err, io.EOF)
	}
	r := newReplica(t, kfkahttp.WithMaxStreams(1))
	s := r.stream("")
	r.get("stream").want(t, 200, "limit of 1 streams\nretry: ")
	Check(t, r.server.Config.Shutdown(r.Ctx))
	ends(s)

	ends(serve(r.Log, func(r *http.Request) (kfkahttp.Grant, error) {
		g, err := kfkahttp.AllowAll(r)
		g.Expires = time.Now().Add(200 * time.Millisecond)
		return g, err
	}).stream(""))
}

func TestAbandonedClientsLeaveNothingBehind(t *testing.T) {
	store := memory.New()
	r := serve(New(t, store), byUser)
	r.Fill(300, kfka.Message{Topic: "t", Payload: make([]byte, 100)})
	descriptors := func() int {
		open, _ := os.ReadDir("/proc/self/fd") // none where there is no such folder
		return len(open)
	}
	const yetToStart = 20 // of the Manager's own goroutines, at most
	goroutines := runtime.NumGoroutine() + yetToStart
	files := descriptors()
	heap := Heap()
	for range 10 {
		var conns []net.Conn
		for i := range 500 {
			conn, err := new(net.Dialer).DialContext(r.Ctx, "tcp", r.server.Listener.Addr().String())
			Check(t, err)
			_, err = fmt.Fprintf(conn, "GET /v1/stream?rewind=%d HTTP/1.1\r\nHost: x\r\n\r\n", i%2*300)
			Check(t, err)
			conns = append(conns, conn)
		}
		for _, conn := range conns {
			_, err := conn.Read(make([]byte, 1))
			Check(t, err)
			Check(t, conn.Close())
		}
	}
	Eventually(t, "all is as before", func() bool { return runtime.NumGoroutine() <= goroutines && descriptors() <= files })
	// A Manager keeps recent messages only while it has subscriptions.
	r.Fill(100, kfka.Message{Topic: "t", Payload: make([]byte, 100<<10)})
	Check(t, r.Clear(r.Ctx))
	Eventually(t, "the heap is as before", func() bool { return Heap()-heap < 5<<20 })
}

func TestIdleStreamSurvivesNginx(t *testing.T) {
	r := newReplica(t, kfkahttp.WithHeartbeat(time.Second))
	r.server.URL = testweb.Nginx(t, r.server.URL, "proxy_read_timeout 2s;")
	s := r.stream("")
	for range 5 { // the opening heartbeat, and twice nginx's timeout
		_, err := s.block()
		Check(t, err)
	}
	r.PutOn("t")
	s.wantSeqs(1)
}
