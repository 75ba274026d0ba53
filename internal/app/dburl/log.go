package dburl

import (
	"context"
	"errors"
	"time"

	"github.com/kfka-go/eventlog/kfka"
)

// closeTime is how long handlers and accepted publishes have to finish once the work is done.
const closeTime = 15 * time.Second

// Log is a Manager with a store of its own.
type Log struct {
	*kfka.Manager
	store Store
}

// OpenLog opens the store at address, and starts a Manager on it.
func OpenLog(ctx context.Context, address string, storeOpts []Option, opts ...kfka.Option) (Log, error) {
	store, err := Open(ctx, address, storeOpts...)
	if err != nil {
		return Log{}, err
	}
	return Start(ctx, store, opts...)
}

// Start starts a Manager that owns store, and closes the store if starting fails.
func Start(ctx context.Context, store Store, opts ...kfka.Option) (Log, error) {
	m, err := kfka.New(ctx, store, opts...)
	if err != nil {
		return Log{}, errors.Join(err, store.Close())
	}
	return Log{Manager: m, store: store}, nil
}

// Close closes the Manager and then the store. It takes no context, because the
// work's own context has often ended by now.
func (l Log) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTime)
	defer cancel()
	return errors.Join(l.Manager.Close(ctx), l.store.Close())
}

// WithManager runs use between [OpenLog] and [Log.Close].
func WithManager(ctx context.Context, address string, storeOpts []Option, use func(*kfka.Manager) error, opts ...kfka.Option) error {
	l, err := OpenLog(ctx, address, storeOpts, opts...)
	if err != nil {
		return err
	}
	return errors.Join(use(l.Manager), l.Close())
}
