package kfkahttp

import (
	"encoding/json"
	"net/http"

	"github.com/kfka-go/eventlog/consumer"
)

func (h *Handler) administrator(r *http.Request) error {
	if _, err := h.grant(r, "administer", func(g Grant) bool { return g.Admin }); err != nil {
		return err
	}
	_, err := parseQuery(r.URL.RawQuery, nil)
	return err
}

func (h *Handler) stats(w http.ResponseWriter, r *http.Request) error {
	if err := h.administrator(r); err != nil {
		return err
	}
	stats, err := h.m.Stats(r.Context())
	if err != nil {
		return err
	}
	return reply(w, stats)
}

func (h *Handler) consumers(w http.ResponseWriter, r *http.Request) error {
	if err := h.administrator(r); err != nil {
		return err
	}
	infos, err := consumer.List(r.Context(), h.m)
	if err != nil {
		return err
	}
	return reply(w, struct {
		Consumers []consumer.Info `json:"consumers"`
	}{infos})
}

func reply[T any](w http.ResponseWriter, body T) error {
	text, err := json.Marshal(body)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(append(text, '\n')) // the client has gone
	return nil
}

// AdminOnly puts a handler of your own behind the rules of the administrators' routes.
func (h *Handler) AdminOnly(next http.Handler) http.Handler {
	return h.guarded(func(w http.ResponseWriter, r *http.Request) error {
		err := h.administrator(r)
		if err == nil {
			next.ServeHTTP(w, r)
		}
		return err
	})
}

// Admin puts a route of your own behind the same rules as the administrators'
// routes. serve returns a status and a value to send as JSON, or else an error,
// whose text is sent as a problem with that status.
func Admin[T any](h *Handler, serve func(*http.Request) (status int, body T, err error)) http.Handler {
	return h.guarded(func(w http.ResponseWriter, r *http.Request) error {
		if err := h.administrator(r); err != nil {
			return err
		}
		r.Body = http.MaxBytesReader(w, r.Body, h.maxBody)
		status, body, err := serve(r)
		if err != nil {
			return refuse(status, "%v", err)
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		return reply(w, body)
	})
}
