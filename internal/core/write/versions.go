package write

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/kfka-go/eventlog/store/contract"
)

// VersionRule says which versions a batch may have.
type VersionRule uint8

// The rules.
const (
	Consecutive VersionRule = iota
	// Rising allows gaps, such as eviction and compaction have left in a history that is copied.
	Rising
	// claimed is for records whose transaction has already claimed their versions.
	claimed
)

// VersionConflictError says that a message's version does not follow its key's.
type VersionConflictError struct {
	Topic, Key string
	// Version is the message's, and Current the key's.
	Version, Current int64
}

func (e *VersionConflictError) Error() string {
	return fmt.Sprintf("%v: key %q of topic %q has version %d, which version %d does not follow",
		contract.ErrVersionConflict, e.Key, e.Topic, e.Current, e.Version)
}

// Unwrap returns [contract.ErrVersionConflict].
func (e *VersionConflictError) Unwrap() error { return contract.ErrVersionConflict }

type claim contract.Claim

func (c claim) conflict(present int64) error {
	return &VersionConflictError{Topic: c.Topic, Key: c.Name, Version: c.From + 1, Current: present}
}

// claimsOf returns one claim for each key that has versions among these records of a request.
func claimsOf(req *request, recs []*contract.Record) ([]claim, error) {
	var own claimSet
	for _, r := range recs {
		if r.Version == 0 || req.versions == claimed {
			continue
		}
		key := contract.KeyOf(r)
		last, again := own.version(key)
		follows := r.Version == last+1 || req.versions == Rising && r.Version > last
		if again && !follows {
			return nil, fmt.Errorf("%w: version %d of key %q does not follow version %d in the same batch",
				contract.ErrInvalidMessage, r.Version, r.Key, last)
		}
		own.add([]claim{{Key: key, From: r.Version - 1, To: r.Version}})
	}
	return own.claims, nil
}

// claimSet joins the claims on each key into one. Its zero value is empty.
type claimSet struct {
	claims []claim
	places map[contract.Key]int
}

// version returns the version that the set gives a key, if the set has a claim on the key.
func (s *claimSet) version(key contract.Key) (int64, bool) {
	if i, ok := s.places[key]; ok {
		return s.claims[i].To, true
	}
	return 0, false
}

// canAdd reports whether each claim begins where the set's claim on the same key ends.
func (s *claimSet) canAdd(claims []claim) bool {
	return !slices.ContainsFunc(claims, func(c claim) bool {
		version, ok := s.version(c.Key)
		return ok && version != c.From
	})
}

func (s *claimSet) add(claims []claim) {
	for _, c := range claims {
		if i, ok := s.places[c.Key]; ok {
			s.claims[i].To = c.To
			continue
		}
		if s.places == nil {
			s.places = map[contract.Key]int{}
		}
		s.places[c.Key] = len(s.claims)
		s.claims = append(s.claims, c)
	}
}

func forStore(claims []claim) (converted []contract.Claim) {
	for _, c := range claims {
		converted = append(converted, contract.Claim(c))
	}
	return converted
}

// versionedKeys returns the keys on which the requests may have claims.
func versionedKeys(group ...*request) []contract.Key {
	keys := map[contract.Key]bool{}
	for _, req := range group {
		for i := range req.recs {
			if r := &req.recs[i]; r.Version > 0 && req.versions != claimed {
				keys[contract.KeyOf(r)] = true
			}
		}
	}
	return slices.Collect(maps.Keys(keys))
}

// presentVersions returns the version of each key that the group may claim, once
// the messages that have those versions are in the log.
func (w *Writer) presentVersions(ctx context.Context, group []*request) (map[contract.Key]int64, error) {
	keys := versionedKeys(group...)
	if len(keys) == 0 {
		return nil, nil
	}
	versions, err := w.cfg.Store.Abilities().Keys.Versions(ctx, keys)
	if err != nil {
		return nil, err
	}
	present := make(map[contract.Key]int64, len(keys))
	for i, key := range keys {
		present[key] = versions[i]
	}
	_, err = w.AfterStaged(ctx, w.cfg.Store.State)
	return present, err
}

// checkAbility refuses versions on a store that would not check them.
func (w *Writer) checkAbility(recs []contract.Record) error {
	if w.keepsVersions || !slices.ContainsFunc(recs, func(r contract.Record) bool { return r.Version > 0 }) {
		return nil
	}
	return contract.Lacks(w.cfg.Store, "Keys")
}
