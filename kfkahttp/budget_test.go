package kfkahttp_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/sync/errgroup"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkahttp"
	"github.com/kfka-go/eventlog/store/memory"
)

// With the least budget, each large request takes a whole share.
var leastBudget = kfkahttp.WithMemoryBudget(1 << 20)

func sized(bytes int) kfka.Message {
	return kfka.Message{Topic: "t", Payload: []byte(strings.Repeat("x", bytes))}
}

func bodyOf(bytes int) string { return `{"topic":"t","payload":"` + strings.Repeat("x", bytes) + `"}` }

// stall sends the start of a request, and reads nothing.
func (r replica) stall(format string, args ...any) net.Conn {
	r.T.Helper()
	conn, err := new(net.Dialer).DialContext(r.Ctx, "tcp", r.server.Listener.Addr().String())
	Check(r.T, err)
	r.T.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, format, args...)
	Check(r.T, err)
	return conn
}

const unfinishedUpload = "POST /v1/messages HTTP/1.1\r\nHost: x\r\nContent-Length: 1000000\r\n\r\n%s"

func statusOn(t *testing.T, conn net.Conn) int {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	Check(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func TestAFullBudgetRefusesOnlyWhatIsLarge(t *testing.T) {
	r := newReplica(t, kfkahttp.WithMemoryWait(100*time.Millisecond))
	r.Put(sized(100 << 10))
	Check(t, r.api.FillBudget(r.Ctx))

	for _, refused := range []answer{r.post(bodyOf(70 << 10)), r.get("messages"), r.get("messages?before=0")} {
		refused.want(t, 503, "no memory")
		Equal(t, "Retry-After", refused.header.Get("Retry-After"), "2")
	}
	r.get("stream?after=0").want(t, 200, "retry: ")

	live := r.stream("")
	r.post(bodyOf(100)).want(t, 200, `"seq":2`)
	live.wantSeqs(2)
	WantSeqs(t, r.get("messages?after=1").Messages, 2)
}

func TestAFullBudgetShortensPagesAndLosesNothing(t *testing.T) {
	const count = 300
	r := newReplica(t)
	r.Fill(count, sized(1<<10))
	Check(t, r.api.FillBudget(r.Ctx))

	page := r.get("messages?limit=1000")
	if len(page.Messages) == count {
		t.Fatalf("the page has all %d messages, want fewer", count)
	}
	forwards := page.Messages
	for page.More {
		page = r.get("messages?limit=1000&after=" + page.Cursor)
		forwards = append(forwards, page.Messages...)
	}
	WantSeqs(t, forwards, Range(1, count)...)

	var backwards []kfka.Message
	page = r.get("messages?limit=1000&before=0")
	for page.Before > 0 {
		backwards = append(page.Messages, backwards...)
		page = r.get(fmt.Sprint("messages?limit=1000&before=", page.Before))
	}
	WantSeqs(t, backwards, Range(1, count)...)

	r.stream("after=0").wantSeqs(Range(1, count)...)
	r.stream("rewind=200").wantSeqs(Range(101, count)...)
}

func TestAReplayOfWellCompressedMessagesIsWhole(t *testing.T) {
	r := serve(New(t, memory.New(), kfka.WithCompression(kfka.Zstd())), byUser)
	r.Fill(12, sized(1<<20))
	r.stream("after=0").wantSeqs(Range(1, 12)...)
	Check(t, r.api.AwaitIdleBudget(r.Ctx))
}

func TestASlowBodyIsAnsweredWith408(t *testing.T) {
	r := newReplica(t, kfkahttp.WithClientTimeout(200*time.Millisecond))
	for _, sent := range []int{10, 100 << 10} {
		Equal(t, "status", statusOn(t, r.stall(unfinishedUpload, make([]byte, sent))), 408)
	}
	Check(t, r.api.AwaitIdleBudget(r.Ctx))
}

// patientReplica cuts off a client only for holding memory that another request waits for.
func patientReplica(t *testing.T, stallTimeout time.Duration) replica {
	longWait, longTimeout := kfkahttp.WithMemoryWait(time.Hour), kfkahttp.WithClientTimeout(time.Hour)
	return newReplica(t, leastBudget, longWait, longTimeout, kfkahttp.WithStallTimeout(stallTimeout))
}

func TestAStalledUploadGivesWayToAWaitingOne(t *testing.T) {
	r := patientReplica(t, 200*time.Millisecond)
	stalled := r.stall(unfinishedUpload, make([]byte, 100<<10))
	Eventually(t, "the upload holds its share", r.api.HoldsAWholeShare)
	r.post(bodyOf(100<<10)).want(t, 200, `"seq":1`)
	Equal(t, "status", statusOn(t, stalled), 408)
}

func TestAStalledReaderGivesWayToAWaitingOne(t *testing.T) {
	for _, route := range []string{"messages", "stream", "ws"} {
		t.Run(route, func(t *testing.T) {
			r := patientReplica(t, 200*time.Millisecond)
			other := kfka.Message{Topic: "other", Payload: bytes.Repeat([]byte("x"), 100<<10)}
			huge := kfka.Message{Topic: "t", Payload: make([]byte, 3<<20)} // as JSON, far more than the sockets hold
			r.Put(other, huge)
			target := "/v1/" + route + "?after=1"
			if route == "ws" {
				conn, _, err := websocket.Dial(r.Ctx, r.server.URL+target, nil) //nolint:bodyclose // the library has closed it
				Check(t, err)
				defer func() { _ = conn.CloseNow() }()
			} else {
				r.stall("GET %s HTTP/1.1\r\nHost: x\r\n\r\n", target)
			}
			Eventually(t, "the reader holds its share", r.api.HoldsAWholeShare)
			WantSeqs(t, r.get("messages?topic=other").Messages, 1)
			Check(t, r.api.AwaitIdleBudget(r.Ctx))
		})
	}
}

func TestRequestsLargerThanTheBudgetTakeTurns(t *testing.T) {
	const clients = 8
	r := patientReplica(t, time.Hour)
	r.Fill(3, sized(1<<20))
	var group errgroup.Group
	for range clients {
		publish := r.request("POST", "messages", bodyOf(1<<20))
		read, readBack := r.request("GET", "messages", ""), r.request("GET", "messages?before=0", "")
		for _, req := range []*http.Request{publish, read, readBack} {
			group.Go(func() error {
				response, err := r.server.Client().Do(req)
				if err != nil {
					return err
				}
				defer response.Body.Close()
				if response.StatusCode != http.StatusOK {
					return fmt.Errorf("%s %s: got %s, want 200", req.Method, req.URL, response.Status)
				}
				_, err = io.Copy(io.Discard, response.Body)
				return err
			})
		}
	}
	r.stream("after=0").wantSeqs(Range(1, 3+clients)...)
	Check(t, group.Wait())
	Check(t, r.api.AwaitIdleBudget(r.Ctx))
}

func TestABodyMayBeLongerThanItsStatedLength(t *testing.T) {
	r := newReplica(t)
	for _, stated := range []int64{-1, 10, 100 << 10} { // unknown, or from before a middleware unpacked it
		req, response := r.request("POST", "messages", bodyOf(1<<20)), httptest.NewRecorder()
		req.ContentLength = stated
		r.api.ServeHTTP(response, req)
		Equal(t, fmt.Sprint("the status with a length of ", stated), response.Code, 200)
	}
	Check(t, r.api.AwaitIdleBudget(r.Ctx))
}
