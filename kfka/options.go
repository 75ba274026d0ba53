package kfka

import (
	"errors"
	"fmt"
	"log/slog"
	"uuid"

	"github.com/kfka-go/eventlog/evict"
)

// payloadCeiling bounds [WithMaxPayload], and so what a payload may unpack to.
const payloadCeiling = 128 << 20

// Option configures a [Manager].
type Option func(*config) error

type config struct {
	retention  *evict.Policy // nil unless given
	logger     *slog.Logger
	hooks      Hooks
	newID      func() string
	ownIDs     bool // newID is the user's
	maxPayload int
	readOnly   bool
	compressor Compressor
	decoders   map[string]Compressor
}

// Apply sets the defaults, and then the options.
func (c *config) Apply(opts []Option) error {
	*c = config{
		logger:     slog.Default(),
		newID:      newUUID,
		maxPayload: DefaultMaxPayload,
		decoders:   map[string]Compressor{Gzip().Name(): Gzip(), Zstd().Name(): Zstd()},
	}
	for _, opt := range opts {
		if opt == nil {
			return errors.New("kfka: an option is nil")
		}
		if err := opt(c); err != nil {
			return fmt.Errorf("kfka: %w", err)
		}
	}
	return nil
}

func newUUID() string { return uuid.NewV7().String() }

// WithRetention stores the policy in a log that has none. If the log has another policy, [New]
// fails with [ErrRetentionDiffers]; [Manager.SetRetention] changes it. With or without this
// option, a Manager follows the log's policy. Only Interval may differ from the stored policy.
func WithRetention(policy evict.Policy) Option {
	return func(c *config) error {
		c.retention = &policy
		return nil
	}
}

// WithLogger sets where failures in the background are reported. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return func(c *config) error {
		if logger == nil {
			return errors.New("WithLogger: the logger is nil")
		}
		c.logger = logger
		return nil
	}
}

// WithIDGenerator replaces UUIDv7 for messages published without an ID. newID is
// called concurrently. An ID that it repeats fails with [ErrIDConflict].
func WithIDGenerator(newID func() string) Option {
	return func(c *config) error {
		if newID == nil {
			return errors.New("WithIDGenerator: the generator is nil")
		}
		c.newID, c.ownIDs = newID, true
		return nil
	}
}

// WithMaxPayload sets the largest payload, before compression, that this Manager
// publishes: up to 128 MiB. The default is [DefaultMaxPayload].
func WithMaxPayload(bytes int) Option {
	return func(c *config) error {
		if bytes < 1 || bytes > payloadCeiling {
			return fmt.Errorf("WithMaxPayload: %d is outside 1 to %d", bytes, payloadCeiling)
		}
		c.maxPayload = bytes
		return nil
	}
}

// WithoutSequencing is for a process that may only read the database, or reads a
// replica. Until it publishes it takes no lock. It leaves it to other Managers to move the
// messages of [Manager.PublishTx] and [Manager.Schedule] into the log, to settle the numbers of
// failed appends, and to sweep.
func WithoutSequencing() Option {
	return func(c *config) error {
		c.readOnly = true
		return nil
	}
}

// WithCompression stores each payload compressed if that makes it smaller. Every
// row names its own compressor, so the choice can change between runs.
func WithCompression(compressor Compressor) Option {
	return func(c *config) error {
		c.compressor = compressor
		return c.register("WithCompression", compressor)
	}
}

// WithDecompression lets the Manager read rows written with a compressor of your
// own that it does not publish with. Gzip and zstd are always readable.
func WithDecompression(compressor Compressor) Option {
	return func(c *config) error { return c.register("WithDecompression", compressor) }
}

func (c *config) register(option string, compressor Compressor) error {
	if compressor == nil {
		return fmt.Errorf("%s: the compressor is nil", option)
	}
	if !compressorName.MatchString(compressor.Name()) {
		return fmt.Errorf("%s: the name %q is not 1 to 32 letters, digits, dots, dashes or underscores", option, compressor.Name())
	}
	c.decoders[compressor.Name()] = compressor
	return nil
}
