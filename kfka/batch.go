package kfka

import "github.com/kfka-go/eventlog/internal/core/read"

// Batch is a run of matching messages, oldest first, each unpacked on demand.
type Batch struct {
	cfg  *config
	read read.Batch
}

// Len returns the number of messages.
func (b Batch) Len() int { return len(b.read.Records) }

// Seq returns the Seq of message i without unpacking it.
func (b Batch) Seq(i int) int64 { return b.read.Records[i].Seq }

// Header returns message i without its properties and payload, which costs nothing.
func (b Batch) Header(i int) Message { return headerOf(&b.read.Records[i]) }

// Message returns message i, which the caller may change. It fails only if the
// payload cannot be decompressed.
func (b Batch) Message(i int) (Message, error) {
	return b.cfg.decode(&b.read.Records[i], b.read.Shared)
}

// each yields the messages that have not been erased, and reports whether all were taken.
// It calls proceed before message i, which rescreens the batch or says why to stop.
func (b *Batch) each(proceed func(i int) error, yield func(Message) bool) (bool, error) {
	for i := range b.read.Records {
		if err := proceed(i); err != nil {
			return false, err
		}
		if b.read.Screen.Hides(b.Seq(i)) {
			continue
		}
		msg, err := b.Message(i)
		if err != nil || !yield(msg) {
			return false, err
		}
	}
	return true, nil
}
