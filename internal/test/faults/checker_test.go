//go:build linux

package faults

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testserver"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/store/memory"
)

// faulty is a store that mistreats its third append, or the first page of a reader.
type faulty struct {
	*memory.Store
	appends int
	write   func([]contract.Record) []contract.Record
	read    func([]contract.Record) []contract.Record
}

func (s *faulty) Commit(ctx context.Context, c contract.Commit) (int64, error) {
	s.appends++
	if s.appends == 3 && s.write != nil {
		c.Records = s.write(slices.Clone(c.Records))
	}
	return s.Store.Commit(ctx, c)
}

func (s *faulty) Read(ctx context.Context, q contract.Query) (contract.Page, error) {
	page, err := s.Store.Read(ctx, q)
	if s.read != nil {
		page.Records = s.read(page.Records)
		s.read = nil
	}
	return page, err
}

// once is a journal that takes one write.
type once struct{ bytes.Buffer }

func (o *once) Write(p []byte) (int, error) {
	n, _ := o.Buffer.Write(p)
	return n, io.EOF
}

func TestCheckerCatchesOneBadMessage(t *testing.T) {
	drop := func(recs []contract.Record) []contract.Record { return slices.Delete(recs, len(recs)-1, len(recs)) }
	repeat := func(recs []contract.Record) []contract.Record {
		again := recs[len(recs)-1]
		again.ID += " again"
		return append(recs, again)
	}
	swap := func(recs []contract.Record) []contract.Record {
		recs[1], recs[2] = recs[2], recs[1]
		return recs
	}
	run := func(store *faulty) *history {
		store.Store = memory.New()
		var calls bytes.Buffer
		m, h := New(t, recorded{store, &calls}), &history{}
		var delivered once
		for n := range 5 {
			Check(t, publishBatch(m.Ctx, m.Manager, &calls, fmt.Sprint(n), 4))
		}
		WantError(t, listen(m.Ctx, m.Manager, &delivered, 0), io.EOF)
		h.addCalls(calls.Bytes())
		h.listeners = [][]row{parseRows(delivered.Bytes())}
		h.readLog(m)
		return h
	}
	sound := run(&faulty{})
	Check(t, sound.check())
	holed := *sound
	holed.stats.LastSeq++
	miscounted := *sound
	miscounted.stats.Count++
	reused := run(&faulty{})
	reused.addCalls([]byte("try 1\ndone 1 3\n"))
	uncommitted := run(&faulty{})
	uncommitted.addCalls([]byte("call tx 1 0\ncommitted tx\n"))
	sound.calls["1"].called, sound.calls["1"].acknowledged = clock(), clock()+1
	for _, c := range []struct {
		h    *history
		want string
	}{
		{run(&faulty{write: drop}), "lost"}, {run(&faulty{write: repeat}), "repeated"}, {run(&faulty{write: swap}), "reordered: message"},
		{run(&faulty{read: drop}), "delivery"}, {run(&faulty{read: repeat}), "delivery"}, {run(&faulty{read: swap}), "skipped"},
		{sound, "reordered: a call"}, {&holed, "holes"}, {&miscounted, "stats"}, {reused, "reused"}, {uncommitted, "lost"},
	} {
		if err := c.h.check(); !strings.HasPrefix(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

// gapSkipping is a store that claims to have settled all of its rows, so its readers skip gaps.
type gapSkipping struct{ contract.Store }

func (s gapSkipping) State(ctx context.Context) (contract.State, error) {
	st, err := s.Store.State(ctx)
	st.Settled.Seq = st.Last
	return st, err
}

func checkerCatchesSkippedGap(t *testing.T, _ *testserver.Server, l testdb.Log) {
	var calls, laterCalls bytes.Buffer
	slow, quick := New(t, recorded{l.Open(t), &calls}), New(t, recorded{l.Open(t), &laterCalls})
	sound := l.Manager(t).Listen(kept)
	skipping := New(t, gapSkipping{l.Open(t)}, kfka.WithoutSequencing()).Listen(kept)
	Check(t, publishBatch(quick.Ctx, quick.Manager, &laterCalls, fence, 1))

	g := closeGate(t, l, held+"/0")
	published := inBackground(func() error { return publishBatch(slow.Ctx, slow.Manager, &calls, held, 1) })
	g.awaitAppend()
	Check(t, publishBatch(quick.Ctx, quick.Manager, &laterCalls, "later", 1))
	skipping.Wait(2)
	g.open()
	Check(t, <-published)

	h := &history{}
	h.addCalls(calls.Bytes())
	h.addCalls(laterCalls.Bytes())
	h.readLog(quick)
	h.listeners = [][]row{rowsOf(sound.All())}
	Check(t, h.check())
	h.listeners = [][]row{rowsOf(skipping.All())}
	Equal(t, "the checker's answer", fmt.Sprint(h.check()), "skipped: listener 0 was given 3, and not 2 before it")
}

func rowsOf(msgs []kfka.Message) (rows []row) {
	for _, msg := range msgs {
		rows = append(rows, row{msg.Seq, nameIn(msg.Payload)})
	}
	return rows
}
