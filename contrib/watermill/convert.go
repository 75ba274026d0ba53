package watermill

import (
	"bytes"
	"encoding/gob"
	"maps"
	"slices"
	"strconv"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/kfka-go/eventlog/kfka"
)

const (
	// UUIDProperty holds the UUID. A message without it gets its ID as the UUID.
	UUIDProperty = "watermill.uuid"
	// PackedProperty marks a message with metadata that properties cannot hold. It
	// is the number of bytes at the front of the payload that hold those, as a gob.
	PackedProperty = "watermill.packed"
)

func toLog(m *kfka.Manager, topic string, from *message.Message) (kfka.Message, error) {
	all := map[string]string{}
	maps.Copy(all, from.Metadata)
	all[UUIDProperty] = from.UUID
	msg := kfka.Message{Topic: topic, Properties: all, Payload: from.Payload}
	if _, clash := all[PackedProperty]; !clash && m.Validate(msg) == nil {
		return msg, nil
	}
	// The shortest stay properties, so that predicates can still match them.
	names := slices.SortedStableFunc(slices.Values(slices.Sorted(maps.Keys(all))), func(a, b string) int { return len(all[a]) - len(all[b]) })
	kept, packed := map[string]string{PackedProperty: strconv.Itoa(m.MaxPayload())}, map[string]string{}
	for _, name := range names {
		if name == PackedProperty {
			packed[name] = all[name]
		} else if kept[name] = all[name]; m.Validate(kfka.Message{Topic: topic, Properties: kept}) != nil {
			packed[name] = all[name]
			delete(kept, name)
		}
	}
	var front bytes.Buffer
	err := gob.NewEncoder(&front).Encode(packed) // JSON would change what is not UTF-8
	kept[PackedProperty] = strconv.Itoa(front.Len())
	return kfka.Message{Topic: topic, Properties: kept, Payload: append(front.Bytes(), from.Payload...)}, err
}

// fromLog leaves a message as it is if its PackedProperty is not toLog's.
func fromLog(msg kfka.Message) *message.Message {
	metadata, payload := message.Metadata{}, msg.Payload
	maps.Copy(metadata, msg.Properties)
	if n, err := strconv.Atoi(metadata[PackedProperty]); err == nil && n > 0 && n <= len(payload) {
		packed := map[string]string{}
		if gob.NewDecoder(bytes.NewReader(payload[:n])).Decode(&packed) == nil {
			delete(metadata, PackedProperty)
			maps.Copy(packed, metadata) // a grant may have vouched for a property, but not for the payload
			metadata, payload = packed, payload[n:]
		}
	}
	uuid, given := metadata[UUIDProperty]
	if delete(metadata, UUIDProperty); !given {
		uuid = msg.ID
	}
	converted := message.NewMessage(uuid, bytes.Clone(payload))
	converted.Metadata = metadata
	return converted
}
