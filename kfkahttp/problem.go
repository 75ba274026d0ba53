package kfkahttp

import (
	"errors"
	"net/http"

	"github.com/kfka-go/eventlog/consumer"
	"github.com/kfka-go/eventlog/internal/app/answer"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

// explain passes on only the texts that are made from the client's own input.
func (h *Handler) explain(r *http.Request, err error) *answer.Problem {
	if p, ok := errors.AsType[*answer.Problem](err); ok {
		return p
	}
	if unknown, ok := errors.AsType[*kfka.OutcomeUnknownError](err); ok {
		p := answer.Refuse(http.StatusServiceUnavailable, "the messages may have been published; send them again with these ids")
		p.IDs = unknown.IDs
		return p
	}
	switch {
	case errors.Is(err, kfka.ErrInvalidMessage), errors.Is(err, predicate.ErrInvalid):
		return answer.Refuse(http.StatusBadRequest, "%v", err)
	case errors.Is(err, kfka.ErrIDConflict):
		return answer.Refuse(http.StatusConflict, "an id is taken, and nothing was published")
	case errors.Is(err, consumer.ErrNotFound), errors.Is(err, consumer.ErrNoSuchMessage):
		return answer.Refuse(http.StatusNotFound, "%v", err)
	case errors.Is(err, consumer.ErrDefinitionChanged):
		const remedy = "redefine=true replaces that, unless a Go function partitions it"
		return answer.Refuse(http.StatusConflict, "the consumer is defined differently; %s", remedy)
	case errors.Is(err, kfka.ErrHistoryLost):
		return answer.Refuse(http.StatusGone, "messages after the position have expired; a consumer needs a seek")
	case isUnknownPosition(err):
		return answer.Refuse(http.StatusNotFound, "the start position is not in this log")
	case errors.Is(err, kfka.ErrOutcomeUnknown):
		return answer.Refuse(http.StatusServiceUnavailable, "it may have been done; ask again")
	case errors.Is(err, kfka.ErrUnavailable), errors.Is(err, kfka.ErrClosed), r.Context().Err() != nil:
		return answer.Refuse(http.StatusServiceUnavailable, "the log cannot be reached just now")
	}
	h.m.Logger().Error("kfka: an HTTP request failed", "path", r.URL.Path, "error", err)
	return answer.Refuse(http.StatusInternalServerError, "the cause is in the server's log")
}

func isUnknownPosition(err error) bool {
	return errors.Is(err, kfka.ErrUnknownID) || errors.Is(err, kfka.ErrBeyondHead)
}
