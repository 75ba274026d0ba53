package storetest

import (
	"fmt"
	"slices"
	"time"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkatest"
	"github.com/kfka-go/eventlog/predicate"
)

var readTests = []test{
	{"RewindCountsOnlyMatches", rewindCountsOnlyMatches},
	{"ResumeFromID", resumeFromID},
	{"ResumeFromIDOnAnotherTopic", resumeFromAnotherTopic},
	{"TopicAndPropertyMustBothMatch", topicAndPropertyMustBothMatch},
	{"SinceIgnoresMessageTime", sinceIgnoresMessageTime},
	{"PagesBackwards", pagesBackwards},
	{"PagesAreWholeAndBounded", pagesAreWholeAndBounded},
	{"LargestFiltersWork", largestFiltersWork},
}

func rewindCountsOnlyMatches(f fixture) {
	m := f.manager()
	m.PutOn("foo", "bar", "baz", "bar")
	bar := predicate.Topic("bar")
	WantSeqs(f, m.Listen(bar.Rewind(100)).All(), 2, 4)
	WantSeqs(f, m.Listen(bar.Rewind(1)).All(), 4)
	live, none := m.Listen(bar), m.Listen(bar.Rewind(0))
	m.PutOn("bar")
	WantSeqs(f, live.All(), 5)
	WantSeqs(f, none.All(), 5)
}

func resumeFromID(f fixture) {
	m := f.manager()
	sent := m.PutOn("t", "t", "t", "t", "t")
	in := m.Listen(predicate.Topic("t").LastSeenID(sent[2].ID))
	m.PutOn("t")
	WantSeqs(f, in.All(), 4, 5, 6)
}

func resumeFromAnotherTopic(f fixture) {
	m := f.manager()
	sent := m.PutOn("a", "b", "a", "a")
	WantSeqs(f, m.Listen(predicate.Topic("a").LastSeenID(sent[1].ID)).All(), 3, 4)
}

func topicAndPropertyMustBothMatch(f fixture) {
	m := f.manager()
	filters := []predicate.Predicate{
		predicate.Topic("a").Property("userId", "1"),
		predicate.Topic("b").Property("userid", "1"),
		predicate.Topic("b").Property("missing", ""),
	}
	var inboxes []*kfkatest.Collector
	for _, p := range filters {
		inboxes = append(inboxes, m.Listen(p))
	}
	m.Put(kfka.Message{Topic: "b", Properties: map[string]string{"userId": "1"}})
	for i, p := range filters {
		WantSeqs(f, inboxes[i].All())
		WantSeqs(f, m.History(p))
	}
	WantSeqs(f, m.History(predicate.Topic("b").Property("userId", "1")), 1)
}

func sinceIgnoresMessageTime(f fixture) {
	store := f.open()
	m := New(f, store)
	var starts []time.Time
	for range 5 {
		starts = append(starts, laterThanTip(f, store))
		m.Fill(70, kfka.Message{Topic: "t", Time: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)})
	}
	for i, start := range starts {
		WantSeqs(f, m.History(predicate.All().Since(start)), Range(int64(70*i+1), 350)...)
	}
	WantSeqs(f, m.History(predicate.All().Since(time.Time{})), Range(1, 350)...)
	WantSeqs(f, m.History(predicate.All().Since(laterThanTip(f, store))))
}

// laterThanTip returns the database's time, once that has moved on from the last append.
func laterThanTip(f fixture, store kfka.MessageStore) (now time.Time) {
	f.Helper()
	Eventually(f, "the clock moves", func() bool {
		st, err := settled(store)(f.Context())
		Check(f, err)
		now = st.Now
		return now.After(st.Settled.Appended)
	})
	return now
}

func pagesBackwards(f fixture) {
	m := f.manager()
	m.PutOn(slices.Repeat([]string{"chat", "other"}, 5)...)
	var before int64
	for _, want := range [][]int64{{7, 9}, {3, 5}, {1}, nil} {
		page, err := m.ReadBefore(m.Ctx, predicate.Topic("chat"), before, 2)
		Check(f, err)
		WantSeqs(f, page, want...)
		if len(page) > 0 {
			before = page[0].Seq
		}
	}
}

func largestFiltersWork(f fixture) {
	m := f.manager()
	m.Put(kfka.Message{Topic: "x"}, kfka.Message{Topic: "t77", Type: "y", Properties: map[string]string{"userId": "t77", "other": "t77"}})
	values := make([]string, predicate.MaxValues)
	var pairs, prefixes []predicate.Predicate
	for i := range values {
		values[i] = fmt.Sprint("t", i)
		if i < 1500 {
			pairs = append(pairs, predicate.Topic(values[i]).Property("other", values[i]))
			prefixes = append(prefixes, predicate.TopicPrefix(values[i]))
		}
	}
	deep := predicate.Topic("t77")
	for i := range predicate.MaxDepth {
		deep = predicate.Any(deep.Type("y"), predicate.Topic(values[i]).Type("n"))
	}
	for _, p := range []predicate.Predicate{
		predicate.Topic(values...), predicate.Topic(values[:150]...), predicate.All().Property("userId", values...),
		predicate.All().Property("other", values...),
		predicate.Any(pairs...), predicate.Any(pairs[:100]...), predicate.Any(prefixes...), deep,
	} {
		WantSeqs(f, m.History(p), 2)
		WantSeqs(f, m.History(p.Rewind(5)), 2)
	}
}
