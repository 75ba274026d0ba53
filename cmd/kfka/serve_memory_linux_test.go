package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
)

const (
	// The kernel refuses the server more address space for data than this.
	dataCap = 1 << 30
	// mostResident has room for the default budget, the collector's slack, and the rest of the process.
	mostResident = 640 << 20
)

// cappedServer is the real program in a process of its own.
type cappedServer struct {
	site
	pid int
}

func startCapped(t *testing.T, program string, l testdb.Log) cappedServer {
	t.Helper()
	// Near the cap a server may hang, and the end of this context then kills it.
	cmd := exec.CommandContext(Context(t), program, shell{log: l}.args("serve --listen 127.0.0.1:0")...)
	cmd.Env = []string{"GOMAXPROCS=4", "GOTRACEBACK=none"} // the stack of each thread counts towards the cap
	stderr, err := cmd.StderrPipe()
	Check(t, err)
	Check(t, cmd.Start())
	info := bufio.NewReader(stderr)
	t.Cleanup(func() {
		if rest, _ := io.ReadAll(info); len(rest) > 0 {
			t.Logf("the server printed: %.500s", rest)
		}
		_ = cmd.Wait() // the context has killed it
	})
	Check(t, unix.Prlimit(cmd.Process.Pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: dataCap, Max: dataCap}, nil))
	line, err := info.ReadString('\n')
	Check(t, err)
	url := strings.TrimSpace(strings.TrimPrefix(line, "serving on "))
	return cappedServer{site{t, url, &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}, cmd.Process.Pid}
}

func (s cappedServer) peakResident() int {
	s.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.pid))
	Check(s.t, err)
	match := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if match == nil {
		s.t.Fatal("the server has died")
	}
	kibibytes, err := strconv.Atoi(string(match[1]))
	Check(s.t, err)
	return kibibytes << 10
}

func (s cappedServer) wantWithinBudget() {
	s.t.Helper()
	if peak := s.peakResident(); peak > mostResident {
		s.t.Fatalf("the server had %d MiB resident, want at most %d", peak>>20, mostResident>>20)
	}
}

// crowd runs clients at once until each has stalled, and leaves their connections open.
// A client's errors are left out, since the server may refuse or cut off any of them.
func (s cappedServer) crowd(count int, client func(i int, conn net.Conn)) {
	s.t.Helper()
	ctx := Context(s.t)
	var clients sync.WaitGroup
	for i := range count {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", strings.Trim(strings.TrimPrefix(s.url, "http:"), "/"))
		Check(s.t, err)
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		clients.Go(func() { client(i, conn) })
	}
	clients.Wait()
	Check(s.t, ctx.Err())
}

// insist repeats a request for as long as the server says to try again.
func (s cappedServer) insist(method, path, body string) {
	s.t.Helper()
	Eventually(s.t, method+" "+path+" is answered", func() bool {
		req, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
		Check(s.t, err)
		response, err := s.client.Do(req)
		if err != nil { // a refusal can overtake the body
			s.wantWithinBudget()
			return false
		}
		defer response.Body.Close()
		if response.StatusCode == http.StatusServiceUnavailable {
			return false
		}
		Equal(s.t, "status", response.StatusCode, http.StatusOK)
		_, err = io.Copy(io.Discard, response.Body)
		return err == nil
	})
}

const (
	historyMessages = 800
	historyPayload  = 128 << 10
)

func stallUploads(s cappedServer) {
	const size = 16 << 20
	allButOne := bytes.Repeat([]byte(" "), size-1)
	s.crowd(300, func(_ int, conn net.Conn) {
		fmt.Fprintf(conn, "POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", size)
		_, _ = conn.Write(allButOne)
	})
}

// stallReader asks for something, and stops reading after its first few KiB.
func stallReader(conn net.Conn, target, headers string) {
	fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: localhost\r\n%s\r\n", target, headers)
	_, _ = io.CopyN(io.Discard, conn, 4<<10)
}

func stallPages(s cappedServer) {
	s.crowd(200, func(i int, conn net.Conn) {
		starts := []string{fmt.Sprint("after=", 3*i), fmt.Sprint("before=", historyMessages-3*i)}
		stallReader(conn, "/v1/messages?limit=1000&"+starts[i%2], "Connection: close\r\n")
	})
}

// stallReplays begins each replay at a place of its own, so that they share little.
func stallReplays(s cappedServer) {
	const upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n" +
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
	s.crowd(200, func(i int, conn net.Conn) {
		if i%2 == 0 {
			stallReader(conn, fmt.Sprint("/v1/stream?after=", 3*i), "Connection: close\r\n")
		} else {
			stallReader(conn, fmt.Sprint("/v1/ws?after=", 3*i), upgrade)
		}
	})
}

func TestServeOutlivesStalledClientsUnderAMemoryCap(t *testing.T) {
	if testing.Short() {
		t.Skip("it moves much data")
	}
	program := buildAsInTheImage(t)
	l := testdb.SQLite(t)
	m := l.Manager(t)
	m.Fill(historyMessages, kfka.Message{Topic: "t", Payload: bytes.Repeat([]byte("x"), historyPayload)})
	for name, stall := range map[string]func(cappedServer){"uploads": stallUploads, "pages": stallPages, "replays": stallReplays} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startCapped(t, program, l)
			stall(s)
			s.wantWithinBudget()
			s.want("POST", "v1/messages", `{"topic":"small"}`, nil, 200, `"seq"`)
			s.insist("POST", "v1/messages", `{"topic":"large","payload":"`+strings.Repeat("x", 1<<20)+`"}`)
			s.insist("GET", "v1/messages", "")
			s.wantWithinBudget()
			t.Logf("peak resident memory: %d MiB", s.peakResident()>>20)
		})
	}
}
