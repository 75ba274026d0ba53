package producer

import (
	"errors"
	"fmt"

	"github.com/kfka-go/eventlog/kfka"
)

// Overflow is what Send does when there is no room.
type Overflow uint8

const (
	// Block waits for room until the context ends.
	Block Overflow = iota
	// Reject returns [ErrFull].
	Reject
	// DropOldest makes room, and reports each message that it drops.
	DropOldest
)

// SpillMode is when messages go to disk.
type SpillMode uint8

const (
	// Offload uses the disk while memory is filling up or the database is away.
	// Close saves what is left, and the next start sends it first.
	Offload SpillMode = iota
	// Durable has every message on disk before Send returns.
	Durable
	// Volatile is Offload, but the spill is wiped at the start and Close saves nothing.
	Volatile
)

const (
	defaultMaxMessages = 100_000
	defaultMaxBytes    = 64 << 20
	defaultSpillBytes  = 1 << 30
)

// Options configure a [Producer]. The zero value buffers in memory and blocks when that is full.
type Options struct {
	// MaxMessages and MaxBytes bound the buffer in memory; 100,000 and 64 MiB if zero.
	MaxMessages, MaxBytes int
	Overflow              Overflow

	// SpillDir, if set, is a folder on a local disk that this producer owns.
	SpillDir  string
	SpillMode SpillMode
	// SpillBytes bounds the spill; 1 GiB if zero. Beyond it, Overflow applies.
	SpillBytes int64

	// OnDrop is told of each accepted message that will not be sent, and why:
	// [ErrDropped], [ErrUnsent], or the log's refusal. Without it, drops are logged.
	// Messages that are on disk when a Volatile producer closes are only counted.
	// It may be called concurrently, also from within Send, and must not wait for the producer.
	OnDrop func(msg kfka.Message, reason error)
}

// complete sets the defaults, and checks the options.
func (o *Options) complete() error {
	if o.MaxMessages == 0 {
		o.MaxMessages = defaultMaxMessages
	}
	if o.MaxBytes == 0 {
		o.MaxBytes = defaultMaxBytes
	}
	if o.SpillDir == "" && (o.SpillMode != Offload || o.SpillBytes != 0) {
		return errors.New("SpillMode and SpillBytes need a SpillDir")
	}
	if o.SpillBytes == 0 {
		o.SpillBytes = defaultSpillBytes
	}
	if o.MaxMessages < 0 || o.MaxBytes < 0 || o.SpillBytes < 0 {
		return errors.New("MaxMessages, MaxBytes and SpillBytes may not be below 0")
	}
	if o.Overflow > DropOldest || o.SpillMode > Volatile {
		return fmt.Errorf("the Overflow %d or the SpillMode %d is unknown", o.Overflow, o.SpillMode)
	}
	return nil
}
