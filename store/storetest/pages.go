package storetest

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/kfka-go/eventlog/internal/test/testgen"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// pagesAreWholeAndBounded reads messages of very different sizes under random limits.
func pagesAreWholeAndBounded(f fixture) {
	g, store := testgen.New(1), f.open()
	m := New(f, store)
	msgs := make([]kfka.Message, 300)
	for i := range msgs {
		fields := g.Fields()
		payload := bytes.Repeat([]byte{byte(i)}, g.IntN(1<<g.IntN(17)))
		msgs[i] = kfka.Message{Topic: fields.Topic, Type: fields.Type, Properties: fields.Properties, Payload: payload}
	}
	msgs = m.Put(msgs...)
	for round := range 30 {
		q := contract.Query{Through: int64(len(msgs)), Backward: g.IntN(2) == 0, NoPayload: g.IntN(4) == 0}
		q.MaxRecords, q.MaxBytes = 1<<g.IntN(10), 1<<(8+g.IntN(12))
		if round%3 > 0 {
			q.Filter = g.Filter(1).Predicate
		}
		what := fmt.Sprintf("round %d (%+v)", round, q)
		var got []kfka.Message
		for limits := q; !q.Done(); {
			page, err := store.Read(m.Ctx, q)
			Check(f, err)
			size := 0
			for i, r := range page.Records {
				if i >= limits.MaxRecords || size >= limits.MaxBytes {
					f.Fatalf("%s: a page goes on after %d records and %d bytes", what, i, size)
				}
				size += r.Size()
				if msg := msgs[r.Seq-1]; r.ID != msg.ID || !r.Time.Equal(msg.Time) || !q.NoPayload && !bytes.Equal(r.Payload, msg.Payload) {
					f.Fatalf("%s: message %d came back as %q of %v, with %d bytes", what, r.Seq, r.ID, r.Time, len(r.Payload))
				}
				got = append(got, msgs[r.Seq-1])
			}
			q = page.Rest
		}
		if q.Backward {
			slices.Reverse(got)
		}
		WantSeqs(f, got, matching(msgs, q.Filter)...)
	}
}

func matching(msgs []kfka.Message, filter predicate.Predicate) (seqs []int64) {
	for _, msg := range msgs {
		property := func(name string) (string, bool) {
			value, ok := msg.Properties[name]
			return value, ok
		}
		if filter.Match(msg.Topic, msg.Type, property) {
			seqs = append(seqs, msg.Seq)
		}
	}
	return seqs
}
