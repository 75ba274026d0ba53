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
	// is the number of bytes at the front of the payload that hold such metadata, as a gob.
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
	kept, packed := splitMetadata(m, topic, all)
	var front bytes.Buffer
	err := gob.NewEncoder(&front).Encode(packed) // JSON would change what is not UTF-8
	kept[PackedProperty] = strconv.Itoa(front.Len())
	return kfka.Message{Topic: topic, Properties: kept, Payload: append(front.Bytes(), from.Payload...)}, err
}

// splitMetadata keeps as properties as many values as fit, so that predicates can still
// match them. The shortest come first. The rest is to be packed into the payload.
func splitMetadata(m *kfka.Manager, topic string, all map[string]string) (kept, packed map[string]string) {
	names := slices.Sorted(maps.Keys(all))
	slices.SortStableFunc(names, func(a, b string) int { return len(all[a]) - len(all[b]) })
	kept = map[string]string{PackedProperty: strconv.Itoa(m.MaxPayload())} // reserves room for the longest value
	packed = map[string]string{}
	for _, name := range names {
		if name == PackedProperty {
			packed[name] = all[name]
			continue
		}
		kept[name] = all[name]
		if m.Validate(kfka.Message{Topic: topic, Properties: kept}) != nil {
			packed[name] = all[name]
			delete(kept, name)
		}
	}
	return kept, packed
}

// fromLog undoes toLog. It unpacks nothing if the message's PackedProperty was not written by toLog.
func fromLog(msg kfka.Message) *message.Message {
	metadata, payload := message.Metadata{}, msg.Payload
	maps.Copy(metadata, msg.Properties)
	if n, err := strconv.Atoi(metadata[PackedProperty]); err == nil && n > 0 && n <= len(payload) {
		packed := map[string]string{}
		if gob.NewDecoder(bytes.NewReader(payload[:n])).Decode(&packed) == nil {
			delete(metadata, PackedProperty)
			maps.Copy(packed, metadata) // properties win: a grant may have checked them, but never the payload
			metadata, payload = packed, payload[n:]
		}
	}
	uuid, given := metadata[UUIDProperty]
	delete(metadata, UUIDProperty)
	if !given {
		uuid = msg.ID
	}
	converted := message.NewMessage(uuid, bytes.Clone(payload))
	converted.Metadata = metadata
	return converted
}
