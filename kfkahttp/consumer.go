package kfkahttp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/app/answer"
	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/internal/base/names"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

var (
	seekParameters   = slices.Concat(startParameters, []string{"dry_run", "from_start", "end"})
	defineParameters = slices.Concat(streamParameters, []string{"partition_by", "partitions", "redefine"})
)

// consumerRequest is about the consumer that the parameter "name" names.
type consumerRequest struct {
	query
	*Handler
	name  string
	grant Grant
}

type consumerEndpoint func(consumerRequest, http.ResponseWriter, *http.Request) error

func (h *Handler) consumerRoutes() map[string]map[string]endpoint {
	operating := func(serve consumerEndpoint, parameters ...string) endpoint {
		return h.forConsumer("operate consumers", Grant.operates, withoutBody(serve), parameters...)
	}
	inspecting := func(serve consumerEndpoint, parameters ...string) endpoint {
		return h.forConsumer("see this consumer's messages", Grant.inspects, serve, parameters...)
	}
	working := func(serve consumerEndpoint, parameters ...string) endpoint {
		return h.forConsumer("work for this consumer", Grant.worksFor, serve, parameters...)
	}
	return map[string]map[string]endpoint{
		"/v1/consumer": {
			http.MethodGet:    inspecting(consumerRequest.describe),
			http.MethodPut:    operating(consumerRequest.define, defineParameters...),
			http.MethodDelete: operating(onWhole(consumer.Delete)),
		},
		"/v1/consumer/pause":   {http.MethodPost: operating(onWhole(consumer.Pause))},
		"/v1/consumer/resume":  {http.MethodPost: operating(onWhole(consumer.Resume))},
		"/v1/consumer/seek":    {http.MethodPost: operating(consumerRequest.seek, seekParameters...)},
		"/v1/consumer/skip":    {http.MethodPost: operating(consumerRequest.skip, "seq")},
		"/v1/consumer/retry":   {http.MethodPost: operating(onMessages(consumer.RetryNow), "seq", "all")},
		"/v1/consumer/redrive": {http.MethodPost: operating(onMessages(consumer.Redrive), "seq", "all")},
		"/v1/consumer/discard": {http.MethodPost: operating(onMessages(consumer.Discard), "seq", "all")},
		"/v1/consumer/dead":    {http.MethodGet: inspecting(consumerRequest.deadLetters, "after", "limit")},
		"/v1/consumer/fetch":   {http.MethodPost: working(withoutBody(consumerRequest.fetch), "limit", "wait", "lease")},
		"/v1/consumer/settle":  {http.MethodPost: working(consumerRequest.settle)},
	}
}

func (h *Handler) forConsumer(action string, allowed func(Grant, string) bool, serve consumerEndpoint, parameters ...string) endpoint {
	parameters = slices.Concat([]string{"name"}, parameters)
	return func(w http.ResponseWriter, r *http.Request) error {
		q, queryErr := parseQuery(r.URL.RawQuery, parameters)
		name := q.values.Get("name")
		g, err := h.grant(r, action, func(g Grant) bool { return queryErr != nil || allowed(g, name) })
		if err := cmp.Or(err, queryErr); err != nil {
			return err
		}
		if err := names.Require("name", name); err != nil {
			return badRequest("%v", err)
		}
		if q.start.cursor != nil {
			return badRequest("after must be a seq here, and not a cursor")
		}
		return serve(consumerRequest{query: q, Handler: h, name: name, grant: g}, w, r)
	}
}

func withoutBody(serve consumerEndpoint) consumerEndpoint {
	return func(c consumerRequest, w http.ResponseWriter, r *http.Request) error {
		if err := refuseBody(r); err != nil {
			return err
		}
		return serve(c, w, r)
	}
}

// done answers with no content, unless there is an error.
func done(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func onWhole(act func(context.Context, *kfka.Manager, string) error) consumerEndpoint {
	return func(c consumerRequest, w http.ResponseWriter, r *http.Request) error {
		return done(w, act(r.Context(), c.m, c.name))
	}
}

func onMessages(act func(context.Context, *kfka.Manager, string, ...int64) (int, error)) consumerEndpoint {
	return func(c consumerRequest, w http.ResponseWriter, r *http.Request) error {
		if c.all == (len(c.seqs) > 0) { // a parameter that got lost must not mean all
			return badRequest("give either seq or all=true")
		}
		n, err := act(r.Context(), c.m, c.name, c.seqs...)
		if err == nil {
			answer.JSON(w, http.StatusOK, map[string]int{"count": n})
		}
		return err
	}
}

func (c consumerRequest) describe(w http.ResponseWriter, r *http.Request) error {
	return c.sendPage(w, r, readBytes, func(ctx context.Context, held *lease) ([]byte, error) {
		status, err := consumer.Describe(ctx, c.m, c.name)
		if err != nil {
			return nil, err
		}
		body, err := json.Marshal(status)
		if err != nil {
			return nil, err
		}
		return covered(held, body)
	})
}

func (c consumerRequest) define(w http.ResponseWriter, r *http.Request) error {
	if c.grant.worksFor(c.name) && !c.grant.readsAll() { // it could give itself any filter
		return answer.Refuse(http.StatusForbidden, "you may not define a consumer that you work for, unless you may read everything")
	}
	opts, err := c.partitioning.Options()
	if err != nil {
		return badRequest("%v", err)
	}
	defined, err := consumer.Open(r.Context(), c.m, c.name, c.filter.And(c.start.Predicate), opts...)
	if err != nil {
		return err
	}
	return done(w, defined.Close(r.Context()))
}

func (c consumerRequest) seek(w http.ResponseWriter, r *http.Request) error {
	if c.start.Start().Kind == predicate.Live && !c.end {
		return badRequest("say where to, with from_start, rewind, after, last_seen_id, since, latest or end")
	}
	if !c.dryRun {
		return done(w, consumer.Seek(r.Context(), c.m, c.name, c.start.Predicate))
	}
	if !c.grant.readsAll() && !c.grant.worksFor(c.name) {
		return answer.Refuse(http.StatusForbidden, "you may not count this consumer's messages")
	}
	effect, err := consumer.PreviewSeek(r.Context(), c.m, c.name, c.start.Predicate)
	if err == nil {
		answer.JSON(w, http.StatusOK, effect)
	}
	return err
}

func (c consumerRequest) skip(w http.ResponseWriter, r *http.Request) error {
	if len(c.seqs) != 1 {
		return badRequest("give one seq")
	}
	return done(w, consumer.Skip(r.Context(), c.m, c.name, c.seqs[0]))
}

func (c consumerRequest) deadLetters(w http.ResponseWriter, r *http.Request) error {
	return c.sendPage(w, r, readBytes, func(ctx context.Context, held *lease) ([]byte, error) {
		page := pageBody{text: []byte(pageStart), limit: c.limit, held: held}
		added := true
		for letter, err := range consumer.DeadLetters(ctx, c.m, c.name, c.start.Start().N) {
			added = err == nil && !page.isFull()
			if added {
				added, err = page.add(func(b []byte) []byte {
					return wire.AppendDead(b, letter.Message, letter.Tries, letter.Error, letter.Died)
				})
			}
			if err != nil {
				return nil, err
			}
			if !added {
				break
			}
		}
		return fmt.Appendf(page.text, `],"more":%t}`+"\n", !added), nil
	})
}
