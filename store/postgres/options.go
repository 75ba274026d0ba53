package postgres

import "github.com/kfka-go/eventlog/store/internal/sqlstore"

// Option configures a [Store].
type Option = sqlstore.Option

// WithLog opens a named log, in the tables kfka_NAME_*, instead of the default
// one in kfka_*. Logs in one database share nothing. A name is 1 to 24
// lower-case letters, digits or underscores.
func WithLog(name string) Option { return sqlstore.WithLog(name) }

// WithIndexedProperties adds a database index for each of these properties, up
// to 16, also to a log that holds data. Any property can be matched without one,
// by a scan. Every process that opens the log afterwards uses the index.
func WithIndexedProperties(names ...string) Option { return sqlstore.WithIndexedProperties(names...) }

// WithoutMigrations makes the store create and alter nothing. Opening then fails
// with migrations.ErrSchemaMissing until the script from [Schema] has been run.
func WithoutMigrations() Option { return sqlstore.WithoutMigrations() }

// Schema returns the SQL that opening with these options runs on an empty database.
func Schema(opts ...Option) (string, error) { return sqlstore.Schema(syntax{}, opts) }
