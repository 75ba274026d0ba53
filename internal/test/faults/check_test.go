//go:build linux

package faults

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/anishathalye/porcupine"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/store/contract"
	"github.com/kfka-go/eventlog/store/memory"
)

// call is one batch as its publisher saw it. first is 0 if it got no answer.
type call struct {
	name                 string
	size                 int
	first                int64
	called, acknowledged int64
}

// row is a message by its Seq and what its payload says it is.
type row struct {
	seq  int64
	name string
}

type history struct {
	calls     map[string]*call
	noise     int64
	listeners [][]row
	log       []row // read at the end
	head      int64
}

// wholeLines leaves out what a kill has cut short.
func wholeLines(journal []byte) []byte { return journal[:bytes.LastIndexByte(journal, '\n')+1] }

func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64) // a 0 fails the checks
	return n
}

func (h *history) addCalls(journal []byte) {
	if h.calls == nil {
		h.calls = map[string]*call{}
	}
	for line := range strings.Lines(string(wholeLines(journal))) {
		switch f := strings.Fields(line); f[0] {
		case "call":
			h.calls[f[1]] = &call{name: f[1], size: int(number(f[2])), called: number(f[3])}
		case "ack":
			h.calls[f[1]].first, h.calls[f[1]].acknowledged = number(f[2]), number(f[3])
		default:
			h.noise++
		}
	}
}

func parseRows(journal []byte) (rows []row) {
	for line := range strings.Lines(string(wholeLines(journal))) {
		seq, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		rows = append(rows, row{number(seq), name})
	}
	return rows
}

func (h *history) readLog(m Log) {
	for msg, err := range m.Read(m.Ctx, kept) {
		Check(m.T, err)
		h.log = append(h.log, row{msg.Seq, nameIn(msg.Payload)})
	}
	h.head = m.Figures().LastSeq
}

// acknowledged returns those calls in the log's order, and their number of messages.
func (h *history) acknowledged() (calls []*call, messages int) {
	for _, c := range h.calls {
		if c.first > 0 {
			calls, messages = append(calls, c), messages+c.size
		}
	}
	slices.SortFunc(calls, func(a, b *call) int { return cmp.Compare(a.first, b.first) })
	return calls, messages
}

// check returns the first promise that the history breaks.
func (h *history) check() error {
	seqOf := make(map[string]int64, len(h.log))
	for i, r := range h.log {
		if seqOf[r.name] != 0 {
			return fmt.Errorf("repeated: %s is at %d and at %d", r.name, seqOf[r.name], r.seq)
		}
		if seqOf[r.name] = r.seq; i > 0 && r.seq <= h.log[i-1].seq {
			return fmt.Errorf("reordered: %d was read after %d", r.seq, h.log[i-1].seq)
		}
	}
	accounted := 0
	for _, c := range h.calls {
		first := cmp.Or(c.first, seqOf[c.name+"/0"]) // without an answer: all, or nothing
		for i := range c.size {
			switch got := seqOf[fmt.Sprintf("%s/%d", c.name, i)]; {
			case got == 0 && first == 0:
			case got == 0:
				return fmt.Errorf("lost: message %d of %s", i, c.name)
			case got != first+int64(i):
				return fmt.Errorf("reordered: message %d of %s is at %d, and the batch at %d", i, c.name, got, first)
			default:
				accounted++
			}
		}
	}
	if accounted != len(h.log) || h.head > int64(len(h.log))+h.noise {
		return fmt.Errorf("holes or strays: the head is %d, with %d rows, %d of them published, and %d of noise", h.head, len(h.log), accounted, h.noise)
	}
	for n, got := range h.listeners {
		for i := range max(len(got), len(h.log)) {
			if i >= min(len(got), len(h.log)) || got[i] != h.log[i] {
				return fmt.Errorf("delivery: listener %d differs from the log at its message %d, of %d and %d", n, i, len(got), len(h.log))
			}
		}
	}
	return h.checkOrder()
}

// checkOrder asks whether the log's order is one in which the calls could have
// taken effect, each between its start and its answer.
func (h *history) checkOrder() error {
	model := porcupine.Model{
		Init: func() any { return 0 },
		Step: func(next, _, rank any) (bool, any) { return rank == next, next.(int) + 1 },
	}
	calls, _ := h.acknowledged()
	var latestStart int64
	// Porcupine's memory is quadratic, so it gets windows. The first operation of
	// each stands for all earlier calls, which had all begun by latestStart.
	for window := range slices.Chunk(calls, 4000) {
		operations := []porcupine.Operation{{Call: latestStart, Output: 0, Return: math.MaxInt64}}
		for i, c := range window {
			operations = append(operations, porcupine.Operation{Call: c.called, Output: i + 1, Return: c.acknowledged})
			latestStart = max(latestStart, c.called)
		}
		if !porcupine.CheckOperations(model, operations) {
			return fmt.Errorf("reordered: a call from Seq %d on lies before one that had been answered when it began", window[0].first)
		}
	}
	return nil
}

// faulty is a store that mistreats its third append, or the first page of a reader.
type faulty struct {
	*memory.Store
	appends int
	write   func([]contract.Record) []contract.Record
	read    func([]contract.Record) []contract.Record
}

func (s *faulty) Commit(ctx context.Context, c contract.Commit) (int64, error) {
	if s.appends++; s.appends == 3 && s.write != nil {
		c.Records = s.write(slices.Clone(c.Records))
	}
	return s.Store.Commit(ctx, c)
}

func (s *faulty) Read(ctx context.Context, q contract.Query) (contract.Page, error) {
	page, err := s.Store.Read(ctx, q)
	if s.read != nil {
		page.Records, s.read = s.read(page.Records), nil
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
		m, h := New(t, store), &history{}
		var calls bytes.Buffer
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
	holed.head++
	Equal(t, "a hole is caught", strings.HasPrefix(fmt.Sprint(holed.check()), "holes"), true)
	sound.calls["1"].called, sound.calls["1"].acknowledged = clock(), clock()+1
	for _, c := range []struct {
		h    *history
		want string
	}{
		{run(&faulty{write: drop}), "lost"}, {run(&faulty{write: repeat}), "repeated"}, {run(&faulty{write: swap}), "reordered: message"},
		{run(&faulty{read: drop}), "delivery"}, {run(&faulty{read: repeat}), "delivery"}, {run(&faulty{read: swap}), "delivery"},
		{sound, "reordered: a call"},
	} {
		if err := c.h.check(); !strings.HasPrefix(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
