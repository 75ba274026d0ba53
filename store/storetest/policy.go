package storetest

import (
	"strings"
	"time"

	"github.com/kfka-go/eventlog/evict"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
	"github.com/kfka-go/eventlog/store/contract"
)

var policyTests = []test{
	{"StartingChangesNoPolicy", startingChangesNoPolicy},
	{"EveryManagerFollowsTheStoredPolicy", followsStoredPolicy},
}

func wantPolicy(m Log, want string) {
	m.T.Helper()
	policy, err := m.Retention(m.Ctx)
	Check(m.T, err)
	Equal(m.T, "the policy", policy.String(), want)
}

func startingChangesNoPolicy(f fixture) {
	plain := f.manager()
	wantPolicy(plain, "everything")
	first := evict.Policy{MaxAge: 72 * time.Hour, TopicMaxAge: map[string]time.Duration{"é": 0}}
	f.manager(kfka.WithRetention(first)).PutOn("orders", "orders")
	f.retaining(first)

	_, err := kfka.New(f.Context(), f.open(), kfka.WithRetention(evict.Policy{MaxCount: 1}))
	WantError(f, err, kfka.ErrRetentionDiffers)
	for _, part := range []string{"MaxAge 72h", "MaxCount 1", "SetRetention", "kfka retention set"} {
		if !strings.Contains(err.Error(), part) {
			f.Errorf("the error %q lacks %q", err, part)
		}
	}
	_, err = kfka.New(f.Context(), f.open(), kfka.WithRetention(evict.Policy{}))
	WantError(f, err, kfka.ErrRetentionDiffers)
	if err := plain.SetRetention(plain.Ctx, evict.Policy{MaxCount: -1}); err == nil {
		f.Error("a negative limit has been accepted")
	}
	wantPolicy(plain, `{MaxAge 72h0m0s, TopicMaxAge["é"] 0s}`)
	Equal(f, "count", plain.Figures().Count, 2)
}

func followsStoredPolicy(f fixture) {
	strict := evict.Policy{MaxCount: 1, Interval: 10 * time.Millisecond}
	m, operator := f.manager(), f.manager(kfka.WithoutSequencing())
	m.PutOn("a", "b", "c")
	Check(f, operator.SetRetention(m.Ctx, strict))
	WantSeqs(f, m.History(predicate.All()), 3)
	Eventually(f, "the Manager has swept", func() bool {
		rows, err := m.Store().Entries(m.Ctx, contract.Range{Through: 3, Limit: 3})
		Check(f, err)
		return len(rows) == 1
	})

	// A process that began under a short policy does not keep to that.
	began := f.manager(kfka.WithRetention(strict))
	Check(f, operator.SetRetention(m.Ctx, evict.Policy{MaxCount: 100}))
	began.PutOn("d", "e")
	Equal(f, "rows deleted", began.Sweep(), 0)
	WantSeqs(f, began.History(predicate.All()), 3, 4, 5)
}
