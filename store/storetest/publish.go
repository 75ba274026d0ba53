package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kfka-go/eventlog/internal/test/testgen"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

var publishTests = []test{
	{"MessagesReadBackExactly", messagesReadBackExactly},
	{"RetryReturnsStoredMessage", retryReturnsStoredMessage},
	{"BatchIsAllOrNothing", batchIsAllOrNothing},
	{"ConcurrentRetriesWriteOnce", concurrentRetriesWriteOnce},
	{"SeqsAreNeverReused", seqsAreNeverReused},
	{"CompressionCanChangeBetweenRuns", compressionCanChange},
}

func wantMessages(f fixture, got, want []kfka.Message) {
	f.Helper()
	WantSeqs(f, got, Seqs(want)...)
	for i := range want {
		if !reflect.DeepEqual(got[i], want[i]) {
			f.Fatalf("message %d:\n got %.300s\nwant %.300s", want[i].Seq, fmt.Sprintf("%+v", got[i]), fmt.Sprintf("%+v", want[i]))
		}
	}
}

func messagesReadBackExactly(f fixture) {
	m, other := f.manager(), f.manager()
	local, remote := m.Listen(predicate.All()), other.Listen(predicate.All())
	longest := strings.Repeat("€", kfka.MaxNameBytes/3)
	many := map[string]string{}
	for i := range kfka.MaxProperties {
		many[fmt.Sprintf("%02d", i)] = strings.Repeat("\x01", kfka.MaxPropertyBytes/kfka.MaxProperties-2)
	}
	sent := m.Put(
		kfka.Message{Topic: "bare"},
		kfka.Message{Topic: longest, Type: longest, ID: longest, Properties: many},
		kfka.Message{Topic: `'; DROP TABLE x; --\`, ID: "😀?", Payload: []byte{0, 0xFF, '\'', '\\', 0x1A}},
		kfka.Message{Topic: "t", ID: "id", Time: time.Date(1, 1, 1, 0, 0, 1, 0, time.UTC)},
		kfka.Message{Topic: "t", ID: "ID", Time: time.Date(9999, 12, 31, 1, 2, 3, 456789999, time.FixedZone("", 3600))},
		kfka.Message{Topic: "t", ID: "id ", Payload: bytes.Repeat([]byte{0}, kfka.DefaultMaxPayload)},
	)
	WantSeqs(f, sent, Range(1, 6)...)
	wantMessages(f, other.History(predicate.All()), sent)
	wantMessages(f, local.All(), sent)
	wantMessages(f, remote.All(), sent)
	for _, want := range sent {
		got, err := other.Get(m.Ctx, want.ID)
		Check(f, err)
		wantMessages(f, []kfka.Message{got}, []kfka.Message{want})
	}
	_, err := m.Get(m.Ctx, "Id")
	WantError(f, err, kfka.ErrUnknownID)
}

func retryReturnsStoredMessage(f fixture) {
	m, other := f.manager(), f.manager(kfka.WithCompression(kfka.Zstd()))
	msg := kfka.Message{ID: "x", Topic: "t", Type: "y", Properties: map[string]string{"k": "v"}, Payload: make([]byte, 500)}
	stored := m.Put(msg)
	Equal(f, "the first is a duplicate", stored[0].Duplicate, false)
	stored[0].Duplicate = true
	wantMessages(f, other.Put(msg), stored)

	fresh := kfka.Message{ID: "new", Topic: "t"}
	mixed := other.Put(fresh, msg, fresh, kfka.Message{Topic: "t"})
	next := mixed[0].Seq // a refused attempt may have left a hole
	WantSeqs(f, mixed, next, 1, next, next+1)
	duplicates := [4]bool{mixed[0].Duplicate, mixed[1].Duplicate, mixed[2].Duplicate, mixed[3].Duplicate}
	Equal(f, "duplicates", duplicates, [4]bool{false, true, true, false})

	for field, change := range map[string]func(*kfka.Message){
		"topic":      func(m *kfka.Message) { m.Topic = "T" },
		"type":       func(m *kfka.Message) { m.Type = "" },
		"key":        func(m *kfka.Message) { m.Key = "k" },
		"properties": func(m *kfka.Message) { m.Properties = nil },
		"payload":    func(m *kfka.Message) { m.Payload = make([]byte, 501) },
	} {
		changed := msg
		change(&changed)
		_, err := other.Publish(m.Ctx, changed)
		WantError(f, err, kfka.ErrIDConflict)
		wantErrorText(f, err, field)
	}
	Equal(f, "count", m.Figures().Count, 3)
}

func batchIsAllOrNothing(f fixture) {
	m := f.manager()
	m.Put(kfka.Message{ID: "taken", Topic: "t"})
	// More rows than one statement takes, with the fault in the last.
	batch := slices.Repeat([]kfka.Message{{Topic: "t"}}, 4500)
	for last, want := range map[*kfka.Message]error{
		{ID: "taken", Topic: "other"}: kfka.ErrIDConflict,
		{}:                            kfka.ErrInvalidMessage,
	} {
		_, err := m.PublishAll(m.Ctx, append(batch, *last))
		WantError(f, err, want)
	}
	_, err := m.PublishAll(m.Ctx, []kfka.Message{{ID: "twice", Topic: "a"}, {ID: "twice", Topic: "b"}})
	WantError(f, err, kfka.ErrIDConflict)
	Equal(f, "last seq", m.Figures().LastSeq, 1)
	published := m.Put(batch...)
	consecutive := Range(published[0].Seq, published[0].Seq+4499)
	WantSeqs(f, published, consecutive...)
	WantSeqs(f, m.History(predicate.All().After(1)), consecutive...)
}

// Each ID is published by several callers of two Managers at once, beside
// callers that conflict or give up, none of which may fail another.
func concurrentRetriesWriteOnce(f fixture) {
	managers := []Log{f.manager(), f.manager()}
	managers[0].Put(kfka.Message{ID: "taken", Topic: "t"})
	const ids, callers = 30, 8
	var seqs [callers][ids]int64
	var wg sync.WaitGroup
	for c := range callers {
		m := managers[c%2]
		wg.Go(func() {
			for i := range ids {
				msg, err := m.Publish(m.Ctx, kfka.Message{ID: fmt.Sprint(i), Topic: "t"})
				seqs[c][i] = msg.Seq
				if err != nil {
					f.Error(err)
				}
			}
		})
		wg.Go(func() {
			for i := range ids / 3 {
				if _, err := m.Publish(m.Ctx, kfka.Message{ID: "taken", Topic: "other"}); !errors.Is(err, kfka.ErrIDConflict) {
					f.Errorf("got %v, want a conflict", err)
				}
				ctx, cancel := context.WithTimeout(m.Ctx, time.Duration(i)*100*time.Microsecond)
				_, _ = m.Publish(ctx, kfka.Message{ID: "taken", Topic: "t"})
				cancel()
			}
		})
	}
	wg.Wait()
	for c := range callers {
		Equal(f, "the Seqs that a caller got", seqs[c], seqs[0])
	}
	WantSeqs(f, managers[1].History(predicate.All().After(1)), seqs[0][:]...)
}

func seqsAreNeverReused(f fixture) {
	m, idle := f.manager(), f.manager()
	idle.PutOn("t")
	first := m.Put(kfka.Message{ID: "again", Topic: "t"}, kfka.Message{Topic: "t"})
	Check(f, m.Clear(m.Ctx))
	Equal(f, "stats", m.Figures(), kfka.Stats{LastSeq: 3})
	WantSeqs(f, idle.PutOn("t"), 4)
	Check(f, m.Clear(m.Ctx))
	Check(f, m.Close(m.Ctx))
	WantSeqs(f, f.manager().Put(kfka.Message{ID: first[0].ID, Topic: "other"}), 5)
}

// halves is a compressor of a user's own, for payloads that are one text twice.
type halves struct{}

func (halves) Name() string { return "halves" }

func (halves) Compress(b []byte) ([]byte, error) {
	if half := b[:len(b)/2]; bytes.Equal(half, b[len(b)/2:]) {
		return half, nil
	}
	return b, nil
}

func (halves) Decompress(b []byte) ([]byte, error) { return bytes.Repeat(b, 2), nil }

func compressionCanChange(f fixture) {
	text := bytes.Repeat([]byte("compress me "), 100)
	packed, err := kfka.Gzip().Compress(text)
	Check(f, err)
	var sent []kfka.Message
	for _, opts := range [][]kfka.Option{
		{kfka.WithCompression(kfka.Gzip())}, nil, {kfka.WithCompression(kfka.Zstd())}, {kfka.WithCompression(halves{})},
	} {
		m := f.manager(opts...)
		before := m.Figures().Bytes
		sent = append(sent, m.Put(kfka.Message{Topic: "t", Payload: text})...)
		Equal(f, "it was stored smaller", m.Figures().Bytes-before < int64(len(text)), opts != nil)
		for _, payload := range [][]byte{nil, {0}, packed, testgen.New(1).Bytes(2000)} {
			sent = append(sent, m.Put(kfka.Message{Topic: "t", Payload: payload})...)
		}
	}
	wantMessages(f, f.manager(kfka.WithDecompression(halves{})).History(predicate.All()), sent)

	m := f.manager()
	got, err := Collect(m.Read(m.Ctx, predicate.All()))
	if len(got) != 15 || err == nil || !strings.Contains(err.Error(), `"halves"`) {
		f.Fatalf("without the compressor: got %d messages and error %v", len(got), err)
	}
}
