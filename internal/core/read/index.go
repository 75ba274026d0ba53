package read

import (
	"github.com/kfka-go/eventlog/internal/base/props"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

// index finds the subscriptions that a message may match, so that a message
// costs its matches and not the number of listeners.
type index struct {
	all     map[*Subscription]struct{}
	buckets map[predicate.Term]map[*Subscription]struct{}
	// How many terms there are of each field, and of each length of prefix, to
	// spare look-ups that cannot succeed.
	fields     [predicate.FieldAny]int
	prefixLens map[int]int
}

// everything is the term of a subscription without a filter: every topic has the empty prefix.
var everything = predicate.Term{Field: predicate.FieldTopicPrefix}

func newIndex() index {
	return index{
		all:        map[*Subscription]struct{}{},
		buckets:    map[predicate.Term]map[*Subscription]struct{}{},
		prefixLens: map[int]int{},
	}
}

func (x *index) empty() bool { return len(x.all) == 0 }

// add files sub under its least crowded terms. That finds the selective part of
// a filter, be it a user's topic with a common property or the other way round.
func (x *index) add(sub *Subscription) {
	sub.terms = sub.scan.filter.Terms(func(k predicate.Term) int { return 1 + len(x.buckets[k]) })
	if sub.terms == nil {
		sub.terms = []predicate.Term{everything}
	}
	x.all[sub] = struct{}{}
	for _, k := range sub.terms {
		if x.buckets[k] == nil {
			x.buckets[k] = map[*Subscription]struct{}{}
			x.count(k, 1)
		}
		x.buckets[k][sub] = struct{}{}
	}
}

func (x *index) remove(sub *Subscription) {
	delete(x.all, sub)
	for _, k := range sub.terms {
		delete(x.buckets[k], sub)
		if len(x.buckets[k]) == 0 {
			delete(x.buckets, k)
			x.count(k, -1)
		}
	}
}

func (x *index) count(k predicate.Term, delta int) {
	x.fields[k.Field] += delta
	if n := len(k.Value); k.Field == predicate.FieldTopicPrefix {
		x.prefixLens[n] += delta
		if x.prefixLens[n] == 0 {
			delete(x.prefixLens, n)
		}
	}
}

// note tells each subscription where in recs it has matches, and returns the
// subscriptions that had nothing to read before.
func (x *index) note(recs []contract.Record) (idle []*Subscription) {
	for i := range recs {
		r := &recs[i]
		visit := func(field predicate.Field, name, value string) {
			if x.fields[field] == 0 {
				return
			}
			for sub := range x.buckets[predicate.Term{Field: field, Name: name, Value: value}] {
				if sub.tested == r.Seq {
					continue
				}
				sub.tested = r.Seq
				if r.Matches(sub.scan.filter) && sub.note(span{r.Seq - 1, r.Seq}) {
					idle = append(idle, sub)
				}
			}
		}
		visit(predicate.FieldTopic, "", r.Topic)
		visit(predicate.FieldKey, "", r.Key)
		visit(predicate.FieldType, "", r.Type)
		for n := range x.prefixLens {
			if n <= len(r.Topic) {
				visit(predicate.FieldTopicPrefix, "", r.Topic[:n])
			}
		}
		if x.fields[predicate.FieldProperty] > 0 {
			for name, value := range props.All(r.Properties) {
				visit(predicate.FieldProperty, name, value)
			}
		}
	}
	return idle
}
