package upgrade

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/producer"
	"github.com/kfka-go/eventlog/transfer"
)

func TestProducerSendsTheOldSpill(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		old := startOld(t, l)
		dir := t.TempDir()
		sent := ask[kfka.Message](old, "put", "a", "spilled") // as if only its answer had been lost
		old.do("spill", dir, "a", "b", "c")
		old.kill()

		m := l.Manager(t)
		sender, err := producer.New(m.Ctx, m.Manager, producer.Options{SpillDir: dir, SpillMode: producer.Durable})
		Check(t, err)
		Check(t, sender.Close(m.Ctx))
		Equal(t, "dropped messages", sender.Stats().Dropped, 0)
		got := m.History(everything)
		wantSame(t, "IDs", ids(got), []string{"a", "b", "c"})
		wantSame(t, "payload bytes", got[2].Payload, sent.Payload)
		Equal(t, "properties", fmt.Sprint(got[2].Properties), fmt.Sprint(sent.Properties))
	})
}

func TestTransferResumesFromItsCheckpoint(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		old := startUsed(t, l)
		file := filepath.Join(t.TempDir(), "orders.jsonl")
		checkpoint := file + ".checkpoint"
		old.do("transfer", file, checkpoint)
		old.do("fill", 3, "orders")
		old.kill()

		m := l.Manager(t)
		m.PutOn("orders")
		_, err := transfer.Task{
			Source:     &transfer.LogSource{Manager: m.Manager, Filter: orders},
			Sinks:      []transfer.Sink{&transfer.FileSink{Path: file}},
			Checkpoint: checkpoint,
		}.Run(m.Ctx)
		Check(t, err)
		text, err := os.ReadFile(file)
		Check(t, err)
		var written []int64
		for line := range strings.Lines(string(text)) {
			var row event
			Check(t, json.Unmarshal([]byte(line), &row))
			written = append(written, row.Seq)
		}
		WantSeqs(t, m.History(orders), written...)
	})
}
