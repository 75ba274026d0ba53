package ledger_test

import (
	"context"
	"fmt"
	"log"

	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/store/ledger"
	"github.com/kfka-go/eventlog/store/memory"
)

// slowestPosition returns the Seq that every consumer has passed.
func slowestPosition(ctx context.Context, consumers ledger.Store) (int64, error) {
	seq, _, err := consumers.LowestPosition(ctx)
	return seq, err
}

func Example() {
	ctx := context.Background()
	consumers := memory.New().Abilities().Ledger

	// Package consumer writes groups like this one; the definition is opaque to the store.
	err := consumers.Update(ctx, "billing", func(book contract.Book) error {
		group := book.Group()
		group.Definition = "every order"
		group.Partitions = []contract.Partition{
			{Position: contract.Position{Seq: 42}},
			{Position: contract.Position{Seq: 17}},
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(slowestPosition(ctx, consumers))
	// Output: 17 <nil>
}
