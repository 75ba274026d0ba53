package kfkahttp

import (
	"net/http"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/app/answer"
)

// AdminOnly puts a handler of your own behind the rules of the administrators' routes.
func (h *Handler) AdminOnly(next http.Handler) http.Handler {
	return h.guarded(h.forAdmins(func(w http.ResponseWriter, r *http.Request) error {
		next.ServeHTTP(w, r)
		return nil
	}))
}

func (h *Handler) forAdmins(serve endpoint) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		if _, err := h.grant(r, "administer", func(g Grant) bool { return g.Admin }); err != nil {
			return err
		}
		if _, err := parseQuery(r.URL.RawQuery, nil); err != nil {
			return err
		}
		return serve(w, r)
	}
}

func (h *Handler) stats(w http.ResponseWriter, r *http.Request) error {
	stats, err := h.m.Stats(r.Context())
	if err == nil {
		answer.JSON(w, http.StatusOK, stats)
	}
	return err
}

func (h *Handler) consumers(w http.ResponseWriter, r *http.Request) error {
	infos, err := consumer.List(r.Context(), h.m)
	if err == nil {
		answer.JSON(w, http.StatusOK, map[string][]consumer.Info{"consumers": infos})
	}
	return err
}
