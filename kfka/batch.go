package kfka

import "github.com/kfka-go/eventlog/store/contract"

// Batch is a run of matching messages, oldest first, each unpacked on demand.
type Batch struct {
	cfg    *config
	recs   []contract.Record
	shared bool // other subscriptions hold the same payloads
}

// Len returns the number of messages.
func (b Batch) Len() int { return len(b.recs) }

// Seq returns the Seq of message i without unpacking it.
func (b Batch) Seq(i int) int64 { return b.recs[i].Seq }

// Header returns message i without its properties and payload, which costs nothing.
func (b Batch) Header(i int) Message {
	r := &b.recs[i]
	return Message{Seq: r.Seq, ID: r.ID, Topic: r.Topic, Type: r.Type, Time: r.Time}
}

// Message returns message i, which the caller may change. It fails only if the
// payload cannot be decompressed.
func (b Batch) Message(i int) (Message, error) { return b.cfg.decode(&b.recs[i], b.shared) }

// each yields the messages while ended returns nil, and reports whether all were taken.
func (b Batch) each(ended func() error, yield func(Message) bool) (bool, error) {
	for i := range b.recs {
		if err := ended(); err != nil {
			return false, err
		}
		msg, err := b.Message(i)
		if err != nil || !yield(msg) {
			return false, err
		}
	}
	return true, nil
}
