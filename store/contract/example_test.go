package contract_test

import (
	"context"
	"fmt"
	"log"
	"sync/atomic"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/store/memory"
)

// countingStore counts the records that are committed. Embedding gives it
// the other methods of the wrapped store, and its abilities.
type countingStore struct {
	contract.Store
	records atomic.Int64
}

func (s *countingStore) Commit(ctx context.Context, c contract.Commit) (int64, error) {
	first, err := s.Store.Commit(ctx, c)
	if err == nil {
		s.records.Add(int64(len(c.Records)))
	}
	return first, err
}

// A store can wrap another, and override only the methods that it cares about.
func Example() {
	ctx := context.Background()
	store := &countingStore{Store: memory.New()}
	m, err := kfka.New(ctx, store)
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close(ctx)

	if _, err := m.PublishAll(ctx, []kfka.Message{{Topic: "chat"}, {Topic: "orders"}}); err != nil {
		log.Fatal(err)
	}
	fmt.Println("records committed:", store.records.Load())
	// Output: records committed: 2
}
