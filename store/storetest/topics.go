package storetest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kfka-go/eventlog/evict"
	"github.com/kfka-go/eventlog/internal/test/testgen"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

var topicTests = []test{{"TopicsAgreeWithHistory", topicsAgreeWithHistory}}

func topicsAgreeWithHistory(f fixture) {
	m, random := f.retaining(evict.Policy{MaxCount: 150}), testgen.New(1)
	names := []string{"a", "a ", "a b", "A", "a%", "a_", "ab", "é", "Éa", "😀", `'\`, "z"}
	msgs := []kfka.Message{{Topic: "expired"}}
	for range 200 {
		msgs = append(msgs, kfka.Message{Topic: names[random.IntN(len(names))], Type: fmt.Sprint(random.IntN(20))})
	}
	m.Put(msgs...)
	for _, filter := range []predicate.Predicate{
		predicate.All(), predicate.Topic("a ", "none", "expired"), predicate.TopicPrefix("a", "a_"), predicate.All().Type("7"),
		predicate.Any(predicate.TopicPrefix("é"), predicate.Topic("A", "z")), predicate.TopicPrefix("a").And(predicate.Topic("ab", "z")),
	} {
		for _, part := range []string{"", "A", "é", "%"} {
			q := kfka.TopicQuery{Filter: filter, Contains: part, Limit: 1 + random.IntN(5)}
			Equal(f, fmt.Sprintf("topics of %v with %q", filter, part), listedTopics(m, q), countedTopics(m, q))
		}
	}
	all, err := m.Topics(m.Ctx, kfka.TopicQuery{})
	Check(f, err)
	var bytes int64
	for _, t := range all {
		bytes += t.Bytes
	}
	Equal(f, "the bytes of all topics", bytes, m.Figures().Bytes)
}

func listedTopics(m Log, q kfka.TopicQuery) (lines string) {
	for {
		page, err := m.Topics(m.Ctx, q)
		Check(m.T, err)
		for _, t := range page {
			lines += fmt.Sprintln(t.Name, t.Count, t.LastSeq, t.LastTime)
			q.After = t.Name
		}
		if len(page) < q.Limit {
			return lines
		}
	}
}

func countedTopics(m Log, q kfka.TopicQuery) (lines string) {
	byTopic := map[string][]kfka.Message{}
	for _, msg := range m.History(q.Filter) {
		byTopic[msg.Topic] = append(byTopic[msg.Topic], msg)
	}
	for _, name := range slices.Sorted(maps.Keys(byTopic)) {
		if strings.Contains(strings.ToLower(name), strings.ToLower(q.Contains)) {
			last := byTopic[name][len(byTopic[name])-1]
			lines += fmt.Sprintln(name, len(byTopic[name]), last.Seq, last.Time)
		}
	}
	return lines
}
