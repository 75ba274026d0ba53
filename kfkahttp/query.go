package kfkahttp

import (
	"context"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/kfka-go/eventlog/internal/app/answer"
	"github.com/kfka-go/eventlog/internal/app/selection"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

// tokenParameter is left to the Authorizer, because EventSource cannot set a header.
const tokenParameter = "access_token"

const propertyParameter = "property."

// The parameters that each kind of route takes, besides tokenParameter.
var (
	streamParameters = []string{"topic", "topic_prefix", "type", propertyParameter, "rewind", "after", "last_seen_id", "since"}
	pageParameters   = append(slices.Clone(streamParameters), "before", "limit")
)

// query is what a URL asks for.
type query struct {
	filter   predicate.Predicate
	start    start
	backward bool
	before   int64
	limit    int
}

// start is a start position, on predicate.All(), or else a cursor.
type start struct {
	predicate.Predicate
	cursor *cursor
}

func badRequest(format string, args ...any) error {
	return answer.Refuse(http.StatusBadRequest, format, args...)
}

func parseQuery(raw string, known []string) (q query, err error) {
	if len(raw) > maxQueryBytes {
		return q, answer.Refuse(http.StatusRequestURITooLong, "the query is over the limit of %d bytes", maxQueryBytes)
	}
	values, err := url.ParseQuery(raw)
	if err != nil {
		return q, badRequest("the query is malformed: %v", err)
	}
	delete(values, tokenParameter)
	q.limit = 100
	filter := selection.Filter{Topics: values["topic"], Prefixes: values["topic_prefix"], Types: values["type"], Properties: map[string][]string{}}
	count := 0
	var starts []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		kind, given := name, values[name]
		if property, ok := strings.CutPrefix(name, propertyParameter); ok {
			kind, filter.Properties[property] = propertyParameter, given
		}
		switch index := slices.Index(known, kind); {
		case index < 0:
			return q, badRequest("unknown parameter %q; this route takes: %s", name, strings.Replace(strings.Join(known, ", "), propertyParameter, propertyParameter+"NAME", 1))
		case index <= slices.Index(known, propertyParameter):
			count += len(given)
			continue
		case len(given) > 1:
			return q, badRequest("%s is given more than once", name)
		case name != "limit" && !strings.HasPrefix(name+given[0], "after"+cursorPrefix): // a cursor overrides the others
			starts = append(starts, name)
		}
		if err := q.set(name, given[0]); err != nil {
			return q, err
		}
	}
	switch q.filter = filter.Predicate(); {
	case q.backward && q.start.cursor != nil:
		return q, badRequest("only one of after and before may be given")
	case len(starts) > 1:
		return q, badRequest("only one of %s may be given", strings.Join(starts, " and "))
	case count > maxFilterValues:
		return q, badRequest("the filter has %d values, over the limit of %d", count, maxFilterValues)
	}
	return q, q.filter.And(q.start.Predicate).Err()
}

func (q *query) set(name, value string) error {
	var err error
	number := func(least, most int64) int64 {
		n, parseErr := strconv.ParseInt(value, 10, 64)
		if parseErr != nil || n < least || n > most {
			err = badRequest("%s is %q, and must be a whole number from %d to %d", name, value, least, most)
		}
		return n
	}
	switch all := predicate.All(); name {
	case "limit":
		q.limit = int(number(1, maxLimit))
	case "before":
		q.backward, q.before = true, number(0, math.MaxInt64)
	case "rewind":
		q.start.Predicate = all.Rewind(int(number(0, maxRewind)))
	case "last_seen_id":
		q.start.Predicate = all.LastSeenID(value)
	case "after":
		if c, ok := parseCursor(value); ok {
			q.start.cursor = &c
		} else if strings.HasPrefix(value, cursorPrefix) {
			return badRequest("after is %q, a cursor that has been changed or cut", value)
		} else {
			q.start.Predicate = all.After(number(0, math.MaxInt64))
		}
	case "since":
		t, err := selection.ParseSince(value)
		if err != nil {
			return badRequest("since: %v", err)
		}
		q.start.Predicate = all.Since(t)
	}
	return err
}

// reader is a request to read, with the filter narrowed to its grant.
type reader struct {
	query
	*Handler
	grant Grant
}

func (h *Handler) reader(r *http.Request, parameters []string) (reader, error) {
	g, err := h.grant(r, "read", func(g Grant) bool { return g.Read != nil })
	if err != nil {
		return reader{}, err
	}
	q, err := parseQuery(r.URL.RawQuery, parameters)
	q.filter = g.Read.Live().And(q.filter)
	return reader{query: q, Handler: h, grant: g}, err
}

func (r reader) subscribe(ctx context.Context, from start) (*kfka.Subscription, error) {
	if from.cursor != nil {
		return r.resume(ctx, *from.cursor)
	}
	if id := from.Start(); id.Kind == predicate.LastSeenID {
		// A message outside the grant must look like one that does not exist.
		msg, err := r.m.Get(ctx, id.ID)
		if err == nil && !matches(*r.grant.Read, msg) {
			err = kfka.ErrUnknownID
		}
		if err != nil {
			return nil, err
		}
		from.Predicate = from.After(msg.Seq)
	}
	return r.m.Subscribe(ctx, r.filter.And(from.Predicate))
}

func (r reader) resume(ctx context.Context, c cursor) (*kfka.Subscription, error) {
	sub, err := r.m.SubscribeAt(ctx, r.filter, c.Position)
	if err != nil {
		return nil, err
	}
	if err := r.verify(ctx, sub.LogID(), c); err != nil {
		sub.Close()
		return nil, err
	}
	return sub, nil
}
