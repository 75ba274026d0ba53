package write

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/kfka-go/eventlog/store/contract"
)

// Prepared is an immutable message that has been checked and encoded, and may be published more than once.
type Prepared struct {
	rec contract.Record
	// offered is nil unless the user's generator made the ID. It is set once a publish may
	// have committed the message. Until then, any holder of the ID shows that the generator repeats.
	offered *atomic.Bool
	// unique says that its ID is a new UUID.
	unique bool
}

// IDSource says where a message's ID has come from.
type IDSource uint8

// The sources.
const (
	Given IDSource = iota
	NewUUID
	UsersGenerator
)

// Prepare returns rec as a Prepared.
func Prepare(rec contract.Record, source IDSource) Prepared {
	p := Prepared{rec: rec, unique: source == NewUUID}
	if source == UsersGenerator {
		p.offered = new(atomic.Bool)
	}
	return p
}

// Record returns what is stored of the message. Its payload must not be changed.
func (p *Prepared) Record() contract.Record { return p.rec }

// Size returns roughly the memory that it takes.
func (p *Prepared) Size() int { return p.rec.Size() + contract.RecordOverhead }

// ID returns the message's ID.
func (p *Prepared) ID() string { return p.rec.ID }

// MayRepeatID reports whether its ID came from the user's generator.
func (p *Prepared) MayRepeatID() bool { return p.offered != nil }

// PublishPrepared commits all of the batch or none, and returns its Seqs. Publishing
// the same Prepared again is a retry, also if its ID was generated.
func (w *Writer) PublishPrepared(ctx context.Context, batch []Prepared) ([]int64, error) {
	seqs, err := w.publishPrepared(ctx, batch)
	if err == nil || errors.Is(err, contract.ErrOutcomeUnknown) {
		for i := range batch {
			if batch[i].MayRepeatID() {
				batch[i].offered.Store(true)
			}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("kfka: publish: %w", err)
	}
	return seqs, nil
}

func (w *Writer) publishPrepared(ctx context.Context, batch []Prepared) ([]int64, error) {
	if len(batch) == 0 {
		return nil, nil
	}
	req := newRequest(Batch{Generated: make([]bool, len(batch)), Unique: true})
	req.offered = make([]bool, len(batch))
	recs := make([]contract.Record, len(batch))
	for i := range batch {
		p := &batch[i]
		recs[i] = p.rec
		req.size += p.Size()
		req.unique = req.unique && p.unique
		req.generated[i] = p.MayRepeatID()
		req.offered[i] = p.MayRepeatID() && p.offered.Load()
	}
	// A repeat within the batch is refused at once. After a lost answer it could pass for a retry.
	req.recs = recs
	if slices.Contains(req.generated, true) {
		if err := w.checkIDs(req, nil, nil); err != nil {
			return nil, err
		}
	}
	if _, err := w.submit(ctx, req, func() ([]contract.Record, error) { return recs, nil }); err != nil {
		return nil, err
	}
	seqs := make([]int64, len(recs))
	for i := range recs {
		seqs[i] = recs[i].Seq
	}
	return seqs, nil
}
