// Package storetest is the conformance suite that every kfka.MessageStore passes.
// It tests each part of package contract, and drives the store through a Manager, as
// a program would. It skips the tests of an ability that the store does not have.
package storetest

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/test/testgen"
	"github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

// NewLog creates an empty log for one test. Each call of open returns another
// store on that log, as another process would have. Both clean up through t.
type NewLog func(t *testing.T) (open func() kfka.MessageStore)

// WithTransactions tells the suite how to begin a transaction on a store's database.
// A store that has an Outbox must be returned through it by a NewLog.
func WithTransactions(store kfka.MessageStore, begin func() kfka.Tx) kfka.MessageStore {
	return transacting{store, begin}
}

type transacting struct {
	kfka.MessageStore
	begin func() kfka.Tx
}

// IndexedProperties are properties that the suite uses. If a store can index
// properties, run the suite with these indexed; it uses others too.
func IndexedProperties() []string {
	return []string{"userId", testgen.Names[0], testgen.Names[3], testgen.Names[5]}
}

// Run runs the suite. With -short it leaves out the tests that move much data.
func Run(t *testing.T, newLog NewLog) {
	t.Helper()
	tests := [][]test{
		contractTests, publishTests, readTests, listenerTests, retentionTests, outboxTests, ledgerTests,
		versionTests, latestTests, compactionTests, erasureTests, scheduleTests, policyTests, topicTests,
		{{"AgreesWithModel", agreesWithModel}},
	}
	if !testing.Short() {
		tests = append(tests, volumeTests)
	}
	runEach(t, newLog, tests...)
}

func runEach(t *testing.T, newLog NewLog, groups ...[]test) {
	t.Helper()
	for _, test := range slices.Concat(groups...) {
		t.Run(test.name, func(t *testing.T) { test.run(newFixture(t, newLog)) })
	}
}

// RunTransactions runs the part of the suite that tries another kind of transaction.
func RunTransactions(t *testing.T, newLog NewLog) {
	t.Helper()
	runEach(t, newLog, outboxTests, versionTests, []test{{"ScheduleFollowsItsTransaction", scheduleInTransaction}})
}

// RunQuick runs the part of the suite that shows whether a store's settings,
// such as a connection's character set, change its behaviour.
func RunQuick(t *testing.T, newLog NewLog) {
	t.Helper()
	runEach(t, newLog, []test{{"OverlappingCommitsSkipNothing", overlappingCommits}}, publishTests)
	t.Run("AgreesWithModel", func(t *testing.T) { runModel(newFixture(t, newLog), 1) })
}

type test struct {
	name string
	run  func(fixture)
}

type fixture struct {
	*testing.T
	newLog NewLog
	open   func() kfka.MessageStore
}

func newFixture(t *testing.T, newLog NewLog) fixture {
	t.Helper()
	return fixture{T: t, newLog: newLog, open: newLog(t)}
}

func (f fixture) manager(opts ...kfka.Option) testlog.Log {
	f.Helper()
	return testlog.New(f, f.open(), opts...)
}

// retaining returns a Manager that evicts only when asked.
func (f fixture) retaining(policy evict.Policy) testlog.Log {
	f.Helper()
	policy.Interval = time.Hour
	return f.manager(kfka.WithRetention(policy))
}

// need skips the test if the ability is nil.
func (f fixture) need(ability any, name string) {
	f.Helper()
	if ability == nil {
		f.Skip("the store has no " + name)
	}
}

func wantErrorText(f fixture, err error, part string) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		f.Fatalf("got error %v, want one with %q", err, part)
	}
}

// settled returns how a Manager would ask for the store's state.
func settled(store kfka.MessageStore) func(context.Context) (contract.State, error) {
	return func(ctx context.Context) (contract.State, error) {
		st, err := store.State(ctx)
		if err != nil || st.Settled.Seq == st.Last {
			return st, err
		}
		if err := store.Abilities().Settler.Settle(ctx, st.Last); err != nil {
			return st, err
		}
		return store.State(ctx)
	}
}

func (f fixture) state(store kfka.MessageStore) contract.State {
	f.Helper()
	st, err := settled(store)(f.Context())
	testlog.Check(f, err)
	return st
}
