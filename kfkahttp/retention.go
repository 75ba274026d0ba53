package kfkahttp

import (
	"bytes"
	"encoding/json"
	"net/http"

	"github.com/kfka-go/eventlog/internal/app/answer"
	"github.com/kfka-go/eventlog/internal/base/hidden"
	"github.com/kfka-go/eventlog/internal/core/retention"
)

func (h *Handler) retention(w http.ResponseWriter, r *http.Request) error {
	policy, err := h.m.Retention(r.Context())
	if err == nil {
		answer.JSON(w, http.StatusOK, json.RawMessage(retention.Encode(policy)))
	}
	return err
}

func (h *Handler) setRetention(w http.ResponseWriter, r *http.Request) error {
	if _, err := h.grant(r, "change the retention", func(g Grant) bool { return g.Operate }); err != nil {
		return err
	}
	q, err := parseQuery(r.URL.RawQuery, []string{"dry_run"})
	if err != nil {
		return err
	}
	uploaded := lease{share: h.budget.uploads}
	defer uploaded.release()
	body, err := h.receive(w, r, &uploaded)
	if err != nil {
		return err
	}
	if !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		return badRequest("the body must be a policy, as a JSON object")
	}
	policy, err := retention.Decode(body)
	if err != nil {
		return badRequest("%.1000v", err)
	}
	if q.dryRun {
		preview, err := hidden.In(h.m).Evictor().Preview(r.Context(), policy)
		if err == nil {
			answer.JSON(w, http.StatusOK, preview)
		}
		return err
	}
	if err := h.m.SetRetention(r.Context(), policy); err != nil {
		return err
	}
	return h.retention(w, r)
}
