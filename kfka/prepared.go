package kfka

import (
	"context"
	"fmt"
	"log/slog"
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
type Prepared struct{ rec Record }

// Size returns roughly the memory that it takes.
func (p *Prepared) Size() int { return p.rec.Size() + recordOverhead }

// ID returns the message's ID.
func (p *Prepared) ID() string { return p.rec.ID }

// Prepare fails with [ErrInvalidMessage] if msg breaks a limit.
func (e Encoder) Prepare(msg Message) (Prepared, error) {
	if _, err := msg.check(e.c.maxPayload); err != nil {
		return Prepared{}, fmt.Errorf("%w: %w", ErrInvalidMessage, err)
	}
	rec, err := e.c.encode(&msg, time.Now())
	return Prepared{rec}, err
}

// Message returns a copy of what was prepared.
func (e Encoder) Message(p Prepared) (Message, error) { return e.c.decode(&p.rec, true) }

// PublishPrepared is [Manager.PublishAll] for prepared messages, and returns their Seqs.
func (m *Manager) PublishPrepared(ctx context.Context, batch []Prepared) ([]int64, error) {
	if len(batch) == 0 {
		return nil, nil
	}
	req := &request{fresh: make([]bool, len(batch)), done: make(chan struct{})}
	recs := make([]Record, len(batch))
	for i := range batch {
		if recs[i], req.size = batch[i].rec, req.size+batch[i].Size(); recs[i].ID == "" {
			return nil, fmt.Errorf("kfka: publish: %w: index %d was not prepared", ErrInvalidMessage, i)
		}
	}
	if err := m.committer.do(ctx, req, func() ([]Record, error) { return recs, nil }); err != nil {
		return nil, fmt.Errorf("kfka: publish: %w", err)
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
