package wire

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kfka-go/eventlog/kfka"
)

// Message reads the next object as a message. It returns io.EOF at the end.
func (o *Objects) Message() (msg kfka.Message, err error) {
	seen := make([]string, 0, 8)
	err = o.Next(func(name, value []byte) error {
		i := slices.IndexFunc(fields, func(field string) bool { return len(name) == len(field) && strings.EqualFold(field, string(name)) })
		if i < 0 {
			return fmt.Errorf("unknown field %q", name)
		}
		if slices.Contains(seen, fields[i]) {
			return fmt.Errorf("the field %q is repeated", name)
		}
		seen = append(seen, fields[i])
		return setField(&msg, fields[i], value)
	})
	return msg, err
}

var fields = []string{"topic", "payload", "type", "properties", "id", "time", "payload_base64", "key", "version", "tombstone", "seq"}

func setField(msg *kfka.Message, name string, value []byte) (err error) {
	switch name {
	case "seq": // ignored, so that what was read can be published
	case "id":
		msg.ID, err = scalar(name, value)
	case "topic":
		msg.Topic, err = scalar(name, value)
	case "key":
		msg.Key, err = scalar(name, value)
	case "version":
		msg.Version, err = ParseVersion(string(Content(value)))
	case "tombstone":
		msg.Tombstone, err = ParseTombstone(string(Content(value)))
	case "type":
		msg.Type, err = scalar(name, value)
	case "time":
		var when string
		when, err = scalar(name, value)
		if when != "" {
			msg.Time, err = ParseTime(when)
		}
	case "properties":
		properties := map[string]string{}
		err = Properties(value, properties)
		if len(properties) > 0 {
			msg.Properties = properties
		}
	case "payload":
		return setPayload(msg, Content(value))
	case "payload_base64":
		if value[0] != '"' && value[0] != 'n' {
			return errors.New("payload_base64 must be a string")
		}
		payload, err := base64.StdEncoding.AppendDecode(nil, Content(value))
		if err != nil {
			return fmt.Errorf("payload_base64: %w", err)
		}
		return setPayload(msg, payload)
	}
	return err
}

func scalar(name string, value []byte) (string, error) {
	if value[0] == '{' || value[0] == '[' {
		return "", fmt.Errorf("%s must be a string, a number or a boolean", name)
	}
	return string(Content(value)), nil
}

// Properties adds the members of a JSON object, or of null, to an empty map.
func Properties(object []byte, into map[string]string) error {
	if string(object) == "null" {
		return nil
	}
	err := Members(object, func(raw, value []byte) error {
		name := string(raw)
		if _, repeated := into[name]; repeated {
			return fmt.Errorf("the property %q is repeated", name)
		}
		text, err := scalar(name, value)
		if err != nil {
			return fmt.Errorf("property %w", err)
		}
		if value[0] != 'n' { // null is a property that is not there
			into[name] = text
		}
		return nil
	})
	if errors.Is(err, errNoObject) {
		return errors.New("properties must be a JSON object")
	}
	return err
}

func setPayload(msg *kfka.Message, payload []byte) error {
	if len(payload) == 0 {
		return nil
	}
	if msg.Payload != nil {
		return errors.New("it has both payload and payload_base64")
	}
	msg.Payload = payload
	return nil
}

// ParseVersion reads a whole number, or nothing for 0.
func ParseVersion(s string) (int64, error) {
	version, err := strconv.ParseInt(cmp.Or(strings.TrimSpace(s), "0"), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("version is %.40q, and must be a whole number", s)
	}
	return version, nil
}

// ParseTombstone reads true or false, in any letter case or as 1 or 0, or nothing for false.
func ParseTombstone(s string) (bool, error) {
	tombstone, err := strconv.ParseBool(cmp.Or(strings.ToLower(strings.TrimSpace(s)), "false"))
	if err != nil {
		return false, fmt.Errorf("tombstone is %.40q, and must be true or false", s)
	}
	return tombstone, nil
}

var timeLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04", time.DateOnly,
}

// ParseTime reads RFC 3339, also with a space for the T and with less at the
// end. A time without a zone is in UTC.
func ParseTime(s string) (time.Time, error) {
	iso := strings.Replace(strings.ToUpper(strings.TrimSpace(s)), " ", "T", 1)
	for _, layout := range timeLayouts {
		if t, err := time.Parse(layout, iso); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("the time %q is not of the form 2006-01-02T15:04:05Z", s)
}
