package kfkahttp

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"github.com/kfka-go/eventlog/kfka"
)

// cursor is a position as clients hold it. It is not secret and not signed: it
// says only where to begin, and the grant says what may be seen from there.
type cursor struct {
	kfka.Position
	// Checksums of the log's identity, and of the ID at Seq, or 0 if that message had been
	// evicted. The first tells a recreated log, the second a log that was restored
	// and has grown past Seq again.
	log, anchor uint32
}

const (
	cursorPrefix = "k1"
	// A cursor has up to cursorNumbers numbers. Pairs of zeros at its end are left out, down to leastNumbers.
	cursorNumbers = 8
	leastNumbers  = 4
	cursorBase    = 36
)

func checksum(parts ...string) uint32 {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\n")))
	return binary.BigEndian.Uint32(sum[:])
}

// anchor mixes in the log's random identity, which no client knows, because the
// message may be one that the client must not learn of.
func anchor(logID, id string) uint32 {
	if id == "" {
		return 0
	}
	return checksum(logID, id)
}

func (c cursor) append(b []byte) []byte {
	b = append(b, cursorPrefix...)
	all := [cursorNumbers]int64{
		int64(c.log), int64(c.anchor), c.Seq, c.Excused, c.Replay.Through, c.Replay.Excused, c.Latest, c.Compacted,
	}
	numbers := all[:]
	for n := len(numbers); n > leastNumbers && numbers[n-2] == 0 && numbers[n-1] == 0; n -= 2 {
		numbers = numbers[:n-2]
	}
	for _, n := range numbers {
		b = strconv.AppendInt(append(b, '.'), n, cursorBase)
	}
	return b
}

func (c cursor) String() string { return string(c.append(nil)) }

func parseCursor(s string) (c cursor, ok bool) {
	parts := strings.SplitN(s, ".", 1+cursorNumbers)
	var numbers [cursorNumbers]int64
	for i, part := range parts[1:] {
		numbers[i], _ = strconv.ParseInt(part, cursorBase, 64) // the comparison below refuses all but the canonical spelling
	}
	c = cursor{log: uint32(numbers[0]), anchor: uint32(numbers[1]), Seq: numbers[2], Excused: numbers[3]}
	c.Replay.Through, c.Replay.Excused = numbers[4], numbers[5]
	c.Latest, c.Compacted = numbers[6], numbers[7]
	return c, c.Seq >= 0 && c.String() == s
}

func (h *Handler) cursorAt(ctx context.Context, logID string, pos kfka.Position) (cursor, error) {
	id, err := h.m.IDAt(ctx, pos.Seq)
	return cursor{Position: pos, log: checksum(logID), anchor: anchor(logID, id)}, err
}

// verify fails with kfka.ErrBeyondHead if c was not made on this log as it is now.
func (h *Handler) verify(ctx context.Context, logID string, c cursor) error {
	now, err := h.cursorAt(ctx, logID, c.Position)
	if err != nil {
		return err
	}
	foreign := fmt.Errorf("%w: the cursor is of another log", kfka.ErrBeyondHead)
	switch {
	case now.log != c.log:
		return foreign
	case c.anchor == 0 || now.anchor == c.anchor:
		return nil
	case now.anchor != 0:
		return foreign
	}
	// The message is gone. After a restore its number can have become a hole.
	st, err := h.m.Store().State(ctx)
	if err == nil && !st.Horizon.MayHaveDeleted(c.Seq) {
		return foreign
	}
	return err
}
