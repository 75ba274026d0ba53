package sqlstore

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kfka-go/eventlog/internal/base/names"
	"github.com/kfka-go/eventlog/migrations"
)

// maxIndexes leaves room under MySQL's 64 indexes per table.
const maxIndexes = 16

// Option configures a store.
type Option func(*Config)

// Config is a set of checked options.
type Config struct {
	Tables
	NoMigrations bool

	log     string
	prefix  string
	indexed []string
}

// WithLog names the log.
func WithLog(name string) Option { return func(c *Config) { c.log = name } }

// WithIndexedProperties adds indexes.
func WithIndexedProperties(properties ...string) Option {
	return func(c *Config) { c.indexed = append(c.indexed, properties...) }
}

// WithoutMigrations forbids DDL.
func WithoutMigrations() Option { return func(c *Config) { c.NoMigrations = true } }

// newConfig applies and checks options.
func newConfig(opts []Option) (c Config, err error) {
	for _, opt := range opts {
		if opt == nil {
			return c, errors.New("an option is nil")
		}
		opt(&c)
	}
	c.prefix, err = migrations.TablePrefix(c.log)
	if err != nil {
		return c, err
	}
	c.Tables = newTables(c.prefix)
	c.indexed = slices.Compact(slices.Sorted(slices.Values(c.indexed)))
	if len(c.indexed) > maxIndexes {
		return c, fmt.Errorf("%d indexed properties, over the limit of %d", len(c.indexed), maxIndexes)
	}
	for _, property := range c.indexed {
		if err := names.Require("indexed property name", property); err != nil {
			return c, err
		}
	}
	return c, nil
}

// TablesIn returns the tables' names, qualified by a schema's name, which must be quoted.
func (c Config) TablesIn(schema string) Tables { return newTables(schema + "." + c.prefix) }

// Index is the index on one property.
type Index struct {
	Property string
	Name     string // safe as an identifier
}

// index derives the name from the property alone, so that a process finds the
// indexes that others have added. The hash keeps apart what the readable part does not.
func (c Config) index(property string) Index {
	readable := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return -1
	}, strings.ToLower(property))
	sum := sha256.Sum256([]byte(property))
	return Index{Property: property, Name: fmt.Sprintf("%s_p_%.16s_%x", c.prefix, readable, sum[:6])}
}
