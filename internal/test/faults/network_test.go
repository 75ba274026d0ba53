//go:build linux

package faults

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testport"
	"github.com/kfka-go/eventlog/internal/test/testserver"
)

// network is a proxy in front of a server.
type network struct {
	*toxiproxy.Proxy
	*link // between the proxy and the server
	t     *testing.T
}

func hostOf(s *testserver.Server) string { return fmt.Sprint("127.0.0.1:", s.Port) }

func newNetwork(t *testing.T, s *testserver.Server) network {
	api := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	link := newLink(t, hostOf(s))
	n := network{toxiproxy.NewProxy(api, "db", fmt.Sprint("127.0.0.1:", testport.Reserve(t)), link.host), link, t}
	Check(t, n.Start())
	t.Cleanup(n.Stop)
	return n
}

func (n network) add(toxic string) {
	_, err := n.Toxics.AddToxicJson(strings.NewReader(toxic))
	Check(n.t, err)
}

func (n network) delay() { n.add(`{"type":"latency","attributes":{"latency":60,"jitter":50}}`) }

// throttle limits each connection, in both directions.
func (n network) throttle(megabitsPerSecond int) {
	for _, stream := range []string{"upstream", "downstream"} {
		n.add(fmt.Sprintf(`{"type":"bandwidth","stream":%q,"attributes":{"rate":%d}}`, stream, megabitsPerSecond*1000/8))
	}
}

// loseReplies lets statements reach the server, and no answer come back.
func (n network) loseReplies() {
	n.add(`{"type":"timeout","stream":"downstream","attributes":{"timeout":0}}`)
}

// heal also closes the connections whose replies were lost.
func (n network) heal() { n.Toxics.ResetToxics(context.Background()) }
