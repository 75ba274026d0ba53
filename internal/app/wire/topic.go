package wire

import (
	"time"

	"github.com/xhit/go-str2duration/v2"

	"github.com/kfka-go/eventlog/kfka"
)

// Topic is a [kfka.TopicInfo] as JSON has it.
type Topic struct {
	Name      string    `json:"name"`
	Count     int64     `json:"count"`
	Bytes     int64     `json:"bytes"`
	Estimated bool      `json:"estimated"`
	LastSeq   int64     `json:"last_seq"`
	LastTime  time.Time `json:"last_time,omitzero"`
	MaxAge    string    `json:"max_age,omitempty"`
	Compacted bool      `json:"compacted"`
}

// Topics converts each TopicInfo, and never returns nil.
func Topics(infos []kfka.TopicInfo) []Topic {
	topics := make([]Topic, len(infos))
	for i, t := range infos {
		topics[i] = Topic{
			Name: t.Name, Count: t.Count, Bytes: t.Bytes, Estimated: t.Estimated,
			LastSeq: t.LastSeq, LastTime: t.LastTime, Compacted: t.Compacted,
		}
		if t.MaxAge > 0 {
			topics[i].MaxAge = str2duration.String(t.MaxAge)
		}
	}
	return topics
}
