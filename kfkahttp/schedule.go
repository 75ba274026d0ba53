package kfkahttp

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/kfka-go/eventlog/internal/app/answer"
	"github.com/kfka-go/eventlog/internal/app/selection"
	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/base/names"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/store/contract"
)

var scheduleParameters = slices.Concat(filterParameters, []string{"cursor", "limit"})

// placeFormat is a place in the schedule as clients hold it.
const placeFormat = "s1.%d.%d"

func (h *Handler) schedule(w http.ResponseWriter, r *http.Request) error {
	g, err := h.grant(r, "publish", mayPublish)
	if err != nil {
		return err
	}
	q, err := parseQuery(r.URL.RawQuery, []string{"due"})
	if err != nil {
		return err
	}
	due, err := selection.ParseDue(q.values.Get("due"))
	if err != nil {
		return badRequest("due: %v", err)
	}
	return h.takeBatch(w, r, g, func(ctx context.Context, msgs []kfka.Message) ([]kfka.Message, error) {
		return h.m.Schedule(ctx, due, msgs...)
	})
}

// cancel makes a message outside the grant look like one that is not scheduled.
func (h *Handler) cancel(w http.ResponseWriter, r *http.Request) error {
	g, err := h.grant(r, "publish", mayPublish)
	if err != nil {
		return err
	}
	q, err := parseQuery(r.URL.RawQuery, []string{"id"})
	if err != nil {
		return err
	}
	if err := names.Require("id", q.values.Get("id")); err != nil {
		return badRequest("%v", err)
	}
	ids := []string{confine(q.values.Get("id"), g.idPrefix()), q.values.Get("id")}
	allowed, err := hidden.In(h.m).ScheduledAs(r.Context(), ids, *g.Publish)
	found := false
	if i := slices.IndexFunc(ids, func(id string) bool { return allowed[id] }); err == nil && i >= 0 {
		found, err = h.m.Cancel(r.Context(), ids[i])
	}
	if err != nil {
		return err
	}
	if !found {
		return answer.Refuse(http.StatusNotFound, "no message with this id is scheduled")
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (h *Handler) scheduled(w http.ResponseWriter, r *http.Request) error {
	reader, err := h.reader(r, scheduleParameters)
	if err != nil {
		return err
	}
	after, err := parsePlace(reader.values.Get("cursor"))
	if err != nil {
		return err
	}
	return reader.sendPage(w, r, readBytes, func(ctx context.Context, held *lease) ([]byte, error) {
		return reader.schedulePage(ctx, held, after)
	})
}

func formatPlace(p contract.Place) string {
	return fmt.Sprintf(placeFormat, p.Due.UnixMicro(), p.Number)
}

func parsePlace(text string) (p contract.Place, err error) {
	if text == "" {
		return p, nil
	}
	var micros int64
	_, _ = fmt.Sscanf(text, placeFormat, &micros, &p.Number) // the comparison below refuses all but the canonical spelling
	p.Due = time.UnixMicro(micros).UTC()
	if formatPlace(p) != text {
		return p, badRequest("cursor is %q, which is not from a page of the schedule", text)
	}
	return p, nil
}

// schedulePage has a cursor only if there is more.
func (r reader) schedulePage(ctx context.Context, held *lease, after contract.Place) ([]byte, error) {
	page := pageBody{text: []byte(pageStart), limit: r.limit, held: held}
	more := false
	var noRoom error
	err := hidden.In(r.m).EachScheduled(ctx, r.filter, after, func(msg kfka.ScheduledMessage, place contract.Place) bool {
		added := false
		if !page.isFull() {
			added, noRoom = page.add(func(b []byte) []byte { return wire.AppendScheduled(b, msg) })
		}
		if added {
			after = place
		}
		more = !added
		return added
	})
	if err := cmp.Or(err, noRoom); err != nil {
		return nil, err
	}
	if more {
		return fmt.Appendf(page.text, `],"cursor":"%s"}`+"\n", formatPlace(after)), nil
	}
	return append(page.text, "]}\n"...), nil
}

// refuseScheduledIDs keeps a publisher from taking the ID of a scheduled message outside its
// grant, which would then be rejected when it fell due.
func (h *Handler) refuseScheduledIDs(ctx context.Context, given []string, g Grant) error {
	allowed, err := hidden.In(h.m).ScheduledAs(ctx, given, *g.Publish)
	if err == nil && slices.Contains(slices.Collect(maps.Values(allowed)), false) {
		return kfka.ErrIDConflict
	}
	return err
}
