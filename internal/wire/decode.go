package wire

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/kfka-go/eventlog/kfka"
)

type form struct {
	Seq        json.RawMessage            `json:"seq"` // ignored, so that what was read can be published
	ID         json.RawMessage            `json:"id"`
	Topic      json.RawMessage            `json:"topic"`
	Type       json.RawMessage            `json:"type"`
	Time       json.RawMessage            `json:"time"`
	Properties map[string]json.RawMessage `json:"properties"`
	Payload    json.RawMessage            `json:"payload"`
	Base64     json.RawMessage            `json:"payload_base64"`
}

// Message reads the next object as a message. It returns io.EOF at the end.
func (o *Objects) Message() (kfka.Message, error) {
	var f form
	if err := o.Next(&f); err != nil {
		return kfka.Message{}, err
	}
	msg, err := f.message()
	return msg, o.explain(err)
}

func (f *form) message() (msg kfka.Message, err error) {
	scalar := func(field string, raw json.RawMessage) string {
		s, problem := String(raw)
		if len(raw) > 0 && (raw[0] == '{' || raw[0] == '[') {
			problem = errors.New("must be a string, a number or a boolean")
		}
		if err == nil && problem != nil {
			err = fmt.Errorf("%s %w", field, problem)
		}
		return s
	}
	msg.ID, msg.Topic, msg.Type = scalar("id", f.ID), scalar("topic", f.Topic), scalar("type", f.Type)
	for name, raw := range f.Properties {
		if strings.ContainsRune(name, utf8.RuneError) {
			return msg, fmt.Errorf("the property name %q is not valid UTF-8", name)
		}
		if msg.Properties == nil {
			msg.Properties = make(map[string]string, len(f.Properties))
		}
		if raw[0] != 'n' { // null is a property that is not there
			msg.Properties[name] = scalar("property "+name, raw)
		}
	}
	when, encoded := scalar("time", f.Time), scalar("payload_base64", f.Base64)
	if err != nil {
		return msg, err
	}
	if when != "" {
		if msg.Time, err = ParseTime(when); err != nil {
			return msg, err
		}
	}
	payload, err := String(f.Payload)
	switch {
	case err != nil:
		return msg, fmt.Errorf("payload %w; send bytes as payload_base64", err)
	case payload != "" && encoded != "":
		return msg, errors.New("it has both payload and payload_base64")
	case payload != "":
		msg.Payload = []byte(payload)
	case encoded != "":
		if msg.Payload, err = base64.StdEncoding.DecodeString(encoded); err != nil {
			return msg, fmt.Errorf("payload_base64: %w", err)
		}
	}
	return msg, nil
}

// ParseTime reads RFC 3339, also with a space for the T and with less at the
// end. A time without a zone is in UTC.
func ParseTime(s string) (time.Time, error) {
	iso := strings.Replace(strings.ToUpper(strings.TrimSpace(s)), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, iso); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("the time %q is not of the form 2006-01-02T15:04:05Z", s)
}
