package kfkatest_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"testing"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkatest"
	"github.com/kfka-go/eventlog/predicate"
)

func Example() {
	t := &exampleTest{} // in a test, this is your *testing.T
	defer t.end()

	m := kfkatest.New(t)
	orders := kfkatest.Collect(t, m, predicate.Topic("orders"))
	refunds := kfkatest.Collect(t, m, predicate.Topic("refunds"))

	// The code under test.
	if _, err := m.Publish(t.Context(), kfka.Message{Topic: "orders", Key: "42", Type: "placed"}); err != nil {
		t.Fatal(err)
	}

	order := orders.Wait(1)[0]
	fmt.Println("order", order.Key, order.Type)
	fmt.Println("refunds:", len(refunds.All()))
	// Output:
	// order 42 placed
	// refunds: 0
}

// exampleTest stands in for the *testing.T that an example does not get.
type exampleTest struct {
	testing.TB
	cleanups []func()
}

func (*exampleTest) Helper()                           {}
func (*exampleTest) Context() context.Context          { return context.Background() }
func (*exampleTest) Error(args ...any)                 { log.Panic(args...) }
func (*exampleTest) Fatal(args ...any)                 { log.Panic(args...) }
func (*exampleTest) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
func (t *exampleTest) Cleanup(cleanup func())          { t.cleanups = append(t.cleanups, cleanup) }

func (t *exampleTest) end() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}
