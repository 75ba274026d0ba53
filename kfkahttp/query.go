package kfkahttp

import (
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/app/answer"
	"github.com/kfka-go/eventlog/internal/app/selection"
	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/partitioning"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

// tokenParameter is left to the Authorizer, because EventSource cannot set a header.
const tokenParameter = "access_token"

const propertyParameter = "property."

const longestPeriod = 365 * 24 * time.Hour

// The parameters that each kind of route takes, besides tokenParameter.
var (
	filterParameters = []string{"topic", "topic_prefix", "key", "type", propertyParameter}
	startParameters  = []string{"rewind", "after", "last_seen_id", "since", "latest"}
	streamParameters = slices.Concat(filterParameters, startParameters)
	pageParameters   = slices.Concat(streamParameters, []string{"before", "limit"})
)

// query is what a URL asks for.
type query struct {
	values        url.Values
	filter        predicate.Predicate
	start         start
	backward      bool
	before        int64
	limit         int
	dryRun, exact bool
	period        time.Duration

	// These fields are about consumers.
	partitioning partitioning.Choice
	seqs         []int64
	wait, lease  time.Duration
	all, end     bool
}

// start is a start position, on predicate.All(), or else a cursor.
type start struct {
	predicate.Predicate
	cursor *cursor
}

func badRequest(format string, args ...any) error {
	return answer.Refuse(http.StatusBadRequest, format, args...)
}

// refuseBody guards a route that destroys something. A body might hold what was meant to limit the destruction.
func refuseBody(r *http.Request) error {
	if body, _ := io.ReadAll(io.LimitReader(r.Body, 1)); len(body) > 0 {
		return badRequest("this route takes no body; give its parameters in the URL")
	}
	return nil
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
	q.limit = defaultLimit
	q.values = values
	filter := selection.Filter{
		Topics: values["topic"], Prefixes: values["topic_prefix"], Keys: values["key"], Types: values["type"],
		Properties: map[string][]string{},
	}
	count := 0
	var starts []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		kind, given := name, values[name]
		if property, ok := strings.CutPrefix(name, propertyParameter); ok {
			kind, filter.Properties[property] = propertyParameter, given
		}
		isCursor := name == "after" && strings.HasPrefix(given[0], cursorPrefix) // a cursor overrides other starts
		isStart := name == "before" || name == "from_start" || name == "end" || slices.Contains(startParameters, name)
		switch {
		case !slices.Contains(known, kind):
			taken := strings.Replace(strings.Join(known, ", "), propertyParameter, propertyParameter+"NAME", 1)
			return q, badRequest("unknown parameter %q; this route takes: %s", name, taken)
		case slices.Contains(filterParameters, kind):
			count += len(given)
			continue
		case len(given) > 1:
			return q, badRequest("%s is given more than once", name)
		case isStart && !isCursor:
			starts = append(starts, name)
		}
		if err := q.set(name, given[0]); err != nil {
			return q, err
		}
	}
	q.filter = filter.Predicate()
	switch {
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
	isTrue := func() bool {
		if value != "true" && value != "false" {
			err = badRequest("%s is %q, and must be true or false", name, value)
		}
		return value == "true"
	}
	duration := func(most time.Duration) time.Duration {
		d, parseErr := selection.ParseDuration(value)
		if parseErr != nil || d > most {
			err = badRequest("%s is %q, and must be a duration such as 10s, up to %v", name, value, most)
		}
		return d
	}
	switch all := predicate.All(); name {
	case "partition_by":
		q.partitioning.By = value
	case "partitions":
		q.partitioning.Partitions = int(number(1, math.MaxInt32))
	case "redefine":
		q.partitioning.Redefine = isTrue()
	case "all":
		q.all = isTrue()
	case "end":
		q.end = isTrue()
	case "from_start":
		if isTrue() {
			q.start.Predicate = all.FromStart()
		}
	case "exact":
		q.exact = isTrue()
	case "period":
		q.period = duration(longestPeriod)
	case "seq", "number":
		for value = range strings.SplitSeq(value, ",") {
			q.seqs = append(q.seqs, number(1, math.MaxInt64))
		}
	case "wait":
		q.wait = duration(longestWait)
	case "lease":
		q.lease = duration(consumer.MaxLoanTime)
	case "dry_run":
		q.dryRun = isTrue()
	case "latest":
		if isTrue() {
			q.start.Predicate = all.Latest()
		}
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
	g, err := h.grant(r, "read", mayRead)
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
		if err := r.checkSeen(ctx, id.ID); err != nil {
			return nil, err
		}
	}
	return r.m.Subscribe(ctx, r.filter.And(from.Predicate))
}

// checkSeen makes a message outside the grant look like one that does not exist. Nothing
// tells any more whose a removed message was, and its readers must be able to go on.
func (r reader) checkSeen(ctx context.Context, id string) error {
	msg, err := r.m.Get(ctx, id)
	if err == nil && !matches(*r.grant.Read, msg) {
		return kfka.ErrUnknownID
	}
	if !errors.Is(err, kfka.ErrUnknownID) {
		return err
	}
	if removed, lookErr := hidden.In(r.m).Reader().IsRemoved(ctx, id); removed || lookErr != nil {
		return lookErr
	}
	return err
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
