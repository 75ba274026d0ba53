package kfkahttp

import (
	"net/http"

	"github.com/kfka-go/eventlog/internal/app/answer"
	"github.com/kfka-go/eventlog/kfka"
)

func (h *Handler) version(w http.ResponseWriter, r *http.Request) error {
	reader, err := h.reader(r, []string{"topic", "key"})
	if err != nil {
		return err
	}
	if len(reader.values["topic"]) != 1 || len(reader.values["key"]) != 1 {
		return badRequest("give one topic and one key")
	}
	topic, key := reader.values.Get("topic"), reader.values.Get("key")
	if !reader.grant.seesKey(topic, key) {
		return answer.Refuse(http.StatusForbidden, "you may not read every message of this key")
	}
	version, err := h.m.Version(r.Context(), topic, key)
	if err == nil {
		answer.JSON(w, http.StatusOK, map[string]int64{"version": version})
	}
	return err
}

// refuseVersion repeats what the client has sent, and adds the key's version only if the client could read that version.
func refuseVersion(conflict *kfka.VersionConflictError, g Grant) error {
	p := answer.Refuse(http.StatusConflict, "a version does not follow that of its key, and nothing was published")
	p.Conflict = &answer.Conflict{Topic: conflict.Topic, Key: conflict.Key, Version: conflict.Version}
	if g.seesKey(conflict.Topic, conflict.Key) {
		p.Conflict.Current = &conflict.Current
	}
	return p
}
