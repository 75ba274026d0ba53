package kfka_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/memory"
)

func TestRejectedMessagesArePagedByTheirUnpackedSize(t *testing.T) {
	testdb.EachStore(t, func(t *testing.T, s testdb.Stores) {
		const count = 20
		stager, tx := New(t, s.Open(), kfka.WithCompression(kfka.Zstd()), kfka.WithoutSequencing()), s.Begin()
		for i := range count {
			Check(t, stager.PublishTx(stager.Ctx, tx, kfka.Message{ID: fmt.Sprint(i), Topic: "t", Payload: make([]byte, 1<<20)}))
		}
		Check(t, tx.Commit())
		New(t, s.Open(), kfka.WithoutSequencing()).Put(kfka.Message{ID: "0", Topic: "conflicting"})
		m := New(t, s.Open())
		var after int64
		seen := 0
		Eventually(t, "all are listed", func() bool {
			page, err := m.Rejected(m.Ctx, after)
			Check(t, err)
			if len(page) > 8 {
				t.Fatalf("a page has %d messages of 1 MiB", len(page))
			}
			for _, msg := range page {
				after = msg.Seq
				seen++
			}
			return seen == count
		})
	})
}

func TestReadBeforeCountsProperties(t *testing.T) {
	m := New(t, memory.New())
	m.Fill(1000, kfka.Message{Topic: "t", Properties: map[string]string{"text": strings.Repeat("x", 16_000)}})
	page, err := m.ReadBefore(m.Ctx, predicate.All(), 0, 1000)
	Check(t, err)
	if size := len(page) * 16_000; size == 0 || size > 9<<20 {
		t.Fatalf("a page has %d bytes of properties, want about 8 MiB", size)
	}
}
