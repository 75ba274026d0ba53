//go:build linux

package faults

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testserver"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// link is a relay that can treat its open connections differently from new connections.
type link struct {
	host     string
	target   atomic.Pointer[string]
	received atomic.Int64 // bytes from the server

	mu   sync.Mutex
	open map[*circuit]bool
}

// circuit is one connection through a link.
type circuit struct {
	client, server net.Conn
	silent         atomic.Bool
}

func (c *circuit) close() {
	_ = c.client.Close()
	_ = c.server.Close()
}

func newLink(t *testing.T, target string) *link {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	l := &link{host: listener.Addr().String(), open: map[*circuit]bool{}}
	l.leadTo(target)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.relay(client)
		}
	}()
	return l
}

// leadTo sends new connections to another host, and leaves old ones alone.
func (l *link) leadTo(host string) { l.target.Store(&host) }

func (l *link) relay(client net.Conn) {
	server, err := new(net.Dialer).DialContext(context.Background(), "tcp", *l.target.Load())
	if err != nil {
		_ = client.Close()
		return
	}
	c := &circuit{client: client, server: server}
	l.mu.Lock()
	l.open[c] = true
	l.mu.Unlock()
	go c.pump(server, client, new(atomic.Int64))
	c.pump(client, server, &l.received)
	l.mu.Lock()
	delete(l.open, c)
	l.mu.Unlock()
}

// pump passes nothing on in a silent circuit, not even that one side has hung up.
func (c *circuit) pump(to, from net.Conn, count *atomic.Int64) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if c.silent.Load() {
			return
		}
		count.Add(int64(n))
		_, writeErr := to.Write(buffer[:n])
		if err != nil || writeErr != nil {
			c.close()
			return
		}
	}
}

// silence cuts the present connections as a firewall does that has forgotten them.
func (l *link) silence() (hangUp func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var silenced []*circuit
	for c := range l.open {
		c.silent.Store(true)
		silenced = append(silenced, c)
	}
	return func() {
		for _, c := range silenced {
			c.close()
		}
	}
}

func silentConnections(t *testing.T, s *testserver.Server, l testdb.Log) {
	link, publisher := newLink(t, hostOf(s)), l.Manager(t)
	m := at(l, s.At(link.host)).Manager(t)
	delivered := make(chan int64, 1)
	m.Add(predicate.All(), func(_ context.Context, msg kfka.Message) error {
		delivered <- msg.Seq
		return nil
	})
	var readers sync.WaitGroup // the readers fill the pool with idle connections
	for range 12 {
		readers.Go(func() {
			for range 20 {
				_, _ = m.Store().State(m.Ctx)
			}
		})
	}
	readers.Wait()

	hangUp := link.silence()
	defer hangUp()
	start := time.Now()
	publisher.PutOn("t")
	select {
	case seq := <-delivered:
		Equal(t, "the Seq delivered", seq, 1)
		t.Log("went on after", time.Since(start).Round(100*time.Millisecond))
	case <-time.After(20 * time.Second): // less than waiting for each connection in turn would take
		t.Fatal("the listener has stalled")
	}
}

func largeAfterSmall(t *testing.T, s *testserver.Server, l testdb.Log) {
	const small, large, size = 3000, 24, 1 << 20
	network, publisher := newNetwork(t, s), l.Manager(t)
	m := at(l, s.At(network.Listen)).Manager(t)
	// wantTraffic allows for the protocol, and for the small messages beyond a page's end.
	wantTraffic := func(what string, payloads int64) {
		t.Helper()
		if got, most := network.received.Swap(0), payloads+payloads/8+2<<20; got > most {
			t.Errorf("%s: %d KiB travelled, want at most %d", what, got>>10, most>>10)
		}
	}
	live := m.Listen(predicate.All())
	publisher.Fill(small, kfka.Message{Topic: "t", Payload: make([]byte, 50)})
	WantSeqs(t, live.All(), Range(1, small)...)
	var batch []kfka.Message
	for n := range large {
		batch = append(batch, kfka.Message{Topic: fmt.Sprint("t", n%2), Payload: bytes.Repeat([]byte{byte(n)}, size)})
	}
	publisher.Put(batch...)
	WantSeqs(t, live.All(), Range(1, small+large)...)
	wantTraffic("the tail", large*size)

	network.throttle(40)
	for _, filter := range []predicate.Predicate{predicate.All(), predicate.Topic("t", "t0", "t1"), predicate.TopicPrefix("t")} {
		query := contract.Query{Filter: filter, After: small - 10, Through: small + large, MaxRecords: 8192, MaxBytes: 2 << 20}
		page, err := m.Store().Read(m.Ctx, query)
		Check(t, err)
		Equal(t, "messages in the page", len(page.Records), 12)
		Equal(t, "bytes of the second large payload", bytes.Count(page.Records[11].Payload, []byte{1}), size)
		wantTraffic(filter.String(), 2*size)
	}
	network.heal()
	WantSeqs(t, m.History(predicate.All()), Range(1, small+large)...)
	wantTraffic("a replay", large*size)
}
