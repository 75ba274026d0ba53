package erase

import (
	"context"
	"strings"

	"github.com/kfka-go/eventlog/internal/base/deadletter"
	"github.com/kfka-go/eventlog/internal/base/props"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

const annexType = deadletter.LetterType + deadletter.Annex

// deadLetters erases the letters whose originals match.
func (r *erasure) deadLetters(ctx context.Context) error {
	before := r.count
	if err := r.lettersOfMatches(ctx); err != nil || r.count == before || r.dryRun {
		return err
	}
	return r.log(ctx) // an erased letter may have been redriven meanwhile
}

// lettersOfMatches erases the letters, and their annexes. An annex always follows its letter in the log.
func (r *erasure) lettersOfMatches(ctx context.Context) error {
	erased := map[string]bool{} // the IDs of the letters that have annexes
	return r.fromLog(ctx, lettersFor(r.filter), func(recs []contract.Record) (chosen []contract.Record, err error) {
		for i := range recs {
			rec := &recs[i]
			var isErased bool
			if rec.Type == annexType {
				isErased, err = r.isOrphan(ctx, rec, erased)
			} else {
				isErased, err = r.standsForMatch(ctx, rec)
			}
			if err != nil {
				return nil, err
			}
			if !isErased || rec.Matches(r.filter) { // a dry run has already counted a direct match
				continue
			}
			if _, whole := props.Get(rec.Properties, deadletter.Properties); !whole {
				erased[rec.ID] = true
			}
			chosen = append(chosen, *rec)
		}
		return chosen, nil
	})
}

// lettersFor returns a filter for the letters that may stand for matches.
// An index serves the filter if the matches have keys.
func lettersFor(filter predicate.Predicate) predicate.Predicate {
	types := []string{deadletter.LetterType, annexType}
	letters := predicate.All().Type(types...)
	var keys []string
	for _, term := range filter.TermsIn(predicate.FieldKey) {
		keys = append(keys, deadletter.KeyFor(term.Value))
	}
	if keys == nil || len(keys)+len(types) > predicate.MaxValues {
		return letters
	}
	return letters.Key(keys...)
}

// standsForMatch reports whether rec is a dead letter whose original matches.
func (r *erasure) standsForMatch(ctx context.Context, rec *contract.Record) (bool, error) {
	if rec.Type != deadletter.LetterType {
		return false, nil
	}
	p := props.Decode(rec.Properties)
	original := contract.Record{Topic: p[deadletter.Topic], Key: p[deadletter.Key], Type: p[deadletter.Type]}
	if original.Topic == "" {
		return false, nil
	}
	properties, inLetter := p[deadletter.Properties]
	if !inLetter {
		annex, err := r.find(ctx, rec.ID+deadletter.Annex)
		if err != nil {
			return false, err
		}
		payload, err := r.Unpack(&annex)
		if err != nil {
			return false, err
		}
		properties = string(payload)
	}
	original.Properties = properties
	return original.Matches(r.filter), nil
}

// isOrphan reports whether an annex's letter is gone, by this call or before it.
func (r *erasure) isOrphan(ctx context.Context, annex *contract.Record, erased map[string]bool) (bool, error) {
	id := strings.TrimSuffix(annex.ID, deadletter.Annex)
	if erased[id] {
		return true, nil
	}
	letter, err := r.find(ctx, id)
	return letter.IsStub(), err
}

// find returns the zero record, which passes for a stub, if no row has the ID.
func (r *erasure) find(ctx context.Context, id string) (found contract.Record, err error) {
	err = r.Store.Lookup(ctx, []string{id}, func(rec contract.Record) { found = rec })
	return found, err
}
