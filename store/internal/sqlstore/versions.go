package sqlstore

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/store/contract"
)

// A claim adds its step to the key's row, and then checks the sum. That one upsert locks
// the row whether it existed or not, and nothing beside it. Reading first, with a lock,
// would in MySQL lock the gap where a new key belongs, and with it other new keys.

// claim is a [contract.Claim] with its key's digest.
type claim struct {
	contract.Claim
	digest string
}

func (c claim) step() int64 { return c.To - c.From }

// digestOf must never change, since versions are stored under it.
func digestOf(key contract.Key) string {
	sum := sha256.Sum256([]byte(key.Topic + "\n" + key.Name))
	return hex.EncodeToString(sum[:16])
}

// sortedClaims returns the claims in the order in which everyone locks their rows.
func sortedClaims(claims []contract.Claim) (sorted []claim) {
	for _, c := range claims {
		sorted = append(sorted, claim{c, digestOf(c.Key)})
	}
	slices.SortFunc(sorted, func(a, b claim) int { return strings.Compare(a.digest, b.digest) })
	return sorted
}

func digestsOf(claims []claim) []string {
	digests := make([]string, len(claims))
	for i, c := range claims {
		digests[i] = c.digest
	}
	return digests
}

// Versions implements [contract.Keys].
func (s *Store) Versions(ctx context.Context, keys []contract.Key) ([]int64, error) {
	digests := make([]string, len(keys))
	for i, key := range keys {
		digests[i] = digestOf(key)
	}
	return s.versions(ctx, digests)
}

func (s *Store) versions(ctx context.Context, digests []string) ([]int64, error) {
	byDigest, err := s.storedVersions(ctx, digests)
	if err != nil {
		return nil, err
	}
	versions := make([]int64, len(digests))
	for i, digest := range digests {
		versions[i] = byDigest[digest]
	}
	return versions, nil
}

// storedVersions returns the versions of the digests that have rows.
func (s *Store) storedVersions(ctx context.Context, digests []string) (map[string]int64, error) {
	byDigest := make(map[string]int64, len(digests))
	for chunk := range slices.Chunk(digests, listChunk) {
		b := s.build("SELECT digest, version FROM ", s.cfg.Versions, " WHERE ").inValues("digest", chunk).unlimited()
		found, err := queryAll(ctx, s, b.done(), scanVersion)
		if err != nil {
			return nil, err
		}
		for _, v := range found {
			byDigest[v.Digest] = v.Version
		}
	}
	return byDigest, nil
}

func scanVersion(rows *sql.Rows) (v contract.KeyVersion, err error) {
	err = rows.Scan(&v.Digest, &v.Version)
	return v, err
}

// upsertVersions stores each version as it is, or adds it to the stored version.
func (s *Store) upsertVersions(ctx context.Context, tx Querier, versions []contract.KeyVersion, add bool) error {
	clause, value := s.engine.Upsert("digest", "version")
	if add {
		value = s.cfg.Versions + ".version + " + value
	}
	for chunk := range slices.Chunk(versions, listChunk) {
		b := s.build("INSERT INTO ", s.cfg.Versions, " (digest, version) VALUES ")
		for i, v := range chunk {
			if i > 0 {
				b.sql(",")
			}
			b.sql("(").value(v.Digest).sql(",").arg(v.Version).sql(")")
		}
		if err := execAll(ctx, tx, b.sql(clause, "version = ", value)); err != nil {
			return err
		}
	}
	return nil
}

// direction is the way in which [Store.takeSteps] moves a key's version.
type direction int64

const (
	backward direction = -1
	inPlace  direction = 0 // which still creates the key's row
	forward  direction = 1
)

// takeSteps moves each claim's key by the claim's step.
func (s *Store) takeSteps(ctx context.Context, tx Querier, claims []claim, way direction) error {
	steps := make([]contract.KeyVersion, len(claims))
	for i, c := range claims {
		steps[i] = contract.KeyVersion{Digest: c.digest, Version: int64(way) * c.step()}
	}
	return s.upsertVersions(ctx, tx, steps, true)
}

// brokenClaim returns the first claim whose step has not led to its version, or nil.
func (s *Store) brokenClaim(ctx context.Context, tx Querier, claims []claim) (*contract.ClaimError, error) {
	sums, err := s.within(tx).versions(ctx, digestsOf(claims))
	for i, sum := range sums {
		if c := claims[i]; sum != c.To {
			return &contract.ClaimError{Claim: c.Claim, Present: sum - c.step()}, nil
		}
	}
	return nil, err
}

// claimForAppend leaves it to the rollback to undo what it has done.
func (s *Store) claimForAppend(ctx context.Context, tx Querier, claims []claim) error {
	if len(claims) == 0 {
		return nil
	}
	if err := s.engine.Impatiently(ctx, tx, func() error { return s.takeSteps(ctx, tx, claims, forward) }); err != nil {
		return err
	}
	broken, err := s.brokenClaim(ctx, tx, claims)
	if broken != nil {
		return notOfDatabase{broken}
	}
	if err != nil {
		return err
	}
	return s.within(tx).refuseStagedVersions(ctx, claims)
}

// GapLocker is an Engine whose server, when an INSERT is rolled back, gives all who have waited
// for its row a lock on the gap there. Two such waiters then deadlock, and even one holds up other keys.
type GapLocker interface{ LocksGaps() }

const newKeysTimeout = time.Second

// addNewKeys commits a row for each new key, so that a caller's transaction inserts none.
// The claims are checked just as well without the rows, so it soon gives up, and reports nothing.
func (s *Store) addNewKeys(ctx context.Context, claims []claim) {
	claims = slices.DeleteFunc(slices.Clone(claims), func(c claim) bool { return c.From > 0 })
	if _, locksGaps := s.engine.(GapLocker); !locksGaps || len(claims) == 0 || s.engine.Spare() == SpareNone {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, newKeysTimeout)
	defer cancel()
	_ = repeat(ctx, func() error {
		stored, err := s.storedVersions(ctx, digestsOf(claims))
		missing := slices.DeleteFunc(slices.Clone(claims), func(c claim) bool {
			_, exists := stored[c.digest]
			return exists
		})
		if err != nil || len(missing) == 0 {
			return err
		}
		return s.writingInTurn(ctx, func() error {
			return s.engine.Write(ctx, func(q Querier) error { return s.takeSteps(ctx, q, missing, inPlace) })
		})
	})
}

// claimForCaller undoes a claim that fails, in case the caller commits all the same.
func (s *Store) claimForCaller(ctx context.Context, tx Querier, claims []claim) error {
	s.addNewKeys(ctx, claims)
	if err := s.takeSteps(ctx, tx, claims, forward); err != nil {
		return err
	}
	broken, err := s.brokenClaim(ctx, tx, claims)
	if broken == nil {
		return err
	}
	if err := s.takeSteps(ctx, tx, claims, backward); err != nil {
		return err
	}
	return broken
}

// refuseStagedVersions runs once the keys are locked, so it sees every transaction that has had them.
func (s *Store) refuseStagedVersions(ctx context.Context, claims []claim) error {
	for chunk := range slices.Chunk(claims, listChunk) {
		names := make([]string, len(chunk))
		for i, c := range chunk {
			names[i] = c.Name
		}
		b := s.build("SELECT DISTINCT topic, msg_key FROM ", s.cfg.Staged, " WHERE key_version > 0 AND ").inKeys(names)
		staged, err := queryAll(ctx, s, b.done(), func(rows *sql.Rows) (key contract.Key, err error) {
			err = rows.Scan(&key.Topic, &key.Name)
			return key, err
		})
		if err != nil {
			return err
		}
		if slices.ContainsFunc(chunk, func(c claim) bool { return slices.Contains(staged, c.Key) }) {
			return notOfDatabase{contract.ErrKeyStaged}
		}
	}
	return nil
}
