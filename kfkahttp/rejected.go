package kfkahttp

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/kfka-go/eventlog/internal/app/answer"
	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/kfka"
)

// hiddenReason stands in for a reason that may tell of other messages of the same transaction.
const hiddenReason = "the log refused it; only a grant that reads everything shows why"

func (h *Handler) rejected(w http.ResponseWriter, r *http.Request) error {
	reader, err := h.reader(r, slices.Concat(filterParameters, []string{"after", "limit"}))
	if err != nil {
		return err
	}
	if reader.start.cursor != nil {
		return badRequest("after must be a number here, and not a cursor")
	}
	return h.sendPage(w, r, readBytes, reader.rejectedPage)
}

func (r reader) rejectedPage(ctx context.Context, held *lease) ([]byte, error) {
	page := pageBody{text: []byte(pageStart), limit: r.limit, held: held}
	end := func(more bool) ([]byte, error) { return fmt.Appendf(page.text, `],"more":%t}`+"\n", more), nil }
	for after := r.start.Start().N; ; {
		msgs, err := r.m.Rejected(ctx, after)
		if err != nil {
			return nil, err
		}
		if len(msgs) == 0 {
			return end(false)
		}
		after = msgs[len(msgs)-1].Seq
		for _, msg := range slices.DeleteFunc(msgs, func(msg kfka.RejectedMessage) bool { return !matches(r.filter, msg.Message) }) {
			if page.isFull() {
				return end(true)
			}
			if !r.grant.readsAll() {
				msg.Reason = hiddenReason
			}
			added, err := page.add(func(b []byte) []byte { return wire.AppendRejected(b, msg) })
			if err != nil {
				return nil, err
			}
			if !added {
				return end(true)
			}
		}
	}
}

// discardRejected makes a message outside the grant look like one that is not there.
func (h *Handler) discardRejected(w http.ResponseWriter, r *http.Request) error {
	g, err := h.grant(r, "publish", mayPublish)
	if err != nil {
		return err
	}
	q, err := parseQuery(r.URL.RawQuery, []string{"number"})
	if err != nil {
		return err
	}
	if len(q.seqs) != 1 {
		return badRequest("give one number")
	}
	msgs, err := h.m.Rejected(r.Context(), q.seqs[0]-1)
	if err != nil {
		return err
	}
	if len(msgs) == 0 || msgs[0].Seq != q.seqs[0] || !matches(*g.Publish, msgs[0].Message) {
		return answer.Refuse(http.StatusNotFound, "no rejected message has this number")
	}
	_, err = h.m.DiscardRejected(r.Context(), q.seqs[0])
	return done(w, err)
}
