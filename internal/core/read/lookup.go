package read

import (
	"context"
	"fmt"

	"github.com/kfka-go/eventlog/store/contract"
)

// Get calls found with each live record that has one of the IDs, perhaps more than once.
func (r *Reader) Get(ctx context.Context, ids []string, found func(contract.Record)) error {
	_, err := Until(ctx, r.cfg.Serving, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, r.get(ctx, ids, found)
	})
	return err
}

// get waits for staged records only if an ID is missing. It leaves out a row above the
// settled mark: such a row is newer than the call, and a lower number may still appear.
func (r *Reader) get(ctx context.Context, ids []string, found func(contract.Record)) error {
	st, err := r.cfg.View(ctx)
	if err != nil {
		return err
	}
	seen := map[string]bool{}
	takeLive := func(rec contract.Record) {
		if rec.Seq <= st.Settled.Seq && !rec.IsStub() && !st.Horizon.Hides(rec.Topic, rec.Seq) {
			seen[rec.ID] = true
			found(rec)
		}
	}
	err = r.lookUp(ctx, ids, takeLive)
	if err != nil || len(seen) == len(ids) || !st.Staged() {
		return err
	}
	st, err = r.cfg.Complete(ctx)
	if err != nil {
		return err
	}
	return r.lookUp(ctx, ids, takeLive)
}

func (r *Reader) lookUp(ctx context.Context, ids []string, found func(contract.Record)) error {
	_, err := limited(ctx, r, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, r.cfg.Store.Lookup(ctx, ids, found)
	})
	return err
}

// IsRemoved reports whether the message with this ID has been erased or compacted, and has left a stub.
func (r *Reader) IsRemoved(ctx context.Context, id string) (isStub bool, err error) {
	err = r.lookUp(ctx, []string{id}, func(rec contract.Record) { isStub = rec.IsStub() })
	return isStub, err
}

// Erased asks the store which of these messages have been erased.
func (r *Reader) Erased(ctx context.Context, seqs []int64) (erased []int64, err error) {
	if r.remover == nil || len(seqs) == 0 {
		return nil, nil
	}
	causes, err := r.remover.Causes(ctx, seqs)
	for seq, cause := range causes {
		if cause == contract.Erased {
			erased = append(erased, seq)
		}
	}
	return erased, err
}

// find returns the row with the ID, which may have expired or be a stub.
func (r *Reader) find(ctx context.Context, id string) (found *contract.Record, err error) {
	keep := func(rec contract.Record) { found = &rec }
	err = r.lookUp(ctx, []string{id}, keep)
	if err != nil || found != nil {
		return found, err
	}
	if _, err := r.cfg.Complete(ctx); err != nil { // the message may be staged
		return nil, err
	}
	err = r.lookUp(ctx, []string{id}, keep)
	if err == nil && found == nil {
		err = r.UnknownID(ctx, id)
	}
	return found, err
}

// UnknownID returns the error for an ID that was not found. It does not take a
// read-only server's word for it, since the server may be behind.
func (r *Reader) UnknownID(ctx context.Context, id string) error {
	st, err := r.cfg.Store.State(ctx)
	if err != nil {
		return err
	}
	if st.Replica {
		return fmt.Errorf("%w: a read-only server does not have %q, or not yet", contract.ErrUnavailable, id)
	}
	return fmt.Errorf("%w: %q has expired or was never published", ErrUnknownID, id)
}

// IDAt returns the ID of the row with this Seq, or "" if there is none.
func (r *Reader) IDAt(ctx context.Context, seq int64) (string, error) {
	recs, known := r.tail.recent.at(seq)
	if !known && seq > 0 {
		page, err := r.readUntil(ctx, r.cfg.Serving, headerAt(seq))
		if err != nil && !r.isPastTheEnd(ctx, seq) {
			return "", err
		}
		recs = page.Records
	}
	if len(recs) == 0 {
		return "", nil
	}
	return recs[0].ID, nil
}

// isPastTheEnd does not take the word of a replica, which may only be behind.
func (r *Reader) isPastTheEnd(ctx context.Context, seq int64) bool {
	st, err := r.cfg.Store.State(ctx)
	return err == nil && !st.Replica && st.Last < seq
}
