//go:build linux

package faults

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testport"
	"github.com/kfka-go/eventlog/internal/test/testserver"
)

// cluster is three nodes on loopback.
type cluster struct {
	t     *testing.T
	nodes []*testserver.Server
	ports []int // on which the nodes talk to each other
}

func newCluster(t *testing.T, kind testserver.Kind) cluster {
	if *nodeKills == 0 {
		t.Skip("runs on demand: pass -kills")
	}
	c := cluster{t: t}
	for range 3 {
		c.nodes = append(c.nodes, testserver.New(t, kind))
		c.ports = append(c.ports, testport.Reserve(t))
	}
	return c
}

func (c cluster) peers() string {
	return fmt.Sprintf("127.0.0.1:%d,127.0.0.1:%d,127.0.0.1:%d", c.ports[0], c.ports[1], c.ports[2])
}

// address lists every node, from the nth on.
func (c cluster) address(n int) string {
	return c.nodes[0].At(strings.Join([]string{hostOf(c.nodes[n]), hostOf(c.nodes[(n+1)%3]), hostOf(c.nodes[(n+2)%3])}, ","))
}

// holds reports whether a query on a node answers true.
func holds(s *testserver.Server, query string) (yes bool) {
	db, err := s.Log("").Connect()
	if err != nil {
		return false
	}
	defer db.Close()
	return db.QueryRowContext(context.Background(), query).Scan(&yes) == nil && yes
}

// endure stops appends in flight before each kill. writer returns a node that takes writes.
func (c cluster) endure(writer func(kill int) *testserver.Server, rejoin func(*testserver.Server)) {
	// Each address begins with another node, so every node that takes writes has writers.
	crew := newCrew(c.t, writer(0).Log("faults"), c.address(0), c.address(1), c.address(2))
	var recoveries []time.Duration
	for kill := range *nodeKills {
		node := writer(kill)
		crew.direct = node.Log("faults")
		for _, f := range crew.numberFaults() {
			crew.awaitProgress(clock())
			f.inject(func() { time.Sleep(300 * time.Millisecond) })
		}
		crew.awaitProgress(clock())
		node.Kill()
		killed := clock()
		crew.awaitProgress(killed)
		recoveries = append(recoveries, time.Duration(clock()-killed).Round(100*time.Millisecond))
		rejoin(node)
	}
	crew.direct = writer(0).Log("faults")
	slices.Sort(recoveries)
	c.t.Logf("%d acknowledged messages, and none lost, repeated or reordered; all publishers were back after %v", crew.finish(), recoveries)
}

func TestGroupReplication(t *testing.T) {
	t.Run("SinglePrimary", func(t *testing.T) { groupReplication(t, true) })
	t.Run("MultiPrimary", func(t *testing.T) { groupReplication(t, false) })
}

func groupReplication(t *testing.T, singlePrimary bool) {
	c := newCluster(t, testserver.MySQL)
	const online = "SELECT COUNT(*) = %d FROM performance_schema.replication_group_members WHERE member_state = 'ONLINE'"
	members := 0
	join := func(s *testserver.Server) {
		s.Restart()
		Check(t, s.Exec("CHANGE REPLICATION SOURCE TO SOURCE_USER = 'root' FOR CHANNEL 'group_replication_recovery'"))
		if members == 0 {
			Check(t, s.Exec("SET GLOBAL group_replication_bootstrap_group = ON"))
		}
		Eventually(t, "the node joins", func() bool { return s.Exec("START GROUP_REPLICATION") == nil })
		Check(t, s.Exec("SET GLOBAL group_replication_bootstrap_group = OFF"))
		members = min(members+1, 3)
		Eventually(t, "the node is online", func() bool { return holds(s, fmt.Sprintf(online, members)) })
	}
	for i, s := range c.nodes {
		s.Restart() // makes the database, before the node becomes read-only
		s.Kill()
		s.Flags = []string{
			"--super-read-only",
			fmt.Sprint("--server-id=", i+1),
			"--gtid-mode=ON",
			"--enforce-gtid-consistency",
			"--report-host=127.0.0.1",
			"--plugin-load-add=group_replication.so",
			"--group-replication-group-name=aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa",
			"--group-replication-start-on-boot=OFF",
			fmt.Sprint("--group-replication-local-address=127.0.0.1:", c.ports[i]),
			"--group-replication-group-seeds=" + c.peers(),
			"--group-replication-ip-allowlist=127.0.0.1",
			"--group-replication-member-expel-timeout=0",
			"--group-replication-message-cache-size=128M",
			fmt.Sprint("--group-replication-single-primary-mode=", singlePrimary),
			fmt.Sprint("--group-replication-enforce-update-everywhere-checks=", !singlePrimary),
		}
		s.NoSetUp = true
		join(s)
	}
	primary := func(kill int) *testserver.Server {
		if !singlePrimary {
			return c.nodes[kill%3]
		}
		return c.nodes[slices.IndexFunc(c.nodes, func(s *testserver.Server) bool { return holds(s, "SELECT NOT @@read_only") })]
	}
	c.endure(primary, join)
}

func TestGalera(t *testing.T) {
	c := newCluster(t, testserver.MariaDB)
	const library = "/usr/lib/galera/libgalera_smm.so"
	if _, err := os.Stat(library); err != nil {
		testdb.Missing(t, "install galera-4: %v", err)
	}
	members := 0
	join := func(s *testserver.Server) {
		s.Restart()
		members = min(members+1, 3)
		const synced = "SELECT COUNT(*) = 2 FROM information_schema.global_status " +
			"WHERE (variable_name, variable_value) IN (('WSREP_LOCAL_STATE', '4'), ('WSREP_CLUSTER_SIZE', '%d'))"
		Eventually(t, "the node is synced", func() bool { return holds(s, fmt.Sprintf(synced, members)) })
	}
	for i, s := range c.nodes {
		s.Restart() // makes the database
		s.Kill()
		const providerOptions = "gmcast.listen_addr=tcp://127.0.0.1:%d;ist.recv_addr=127.0.0.1:%d;pc.recovery=false"
		flags := []string{
			"--wsrep-on",
			"--wsrep-provider=" + library,
			"--binlog-format=ROW",
			"--innodb-autoinc-lock-mode=2",
			"--wsrep-sst-method=rsync",
			"--wsrep-cluster-address=gcomm://" + c.peers(),
			fmt.Sprint("--wsrep-node-address=127.0.0.1:", c.ports[i]),
			fmt.Sprint("--wsrep-node-name=node", i),
			fmt.Sprint("--wsrep-sst-receive-address=127.0.0.1:", testport.Reserve(t)),
			"--wsrep-provider-options=" + fmt.Sprintf(providerOptions, c.ports[i], testport.Reserve(t)),
		}
		s.Flags = flags
		s.NoSetUp = true
		if i == 0 {
			s.Flags = append(slices.Clone(flags), "--wsrep-new-cluster")
		}
		join(s)
		s.Flags = flags
	}
	c.endure(func(kill int) *testserver.Server { return c.nodes[kill%3] }, join)
}
