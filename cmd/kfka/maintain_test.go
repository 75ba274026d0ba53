package main

import (
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
)

func TestMigratePrintsTheScriptFromAVersion(t *testing.T) {
	sh := shell{t: t, log: testdb.SQLite(t)}
	sh.run("migrate --print --from 1", 0, "DROP COLUMN total_size")
	sh.run("migrate --from 1", 2, "--from needs --print")
	sh.run("migrate --print --from 1 --index user", 2, "takes no --index")
	sh.run("migrate --print --from 99", 2, "a schema version up to")
}
