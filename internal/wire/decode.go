package wire

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/kfka"
)

// Message reads the next object as a message. It returns io.EOF at the end.
func (o *Objects) Message() (msg kfka.Message, err error) {
	err = o.Next(func(name, value []byte) error { return setField(&msg, name, value) })
	return msg, err
}

func setField(msg *kfka.Message, name, value []byte) (err error) {
	switch string(bytes.ToLower(name)) {
	case "seq": // ignored, so that what was read can be published
	case "id":
		msg.ID, err = scalar(name, value)
	case "topic":
		msg.Topic, err = scalar(name, value)
	case "type":
		msg.Type, err = scalar(name, value)
	case "time":
		var when string
		if when, err = scalar(name, value); when != "" {
			msg.Time, err = ParseTime(when)
		}
	case "properties":
		return setProperties(msg, value)
	case "payload":
		return setPayload(msg, Content(value))
	case "payload_base64":
		payload, err := base64.StdEncoding.AppendDecode(nil, Content(value))
		if err != nil {
			return fmt.Errorf("payload_base64: %w", err)
		}
		return setPayload(msg, payload)
	default:
		return fmt.Errorf("unknown field %q", name)
	}
	return err
}

func scalar(name, value []byte) (string, error) {
	if value[0] == '{' || value[0] == '[' {
		return "", fmt.Errorf("%s must be a string, a number or a boolean", name)
	}
	return string(Content(value)), nil
}

func setProperties(msg *kfka.Message, object []byte) error {
	if object[0] == 'n' {
		return nil
	}
	if object[0] != '{' {
		return errors.New("properties must be an object")
	}
	return Members(object, func(name, value []byte) error {
		text, err := scalar(name, value)
		if err != nil {
			return fmt.Errorf("property %w", err)
		}
		if value[0] != 'n' { // null is a property that is not there
			if msg.Properties == nil {
				msg.Properties = map[string]string{}
			}
			msg.Properties[string(name)] = text
		}
		return nil
	})
}

func setPayload(msg *kfka.Message, payload []byte) error {
	if len(payload) == 0 {
		return nil
	}
	if msg.Payload != nil {
		return errors.New("it has two payloads, as with both payload and payload_base64")
	}
	msg.Payload = payload
	return nil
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
