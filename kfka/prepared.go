package kfka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kfka-go/eventlog/predicate"
)

// Encoder does the part of publishing that needs no database: it checks a
// message, gives it its ID and time, and copies or compresses it.
type Encoder struct{ c *config }

// NewEncoder returns the Encoder of a Manager with these options.
func NewEncoder(opts ...Option) (Encoder, error) {
	c, err := newConfig(opts)
	if err != nil {
		return Encoder{}, fmt.Errorf("kfka: %w", err)
	}
	return Encoder{&c}, nil
}

// Encoder returns the Manager's own.
func (m *Manager) Encoder() Encoder { return Encoder{&m.config} }

// Logger returns what [WithLogger] has set.
func (e Encoder) Logger() *slog.Logger { return e.c.logger }

// Prepared is an immutable message that is ready for [Manager.PublishPrepared].
type Prepared struct {
	rec Record
	// offered is nil unless the user's generator made the ID. It is set once a publish may
	// have committed the message. Until then, any holder of the ID shows that the generator repeats.
	offered *atomic.Bool
}

// Size returns roughly the memory that it takes.
func (p *Prepared) Size() int { return p.rec.Size() + recordOverhead }

// ID returns the message's ID.
func (p *Prepared) ID() string { return p.rec.ID }

// MayRepeatID reports whether its ID came from [WithIDGenerator].
func (p *Prepared) MayRepeatID() bool { return p.offered != nil }

// Prepare fails with [ErrInvalidMessage] if msg breaks a limit.
func (e Encoder) Prepare(msg Message) (Prepared, error) {
	if _, err := msg.check(e.c.maxPayload); err != nil {
		return Prepared{}, fmt.Errorf("%w: %w", ErrInvalidMessage, err)
	}
	var offered *atomic.Bool
	if msg.ID == "" && e.c.ownIDs {
		offered = new(atomic.Bool)
	}
	rec, err := e.c.encode(&msg, time.Now())
	return Prepared{rec: rec, offered: offered}, err
}

// Message returns a copy of what was prepared.
func (e Encoder) Message(p Prepared) (Message, error) { return e.c.decode(&p.rec, true) }

// PublishPrepared is [Manager.PublishAll] for prepared messages, and returns their Seqs.
// Publishing the same Prepared again is a retry, also if its ID was generated.
func (m *Manager) PublishPrepared(ctx context.Context, batch []Prepared) ([]int64, error) {
	seqs, err := m.publishPrepared(ctx, batch)
	if err == nil || errors.Is(err, ErrOutcomeUnknown) {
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

func (m *Manager) publishPrepared(ctx context.Context, batch []Prepared) ([]int64, error) {
	if len(batch) == 0 {
		return nil, nil
	}
	recs := make([]Record, len(batch))
	req := &request{recs: recs, fresh: make([]bool, len(batch)), offered: make([]bool, len(batch)), done: make(chan struct{})}
	for i := range batch {
		p := &batch[i]
		if p.ID() == "" {
			return nil, fmt.Errorf("%w: index %d was not prepared", ErrInvalidMessage, i)
		}
		recs[i] = p.rec
		req.size += p.Size()
		req.fresh[i] = p.MayRepeatID()
		req.offered[i] = p.MayRepeatID() && p.offered.Load()
	}
	// A repeat within the batch is refused at once. After a lost answer it could pass for a retry.
	if slices.Contains(req.fresh, true) {
		if err := m.checkIDs(req, nil, nil); err != nil {
			return nil, err
		}
	}
	if err := m.committer.do(ctx, req, func() ([]Record, error) { return recs, nil }); err != nil {
		return nil, err
	}
	seqs := make([]int64, len(recs))
	for i := range recs {
		seqs[i] = recs[i].Seq
	}
	return seqs, nil
}

// ReadPrepared returns one page of the messages after a Seq, with none left out,
// as they are stored: to be published on another log without unpacking them.
func (m *Manager) ReadPrepared(ctx context.Context, after, through int64) ([]Prepared, error) {
	s, err := m.startScan(ctx, predicate.All().After(after))
	var recs []Record
	if err == nil {
		s.limit = firstLimit(s.opened, through-after)
		recs, err = s.next(ctx, min(through, s.opened.Head))
	}
	if err != nil {
		return nil, fmt.Errorf("kfka: read: %w", err)
	}
	page := make([]Prepared, len(recs))
	for i := range recs {
		page[i].rec = recs[i]
	}
	return page, nil
}
