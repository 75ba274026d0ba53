package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/kfka-go/eventlog/internal/app/selection"
	"github.com/kfka-go/eventlog/predicate"
)

// pair is a flag's NAME=VALUE.
type pair struct{ name, value string }

func (p *pair) UnmarshalText(text []byte) error {
	name, value, ok := strings.Cut(string(text), "=")
	if !ok {
		return fmt.Errorf("%q is not of the form NAME=VALUE", text)
	}
	p.name, p.value = name, value
	return nil
}

type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := selection.ParseDuration(string(text))
	*d = duration(parsed)
	return err
}

type byteSize int64

func (b *byteSize) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	*b = byteSize(n)
	if err != nil || *b < 0 || strings.Contains(string(text), ",") {
		return fmt.Errorf("%q is not a size such as 500MB or 10GiB", text)
	}
	return nil
}

type moment time.Time

func (m *moment) UnmarshalText(text []byte) error {
	t, err := selection.ParseSince(string(text))
	*m = moment(t)
	return err
}

type dueTime time.Time

func (d *dueTime) UnmarshalText(text []byte) error {
	t, err := selection.ParseDue(string(text))
	*d = dueTime(t)
	return err
}

type filterFlags struct {
	Others keylessFlags `embed:""`
	Key    []string     `short:"k" sep:"none" placeholder:"KEY" help:"Only this key."`
}

func (f filterFlags) predicate() predicate.Predicate { return f.Others.withKeys(f.Key) }

// keylessFlags are for a command in which --key means something else.
//
//nolint:lll // a tag cannot be split
type keylessFlags struct {
	Topic       []string `short:"t" sep:"none" placeholder:"TOPIC" help:"Only this topic. Each filter flag can be repeated, for any of its values."`
	TopicPrefix []string `sep:"none" placeholder:"PREFIX" help:"Or topics that begin so."`
	Type        []string `sep:"none" placeholder:"TYPE" help:"Only this type."`
	Property    []pair   `short:"p" sep:"none" placeholder:"NAME=VALUE" help:"Only with this property."`
}

func (f keylessFlags) withKeys(keys []string) predicate.Predicate {
	properties := map[string][]string{}
	for _, p := range f.Property {
		properties[p.name] = append(properties[p.name], p.value)
	}
	return selection.Filter{Topics: f.Topic, Prefixes: f.TopicPrefix, Keys: keys, Types: f.Type, Properties: properties}.Predicate()
}

//nolint:lll // a tag cannot be split
type startFlags struct {
	FromStart  bool    `xor:"start" help:"Start with the oldest message."`
	Latest     bool    `xor:"start" help:"Start with the last message of each key."`
	Rewind     *int    `xor:"start" short:"n" placeholder:"N" help:"Start with the last N that match."`
	After      *int64  `xor:"start" placeholder:"SEQ" help:"Start after this seq."`
	LastSeenID *string `xor:"start" name:"last-seen-id" placeholder:"ID" help:"Start after the message with this ID."`
	Since      *moment `xor:"start" placeholder:"WHEN" help:"Start at a time (2027-01-02T15:04:05Z; UTC without a zone) or a while ago (15m, 3d)."`
}

func (f startFlags) apply(p predicate.Predicate) predicate.Predicate {
	switch {
	case f.FromStart:
		return p.FromStart()
	case f.Latest:
		return p.Latest()
	case f.Rewind != nil:
		return p.Rewind(*f.Rewind)
	case f.After != nil:
		return p.After(*f.After)
	case f.LastSeenID != nil:
		return p.LastSeenID(*f.LastSeenID)
	case f.Since != nil:
		return p.Since(time.Time(*f.Since))
	}
	return p
}
