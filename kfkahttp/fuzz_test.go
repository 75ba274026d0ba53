package kfkahttp

import (
	"errors"
	"net/url"
	"testing"

	"github.com/kfka-go/eventlog/internal/app/answer"
	"github.com/kfka-go/eventlog/predicate"
)

func FuzzCursor(f *testing.F) {
	f.Add("k1.a.b.c.-d", uint32(1), uint32(2), int64(3), int64(-4))
	f.Add("k1.+a.B.0c.", uint32(0), uint32(0), int64(-1), int64(0))
	f.Fuzz(func(t *testing.T, text string, log, anchor uint32, seq, acceptedLoss int64) {
		if c, ok := parseCursor(text); ok && (c.String() != text || c.Seq < 0) {
			t.Fatalf("%q was taken for %v", text, c)
		}
		c := cursor{Seq: seq, Excused: acceptedLoss, log: log, anchor: anchor}
		if back, ok := parseCursor(c.String()); ok != (seq >= 0) || ok && back != c {
			t.Fatalf("%v came back as %v", c, back)
		}
	})
}

func FuzzQuery(f *testing.F) {
	f.Add("topic=a&type=b&property.k=v&rewind=3&limit=5")
	f.Add("type=x&since=3d&access_token=1")
	f.Add("after=k1.1.1.1.1&before=%")
	f.Fuzz(func(t *testing.T, raw string) {
		q, err := parseQuery(raw, pageParameters)
		if _, refused := errors.AsType[*answer.Problem](err); refused || errors.Is(err, predicate.ErrInvalid) {
			return
		}
		values, _ := url.ParseQuery(raw)
		narrowed := values.Has("topic") && !values.Has("topic_prefix") || values.Has("type")
		if err != nil || q.limit < 1 || q.limit > maxLimit || narrowed && q.filter.MatchesAll() {
			t.Fatalf("%q gave %+v, %v", raw, q, err)
		}
	})
}
