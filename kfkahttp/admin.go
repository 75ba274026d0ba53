package kfkahttp

import (
	"net/http"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/app/answer"
	"github.com/kfka-go/eventlog/internal/doctor"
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
		if _, err := h.grant(r, "administer", mayAdminister); err != nil {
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

func (h *Handler) doctor(w http.ResponseWriter, r *http.Request) error {
	findings, err := doctor.ExamineLog(r.Context(), h.m)
	if err == nil && h.database.DB != nil {
		var ofDatabase []doctor.Finding
		ofDatabase, err = h.database.Examine(r.Context())
		findings = append(findings, ofDatabase...)
	}
	if err == nil {
		answer.JSON(w, http.StatusOK, map[string][]doctor.Finding{"findings": findings})
	}
	return err
}
