package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kfka-go/eventlog/evict"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

var versionTests = []test{
	{"ConcurrentCommandsLoseNoEvent", concurrentCommands},
	{"ConflictFailsNobodyElse", conflictFailsNobodyElse},
	{"RetryOfAVersionIsARetry", retryOfVersion},
	{"VersionOutlivesItsMessages", versionOutlivesMessages},
	{"BadKeysAndVersionsAreNamed", badKeysAndVersions},
	{"TransactionFailsBeforeItsCommit", conflictInTransaction},
	{"HeldKeyHoldsUpOnlyItself", heldKey},
	{"RivalsOfARolledBackKeyGetAnAnswer", rivalsAfterRollback},
	{"KeysFollowTheirTransactionsInAnyProcess", keyFollowsTransaction},
}

func order(key string, version int64) kfka.Message {
	return kfka.Message{Topic: "orders", Key: key, Version: version}
}

// versioned returns a Manager on a store that keeps versions.
func (f fixture) versioned(opts ...kfka.Option) Log {
	f.Helper()
	m := f.manager(opts...)
	f.need(m.Store().Abilities().Keys, "Keys")
	return m
}

func wantVersion(m Log, key string, want int64) {
	m.T.Helper()
	got, err := m.Version(m.Ctx, "orders", key)
	Check(m.T, err)
	Equal(m.T, "the version of "+key, got, want)
}

func wantConflict(f fixture, err error, current int64) {
	f.Helper()
	WantError(f, err, kfka.ErrVersionConflict)
	conflict, ok := errors.AsType[*kfka.VersionConflictError](err)
	if !ok || conflict.Key != "a" || conflict.Current != current {
		f.Fatalf("got error %v, want the key a at version %d", err, current)
	}
}

func versionsOf(msgs []kfka.Message) (versions []int64) {
	for _, msg := range msgs {
		versions = append(versions, msg.Version)
	}
	return versions
}

// command loads an order's history, and appends to it until nobody else has.
func command(m Log, key string, publish func(kfka.Message) error) error {
	for {
		history, err := Collect(m.Read(m.Ctx, predicate.Topic("orders").Key(key)))
		if err != nil {
			return err
		}
		if err := publish(order(key, int64(len(history)+1))); !errors.Is(err, kfka.ErrVersionConflict) {
			return err
		}
	}
}

func concurrentCommands(f fixture) {
	const commands = 80
	managers := []Log{f.versioned(), f.versioned()}
	store, hasOutbox := f.open().(transacting)
	var wg sync.WaitGroup
	turns := make(chan struct{}, 10) // as a pool of connections would
	for i := range commands {
		m := managers[i%2]
		publish := func(msg kfka.Message) error {
			_, err := m.Publish(m.Ctx, msg)
			return err
		}
		if hasOutbox && i%5 == 0 {
			publish = func(msg kfka.Message) error {
				tx := store.begin()
				if err := m.PublishTx(m.Ctx, tx, msg); err != nil {
					return errors.Join(err, tx.Rollback())
				}
				return tx.Commit()
			}
		}
		wg.Go(func() {
			turns <- struct{}{}
			if err := command(m, "42", publish); err != nil {
				f.Error(err)
			}
			<-turns
		})
	}
	wg.Wait()
	Equal(f, "versions", fmt.Sprint(versionsOf(managers[0].History(predicate.All()))), fmt.Sprint(Range(1, commands)))
}

func conflictFailsNobodyElse(f fixture) {
	const keys, rivals = 20, 4
	m := f.versioned()
	var wg sync.WaitGroup
	var won atomic.Int64
	for i := range keys * rivals {
		wg.Go(func() {
			contested, own := order(fmt.Sprint(i%keys), 1), order(fmt.Sprint("own", i), 1)
			_, err := m.PublishAll(m.Ctx, []kfka.Message{own, contested})
			if err == nil {
				won.Add(1)
			} else if conflict, ok := errors.AsType[*kfka.VersionConflictError](err); !ok || conflict.Key != contested.Key {
				f.Errorf("got error %v, want a conflict on %q", err, contested.Key)
			}
			if _, err := m.Publish(m.Ctx, order(fmt.Sprint("alone", i), 1)); err != nil {
				f.Error(err)
			}
		})
	}
	wg.Wait()
	Equal(f, "winners", won.Load(), keys)
	Equal(f, "messages", m.Figures().Count, 2*keys+keys*rivals)
}

func retryOfVersion(f fixture) {
	m := f.versioned()
	first := m.Put(order("a", 1), order("a", 2))
	m.Put(order("a", 3))
	again := f.manager().Put(first[0], first[1], order("a", 4))
	duplicates := [4]bool{first[0].Duplicate, again[0].Duplicate, again[1].Duplicate, again[2].Duplicate}
	Equal(f, "duplicates", duplicates, [4]bool{false, true, true, false})
	WantSeqs(f, again[:2], Seqs(first)...)
	wantVersion(m, "a", 4)

	first[0].Version = 5
	_, err := m.Publish(m.Ctx, first[0])
	WantError(f, err, kfka.ErrIDConflict)
	wantVersion(m, "a", 4)
}

func versionOutlivesMessages(f fixture) {
	m := f.versioned()
	m.Put(order("a", 1), order("a", 2), order("a", 0), kfka.Message{Topic: "other", Key: "a", Version: 1})
	m.Retain(evict.Policy{MaxCount: 1})
	m.Sweep()
	Check(f, m.Clear(m.Ctx))
	_, err := m.Publish(m.Ctx, order("a", 1))
	wantConflict(f, err, 2)
	m.Put(order("a", 3))
	wantVersion(m, "A", 0)
}

func badKeysAndVersions(f fixture) {
	m := f.versioned()
	for field, batch := range map[string][]kfka.Message{
		"key is":              {order(strings.Repeat("k", kfka.MaxNameBytes+1), 0)},
		"key":                 {order("a\nb", 0)},
		"version is -1":       {order("a", -1)},
		"version needs a key": {order("", 1)},
		"tombstone":           {{Topic: "t", Tombstone: true}},
		"the same batch":      {order("a", 1), order("a", 3)},
	} {
		_, err := m.PublishAll(m.Ctx, append(batch, order("fine", 1)))
		if !errors.Is(err, kfka.ErrInvalidMessage) || !strings.Contains(err.Error(), field) {
			f.Errorf("got error %v, want one about %q", err, field)
		}
	}
	Equal(f, "count", m.Figures().Count, 0)
	wantVersion(m, "fine", 0)
}

func conflictInTransaction(f fixture) {
	store, _ := f.outbox()
	m := f.versioned()
	first := m.Put(order("a", 1))

	tx := store.begin()
	wantConflict(f, m.PublishTx(m.Ctx, tx, order("b", 1), order("a", 1)), 1)
	Check(f, tx.Commit()) // a careless caller
	wantVersion(m, "b", 0)

	tx = store.begin()
	Check(f, m.PublishTx(m.Ctx, tx, order("a", 2)))
	Check(f, tx.Rollback())
	wantVersion(m, "a", 1)

	tx = store.begin()
	Check(f, m.PublishTx(m.Ctx, tx, first[0], order("a", 2)))
	Check(f, m.PublishTx(m.Ctx, tx, order("a", 3)))
	wantConflict(f, m.PublishTx(m.Ctx, tx, order("a", 3)), 3)
	Check(f, tx.Commit())
	Equal(f, "versions", fmt.Sprint(versionsOf(m.History(predicate.All()))), "[1 2 3]")
}

func heldKey(f fixture) {
	store, _ := f.outbox()
	m := f.versioned()
	if !store.Abilities().Concurrent {
		f.Skip("the store has one writer at a time")
	}
	m.Put(order("old", 1))
	for _, commits := range []bool{true, false} {
		newKey := fmt.Sprint("new", commits)
		version, err := m.Version(m.Ctx, "orders", "old")
		Check(f, err)
		held := []kfka.Message{order("old", version+1), order(newKey, 1)}
		tx := store.begin()
		Check(f, m.PublishTx(m.Ctx, tx, held...))
		outcomes := make(chan error, len(held))
		for _, msg := range held {
			brief, cancel := context.WithTimeout(m.Ctx, 50*time.Millisecond)
			_, err := m.Publish(brief, msg)
			cancel()
			WantError(f, err, context.DeadlineExceeded)
			go func() {
				_, err := m.Publish(m.Ctx, msg)
				outcomes <- err
			}()
		}
		for i := range 30 { // some are the held ones' neighbours in the index
			m.Put(order(fmt.Sprint(newKey, i), 1), order("old", 0))
		}
		Equal(f, "publishes that have not waited", len(outcomes), 0)
		end, want := tx.Rollback, error(nil)
		if commits {
			end, want = tx.Commit, kfka.ErrVersionConflict
		}
		Check(f, end())
		for range held {
			// A publish that has timed out may still have been written, and then this one conflicts.
			if err := <-outcomes; !errors.Is(err, want) && !errors.Is(err, kfka.ErrVersionConflict) {
				f.Fatalf("got error %v, want %v", err, want)
			}
		}
		wantVersion(m, "old", version+1)
		Equal(f, "messages of the new key", len(m.History(predicate.All().Key(newKey))), 1)
	}
}

// rivalsAfterRollback has transactions wait for a new key, where MySQL would let them deadlock.
func rivalsAfterRollback(f fixture) {
	const rivals = 3
	store, _ := f.outbox()
	m := f.versioned()
	if !store.Abilities().Concurrent {
		f.Skip("the store has one writer at a time")
	}
	first := store.begin()
	Check(f, m.PublishTx(m.Ctx, first, order("a", 1)))
	outcomes := make(chan error)
	for range rivals {
		tx := store.begin()
		go func() {
			err := m.PublishTx(m.Ctx, tx, order("a", 1))
			outcomes <- errors.Join(err, tx.Commit())
		}()
	}
	time.Sleep(100 * time.Millisecond) // a rival that is late only makes the case easier
	Check(f, first.Rollback())
	conflicts := 0
	for range rivals {
		if err := <-outcomes; err != nil {
			wantConflict(f, err, 1)
			conflicts++
		}
	}
	Equal(f, "conflicts", conflicts, rivals-1)
}

func keyFollowsTransaction(f fixture) {
	store, _ := f.outbox()
	cause, effect := f.versioned(kfka.WithoutSequencing()), f.versioned()
	var want []string
	for i := range int64(6) {
		staged, published := order("a", 0), order("a", 0)
		if i%2 == 1 {
			staged.Version, published.Version = i, i+1
		}
		staged.ID, published.ID = fmt.Sprint("cause", i), fmt.Sprint("effect", i)
		tx := store.begin()
		Check(f, cause.PublishTx(cause.Ctx, tx, staged))
		Check(f, tx.Commit())
		effect.Put(published)
		want = append(want, staged.ID, published.ID)
	}
	Equal(f, "the log", idsOf(effect.History(predicate.All())), strings.Join(want, " "))

	// The store itself refuses to let a version overtake a staged one.
	Check(f, effect.Close(effect.Ctx))
	tx := store.begin()
	Check(f, cause.PublishTx(cause.Ctx, tx, order("a", 7)))
	Check(f, tx.Commit())
	next := records("orders", "next")
	next[0].Key, next[0].Version = "a", 8
	claims := []contract.Claim{{Key: contract.KeyOf(&next[0]), From: 7, To: 8}}
	_, err := store.Commit(f.Context(), contract.Commit{Records: slices.Clone(next), Claims: claims})
	WantError(f, err, contract.ErrKeyStaged)
}
