package kfkahttp

import (
	"net/http"
	"slices"

	"github.com/kfka-go/eventlog/internal/app/answer"
	"github.com/kfka-go/eventlog/internal/base/hidden"
)

var eraseParameters = slices.Concat(filterParameters, []string{"dry_run"})

func (h *Handler) erase(w http.ResponseWriter, r *http.Request) error {
	g, err := h.grant(r, "erase", func(g Grant) bool { return g.Erase != nil })
	if err != nil {
		return err
	}
	q, err := parseQuery(r.URL.RawQuery, eraseParameters)
	if err != nil {
		return err
	}
	if err := refuseBody(r); err != nil {
		return err
	}
	if q.filter.MatchesAll() { // a parameter that got lost must not erase the whole grant
		return badRequest("say what to erase, with topic, topic_prefix, key, type or property.NAME")
	}
	reading, err := h.budget.reading.take(r.Context(), readBytes)
	if err != nil {
		return err
	}
	defer reading.release()
	erase, name := h.m.Erase, "erased"
	if q.dryRun {
		erase, name = hidden.In(h.m).Eraser().Count, "matches"
	}
	n, err := erase(r.Context(), g.Erase.Live().And(q.filter))
	if err == nil {
		answer.JSON(w, http.StatusOK, map[string]int64{name: n})
	}
	return err
}
