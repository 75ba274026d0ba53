package kfkahttp

import (
	"context"
	"math"
	"net/http"

	"github.com/kfka-go/eventlog/internal/app/answer"
	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/predicate"
)

// message makes a message outside the grant look like one that does not exist.
func (h *Handler) message(w http.ResponseWriter, r *http.Request) error {
	reader, err := h.reader(r, []string{"id", "seq"})
	if err != nil {
		return err
	}
	if len(reader.values["id"])+len(reader.seqs) != 1 {
		return badRequest("give one id or one seq")
	}
	return h.sendPage(w, r, readBackBytes, func(ctx context.Context, held *lease) ([]byte, error) {
		msg, err := reader.findMessage(ctx)
		if isUnknownPosition(err) || err == nil && !matches(*reader.grant.Read, msg) {
			return nil, answer.Refuse(http.StatusNotFound, "there is no such message: it has expired or been removed, or was never there")
		}
		if err != nil {
			return nil, err
		}
		return covered(held, append(wire.Append(nil, msg), '\n'))
	})
}

func (r reader) findMessage(ctx context.Context) (kfka.Message, error) {
	if len(r.seqs) == 0 {
		return r.m.Get(ctx, r.values.Get("id"))
	}
	seq := min(r.seqs[0], math.MaxInt64-1)
	msgs, err := r.m.ReadBefore(ctx, predicate.All(), seq+1, 1)
	if err == nil && (len(msgs) == 0 || msgs[0].Seq != seq) {
		err = kfka.ErrUnknownID
	}
	if err != nil {
		return kfka.Message{}, err
	}
	return msgs[0], nil
}
