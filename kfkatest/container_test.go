package kfkatest_test

import (
	"testing"

	"github.com/testcontainers/testcontainers-go"
	tcmysql "github.com/testcontainers/testcontainers-go/modules/mysql"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkatest"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/mysql"
)

// The steps of docs/your-tests.md.
func TestOnAContainer(t *testing.T) {
	testdb.NeedDocker(t)
	ctx := Context(t)
	container, err := tcmysql.Run(ctx, "mysql:8.4")
	testcontainers.CleanupContainer(t, container)
	Check(t, err)
	store, err := mysql.Open(ctx, container.MustConnectionString(ctx))
	Check(t, err)
	t.Cleanup(func() { Check(t, store.Close()) })
	m := kfkatest.NewOn(t, store)

	orders := kfkatest.Collect(t, m, predicate.Topic("orders"))
	_, err = m.Publish(ctx, kfka.Message{Topic: "orders"})
	Check(t, err)
	WantSeqs(t, orders.Wait(1), 1)
}
