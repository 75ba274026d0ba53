//go:build linux

package main

import (
	"testing"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testserver"
)

func TestDoctorNamesSettingsThatLoseOrRefuseMessages(t *testing.T) {
	type fault struct {
		cause, cure []string
		report      string
	}
	mysqlFamily := func(isolation, readOnly, semiSync string) []fault {
		return []fault{
			{
				cause:  []string{"SET GLOBAL binlog_format = STATEMENT, GLOBAL " + isolation + " = 'READ-COMMITTED'"},
				cure:   []string{"SET GLOBAL binlog_format = ROW"},
				report: `"binlog_format","value":"STATEMENT","ok":false`,
			},
			{
				cause:  []string{"SET GLOBAL " + readOnly + " = ON"},
				cure:   []string{"SET GLOBAL " + readOnly + " = OFF"},
				report: `"transaction_read_only","value":"1","ok":false`,
			},
			{
				cause: []string{
					"SET GLOBAL " + semiSync + "_timeout = 1, GLOBAL " + semiSync + "_enabled = ON",
					"CREATE TABLE unconfirmed (n INT PRIMARY KEY)",
				},
				report: `"semi-sync","value":"OFF, with 0 replicas","ok":false`,
			},
			{
				cure:   []string{"SET GLOBAL " + semiSync + "_enabled = OFF"},
				report: `"semi-sync timeout","value":"1 ms","ok":false`,
			},
		}
	}
	for _, c := range []struct {
		kind   testserver.Kind
		flags  []string
		faults []fault
	}{
		{testserver.MySQL, []string{"--plugin-load-add=semisync_source.so"},
			mysqlFamily("transaction_isolation", "transaction_read_only", "rpl_semi_sync_source")},
		{testserver.MariaDB, []string{"--log-bin", "--sync-binlog=1"}, mysqlFamily("tx_isolation", "tx_read_only", "rpl_semi_sync_master")},
		{testserver.Postgres, nil, []fault{{
			cause:  []string{"ALTER SYSTEM SET synchronous_standby_names = 'ANY 2 (a, b)'", "SELECT pg_reload_conf(), pg_sleep(0.1)"},
			cure:   []string{"ALTER SYSTEM RESET ALL", "SELECT pg_reload_conf(), pg_sleep(0.1)"},
			report: `"synchronous standbys","value":"0 of 2","ok":false`,
		}}},
	} {
		t.Run(c.kind.Name, func(t *testing.T) {
			s := testserver.New(t, c.kind)
			s.Flags = c.flags
			s.Restart()
			sh := shell{t: t, log: s.Log("test")}
			sh.run("migrate", 0, "")
			for _, f := range c.faults {
				Check(t, s.Exec(f.cause...))
				sh.run("doctor --json", 1, f.report)
				Check(t, s.Exec(f.cure...))
			}
			sh.run("doctor", 0, "ok")
		})
	}
}
