package evict

import (
	"context"
	"fmt"

	"github.com/kfka-go/eventlog/internal/batch"
)

// One chunk is one short statement, so that no publisher waits long behind it.
const (
	chunkRows  = 1000
	chunkBytes = 4 << 20
)

func (e *Evictor) deleteExpired(ctx context.Context, st State) (deleted int64, err error) {
	if err := e.deleting.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer e.deleting.Release(1)
	e.swept = e.swept.continued(st)
	for class := range st.Horizon.classes() {
		for e.swept.classes[class].after < st.Horizon.floor(class) {
			n, err := e.deleteChunk(ctx, st.Horizon, class)
			deleted += n
			if err != nil {
				return deleted, fmt.Errorf("delete expired messages: %w", err)
			}
		}
	}
	return deleted, nil
}

func (e *Evictor) deleteChunk(ctx context.Context, h Horizon, class string) (deleted int64, err error) {
	reached := h.floor(class)
	entries, err := e.store.Entries(ctx, class, e.swept.classes[class].after, reached, chunkRows)
	if err != nil {
		return 0, err
	}
	n := batch.Len(entries, chunkRows, chunkBytes, func(e *Entry) int {
		if !h.Hides(e.Topic, e.Seq) {
			return 0
		}
		return int(e.Size)
	})
	if n < len(entries) || n == chunkRows {
		reached = entries[n-1].Seq
	}
	var seqs []int64
	for _, entry := range entries[:n] {
		if h.Hides(entry.Topic, entry.Seq) {
			seqs = append(seqs, entry.Seq)
		}
	}
	if len(seqs) > 0 {
		if deleted, err = e.store.Delete(ctx, seqs); err != nil {
			return 0, err
		}
	}
	e.swept.classes[class] = mark{after: reached}
	return deleted, nil
}
