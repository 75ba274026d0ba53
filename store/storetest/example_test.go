package storetest_test

import (
	"testing"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/memory"
	"github.com/kfka-go/eventlog/store/storetest"
)

// newLog creates an empty log. A store on a database would create tables here,
// and would connect anew in each call of open.
func newLog(*testing.T) (open func() kfka.MessageStore) {
	store := memory.New()
	return func() kfka.MessageStore {
		return storetest.WithTransactions(store, func() kfka.Tx { return store.Begin() })
	}
}

// The suite needs a *testing.T, so call it from a test function in the store's own package.
func Example() {
	testConformance := func(t *testing.T) {
		storetest.Run(t, newLog)
	}
	_ = testConformance // in a real package this is func TestConformance(t *testing.T)
}
