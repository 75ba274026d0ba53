// Package topics lists the topics of a log, with their figures.
//
// The log keeps no counter for each topic, which every append would have to lock. Names come
// from the index on topics, and figures from counting rows, within a budget or to the end.
package topics

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/kfka-go/eventlog/internal/core/read"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// searchedNames is how many names one query fetches for a search.
const searchedNames = 5000

// leastTallied is the fewest topics that one query tests for a live message, however short the page.
const leastTallied = 100

// Query asks for the first topics above After.
type Query struct {
	Filter          predicate.Predicate
	Contains, After string
	Limit           int
	Exact           bool
}

// Topic has the figures of the live messages that match.
type Topic struct {
	Name string
	contract.Tally
	Estimated bool
}

// listing is one call of List.
type listing struct {
	Query
	store   contract.Store
	catalog contract.Catalog
	state   contract.State
}

// List returns the topics in order. scan is from the start of the log, with the query's filter.
func List(ctx context.Context, store contract.Store, scan *read.Scan, q Query) ([]Topic, error) {
	q.Contains = strings.ToLower(q.Contains)
	l := listing{Query: q, store: store, catalog: store.Abilities().Catalog, state: scan.State()}
	if l.catalog == nil || !testsOnlyTopics(q.Filter) {
		return l.readAll(ctx, scan)
	}
	found, err := l.find(ctx)
	if err != nil {
		return nil, err
	}
	return found, l.count(ctx, found)
}

func testsOnlyTopics(filter predicate.Predicate) bool {
	for _, c := range filter.Conditions() {
		if !slices.Contains([]predicate.Field{predicate.FieldTopic, predicate.FieldTopicPrefix, predicate.FieldAny}, c.Field()) {
			return false
		}
		for _, branch := range c.Branches() {
			if !testsOnlyTopics(branch) {
				return false
			}
		}
	}
	return true
}

func (l listing) wants(name string) bool {
	return name > l.After && strings.Contains(strings.ToLower(name), l.Contains) && l.Filter.AllowsTopic(name)
}

// readAll counts the matches themselves.
func (l listing) readAll(ctx context.Context, scan *read.Scan) ([]Topic, error) {
	byName := map[string]*Topic{}
	for batch, err := range scan.History(ctx) {
		if err != nil {
			return nil, err
		}
		for i := range batch.Records {
			r := &batch.Records[i]
			t := byName[r.Topic]
			if t == nil && !l.wants(r.Topic) {
				continue
			}
			if t == nil {
				t = &Topic{Name: strings.Clone(r.Topic)} // the copy lets go of the rest of the row's text
				byName[t.Name] = t
			}
			t.Count++
			t.Bytes += int64(r.Size())
			t.LastSeq = r.Seq
		}
	}
	var found []Topic
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if len(found) < l.Limit {
			found = append(found, *byName[name])
		}
	}
	return found, nil
}

// find returns the topics that have a live message, each with only its last message counted.
func (l listing) find(ctx context.Context) (found []Topic, err error) {
	asked := l.Limit
	if l.Contains != "" {
		asked = searchedNames
	}
	for after := l.After; len(found) < l.Limit; asked = searchedNames {
		names, err := l.names(ctx, after, asked)
		if err != nil || len(names) == 0 {
			return found, err
		}
		after = names[len(names)-1]
		names = slices.DeleteFunc(names, func(name string) bool { return !l.wants(name) })
		found, err = l.appendLive(ctx, found, names)
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// names returns the first topic names above after that the filter might allow.
func (l listing) names(ctx context.Context, after string, limit int) (names []string, err error) {
	terms := l.Filter.TermsIn(predicate.FieldTopic, predicate.FieldTopicPrefix)
	if terms == nil {
		terms = []predicate.Term{{Field: predicate.FieldTopicPrefix}}
	}
	for _, term := range terms {
		ofTerm := []string{term.Value}
		if term.Field == predicate.FieldTopicPrefix {
			ofTerm, err = l.catalog.Topics(ctx, term.Value, after, limit)
		}
		if err != nil {
			return nil, err
		}
		names = append(names, ofTerm...)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name <= after })
	slices.Sort(names)
	names = slices.Compact(names)
	return names[:min(limit, len(names))], nil
}

func (l listing) appendLive(ctx context.Context, found []Topic, names []string) ([]Topic, error) {
	for chunk := range slices.Chunk(names, max(l.Limit, leastTallied)) {
		if len(found) >= l.Limit {
			break
		}
		var ranges []contract.Range
		for _, name := range chunk {
			ranges = append(ranges, contract.Range{Topic: name, After: l.floorOf(name), Through: l.state.Settled.Seq, Limit: 1})
		}
		tallies, err := l.catalog.Tallies(ctx, ranges)
		if err != nil {
			return nil, err
		}
		for i, tally := range tallies {
			if tally.Count > 0 && len(found) < l.Limit {
				found = append(found, Topic{Name: chunk[i], Tally: tally})
			}
		}
	}
	return found, nil
}

func (l listing) floorOf(topic string) int64 { return l.state.Horizon.FloorOf(topic).Floor }
