package kfkahttp

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/kfka"
)

var topicsParameters = slices.Concat(filterParameters, []string{"search", "after_topic", "exact", "limit"})

type topicsPage struct {
	Topics []wire.Topic `json:"topics"`
	More   bool         `json:"more"`
}

func (h *Handler) topics(w http.ResponseWriter, r *http.Request) error {
	reader, err := h.reader(r, topicsParameters)
	if err != nil {
		return err
	}
	q := kfka.TopicQuery{
		Filter: reader.filter, Contains: reader.values.Get("search"), After: reader.values.Get("after_topic"),
		Exact: reader.exact, Limit: reader.limit + 1, // one more shows that there is more
	}
	return h.sendPage(w, r, readBytes, func(ctx context.Context, held *lease) ([]byte, error) {
		infos, err := h.m.Topics(ctx, q)
		if err != nil {
			return nil, err
		}
		page := topicsPage{Topics: wire.Topics(infos[:min(len(infos), reader.limit)]), More: len(infos) > reader.limit}
		body, err := json.Marshal(page)
		if err != nil {
			return nil, err
		}
		return covered(held, body)
	})
}
