package evict_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/memory"
)

func Example() {
	ctx := context.Background()
	m, err := kfka.New(ctx, memory.New(), kfka.WithRetention(evict.Policy{
		MaxAge:      72 * time.Hour,
		TopicMaxAge: map[string]time.Duration{"typing": time.Minute},
		MaxCount:    2,
	}))
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close(ctx)

	if _, err := m.PublishAll(ctx, []kfka.Message{{Topic: "chat"}, {Topic: "chat"}, {Topic: "chat"}}); err != nil {
		log.Fatal(err)
	}
	stats, err := m.Stats(ctx)
	fmt.Println(stats.Count, stats.FirstSeq, stats.LastSeq, err)
	// Output: 2 2 3 <nil>
}
