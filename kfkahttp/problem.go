package kfkahttp

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

// problem is an error as RFC 9457 sends it.
type problem struct {
	Title  string   `json:"title"`
	Status int      `json:"status"`
	Detail string   `json:"detail"`
	Resume string   `json:"resume,omitempty"` // the cursor that accepts a loss
	IDs    []string `json:"ids,omitempty"`    // to retry a publish under
}

func (p *problem) Error() string { return p.Detail }

func refuse(status int, format string, args ...any) *problem {
	return &problem{Title: http.StatusText(status), Status: status, Detail: fmt.Sprintf(format, args...)}
}

// explain passes on only the texts that are made from the client's own input.
func (h *Handler) explain(r *http.Request, err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if unknown, ok := errors.AsType[*kfka.OutcomeUnknownError](err); ok {
		p := refuse(http.StatusServiceUnavailable, "the messages may have been published; send them again with these ids")
		p.IDs = unknown.IDs
		return p
	}
	switch {
	case errors.Is(err, kfka.ErrInvalidMessage), errors.Is(err, predicate.ErrInvalid):
		return refuse(http.StatusBadRequest, "%v", err)
	case errors.Is(err, kfka.ErrIDConflict):
		return refuse(http.StatusConflict, "an id is taken, and nothing was published")
	case isUnknownPosition(err):
		return refuse(http.StatusNotFound, "the start position is not in this log")
	case errors.Is(err, kfka.ErrUnavailable), errors.Is(err, kfka.ErrClosed), r.Context().Err() != nil:
		return refuse(http.StatusServiceUnavailable, "the log cannot be reached just now")
	}
	h.m.Logger().Error("kfka: an HTTP request failed", "path", r.URL.Path, "error", err)
	return refuse(http.StatusInternalServerError, "the cause is in the server's log")
}

func isUnknownPosition(err error) bool {
	return errors.Is(err, kfka.ErrUnknownID) || errors.Is(err, kfka.ErrBeyondHead)
}

func (h *Handler) fail(w http.ResponseWriter, r *http.Request, err error) {
	p := h.explain(r, err)
	switch p.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "2")
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // the client has gone
}
