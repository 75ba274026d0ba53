//go:build linux

package faults

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/anishathalye/porcupine"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
)

// call is one batch as its publisher saw it. first is 0 if it got no answer.
type call struct {
	name                 string
	size                 int
	first                int64
	called, acknowledged int64
	committed            bool // the batch's transaction has committed, so the batch must be in the log even without a Seq
}

// row is a message by its Seq and what its payload says it is.
type row struct {
	seq  int64
	name string
}

type history struct {
	calls     map[string]*call
	numbers   numbers
	listeners [][]row
	log       []row      // read at the end
	stats     kfka.Stats // at the end, when the log has nothing else
	bytes     int64      // the size of the log's messages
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
			answered := h.calls[f[1]]
			answered.first = number(f[2])
			answered.acknowledged = number(f[3])
		case "committed":
			h.calls[f[1]].committed = true
		default:
			h.numbers.add(f)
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

// noProperties is what a message without properties has stored in their place.
const noProperties = "{}"

func (h *history) readLog(m Log) {
	for msg, err := range m.Read(m.Ctx, kept) {
		Check(m.T, err)
		h.log = append(h.log, row{msg.Seq, nameIn(msg.Payload)})
		h.bytes += int64(len(msg.ID) + len(msg.Topic) + len(noProperties) + len(msg.Payload))
	}
	h.stats = m.Figures()
}

// acknowledged returns the answered calls in the log's order, and their number of messages.
func (h *history) acknowledged() (calls []*call, messages int) {
	for _, c := range h.calls {
		if c.first > 0 {
			calls = append(calls, c)
			messages += c.size
		}
	}
	slices.SortFunc(calls, func(a, b *call) int { return cmp.Compare(a.first, b.first) })
	return calls, messages
}

// check returns the first promise that the history breaks.
func (h *history) check() error {
	return cmp.Or(h.checkCalls(), h.checkListeners(), h.numbers.check(h.stats.LastSeq), h.checkStats(), h.checkOrder())
}

// checkCalls asks whether the log has each batch once and whole, and nothing else.
func (h *history) checkCalls() error {
	seqOf := make(map[string]int64, len(h.log))
	for i, r := range h.log {
		if seqOf[r.name] != 0 {
			return fmt.Errorf("repeated: %s is at %d and at %d", r.name, seqOf[r.name], r.seq)
		}
		seqOf[r.name] = r.seq
		if i > 0 && r.seq <= h.log[i-1].seq {
			return fmt.Errorf("reordered: %d was read after %d", r.seq, h.log[i-1].seq)
		}
	}
	accounted := 0
	for _, c := range h.calls {
		first := cmp.Or(c.first, seqOf[c.name+"/0"]) // without an answer: all, or nothing
		for i := range c.size {
			switch got := seqOf[fmt.Sprintf("%s/%d", c.name, i)]; {
			case got == 0 && first == 0 && !c.committed:
			case got == 0:
				return fmt.Errorf("lost: message %d of %s", i, c.name)
			case got != first+int64(i):
				return fmt.Errorf("reordered: message %d of %s is at %d, and the batch at %d", i, c.name, got, first)
			default:
				accounted++
			}
		}
	}
	if accounted != len(h.log) {
		return fmt.Errorf("strays: the log has %d rows, and %d of them were published", len(h.log), accounted)
	}
	return nil
}

// checkListeners asks whether each listener got exactly the log.
func (h *history) checkListeners() error {
	for n, got := range h.listeners {
		for i := range min(len(got), len(h.log)) {
			if got[i].seq > h.log[i].seq {
				return fmt.Errorf("skipped: listener %d was given %d, and not %d before it", n, got[i].seq, h.log[i].seq)
			}
			if got[i] != h.log[i] {
				return fmt.Errorf("delivery: listener %d was given %v where the log has %v", n, got[i], h.log[i])
			}
		}
		if len(got) != len(h.log) {
			return fmt.Errorf("delivery: listener %d was given %d messages, and the log has %d", n, len(got), len(h.log))
		}
	}
	return nil
}

func (h *history) checkStats() error {
	want := kfka.Stats{Count: int64(len(h.log)), Bytes: h.bytes}
	if len(h.log) > 0 {
		want.FirstSeq = h.log[0].seq
		want.LastSeq = max(h.log[len(h.log)-1].seq, h.stats.LastSeq) // the last message may have been noise
	}
	if h.stats != want {
		return fmt.Errorf("stats: got %+v, want %+v", h.stats, want)
	}
	return nil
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
	// each window stands for all earlier calls, which had all begun by latestStart.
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
