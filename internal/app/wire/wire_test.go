package wire_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/internal/test/testgen"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfka"
)

func parse(text []byte) (msgs []kfka.Message, err error) {
	for objects := wire.NewObjects(bytes.NewReader(text)); ; {
		msg, err := objects.Message()
		if errors.Is(err, io.EOF) {
			return msgs, nil
		}
		if err != nil {
			return msgs, err
		}
		msgs = append(msgs, msg)
	}
}

func roundTrip(t *testing.T, msg kfka.Message) {
	t.Helper()
	line := wire.Append(nil, msg)
	back, err := parse(line)
	Check(t, err)
	got := back[0]
	isCleanLine := json.Valid(line) && !bytes.ContainsFunc(line, unicode.IsControl)
	hasSameFields := got.ID == msg.ID && got.Topic == msg.Topic && got.Type == msg.Type && got.Time.Equal(msg.Time)
	hasSameContent := maps.Equal(got.Properties, msg.Properties) && bytes.Equal(got.Payload, msg.Payload)
	if !isCleanLine || !hasSameFields || !hasSameContent {
		t.Fatalf("%+v came back from %s as %+v", msg, line, got)
	}
}

func TestMessagesSurviveTheRoundTrip(t *testing.T) {
	g := testgen.New(1)
	for i := range 3000 {
		f := g.Fields()
		payloads := [][]byte{g.Bytes(6), []byte(string(rune(i)) + "\u009b\uFFFD\\")}
		payload := payloads[g.IntN(2)]
		when := time.UnixMicro(g.Int64N(1e16)).UTC()
		roundTrip(t, kfka.Message{Topic: f.Topic, Type: f.Type, Properties: f.Properties, Payload: payload, Time: when})
	}
}

func TestEveryWayToWriteTwoMessagesReadsAlike(t *testing.T) {
	const a = `{"topic":"a","properties":{"n":1,"ok":true,"none":null},"payload":{"x": [1]}}`
	const b = `{"topic":"b","time":"2020-01-02 03:04:05"}`
	const wantA = `{"seq":0,"id":"","topic":"a","type":"","time":"0001-01-01T00:00:00Z",` +
		`"properties":{"n":"1","ok":"true"},"payload":"{\"x\": [1]}"}`
	const wantB = `{"seq":0,"id":"","topic":"b","type":"","time":"2020-01-02T03:04:05Z","properties":{},"payload":""}`
	for _, text := range []string{
		a + "\n" + b,
		"\uFEFF" + a + "\r\n\r\n" + b + "\r\n",
		"[\n" + a + ",\n" + b + "]",
		a + b,
		"[" + a + "]\n[" + b + "]",
	} {
		msgs, err := parse([]byte(text))
		Check(t, err)
		Equal(t, "messages", string(wire.Append(wire.Append(nil, msgs[0]), msgs[1])), wantA+wantB)
	}
}

func TestErrorsNameTheLineAndTheCause(t *testing.T) {
	for text, cause := range map[string]string{
		`{"topik":"a"}`:                `unknown field "topik"`,
		`Events of March`:              "not JSON",
		`{"topic":"a"`:                 "ends too early",
		`[{"topic":"a"}`:               "ends too early",
		`{"id":5,"ID":null}`:           "repeated",
		`{"properties":{"k":1,"k":2}}`: "repeated",
		`{"properties":[]}`:            "must be a JSON object",
		`{"payload_base64":1234}`:      "must be a string",
		`}`:                            "not JSON",
		`7`:                            "not an object",
		`{"properties":{"k":[]}}`:      "property k must be a string",
		"{\"payload\":\"\xff\"}":       "invalid UTF-8",
		`{"payload":"\ud800"}`:         "surrogate",
		`{"payload":"a","payload_base64":"YQ=="}`:                      "both",
		`{"time":"01/02/2024"}`:                                        "not of the form",
		`{"payload":"` + strings.Repeat("x", wire.MaxValueBytes+1<<16): "over the limit",
	} {
		_, err := parse([]byte("{}\n\n" + text))
		if err == nil || !strings.HasPrefix(err.Error(), "line 3: ") || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.40s: got %v, want %q", text, err, cause)
		}
	}
}

func FuzzMessageParser(f *testing.F) {
	f.Add([]byte(`[{"id":1,"topic":"é","time":"2020-01-01","properties":{"a":"\u0000"},"payload":{"a":1}},{"payload_base64":"/w=="}]`))
	f.Fuzz(func(t *testing.T, text []byte) {
		msgs, _ := parse(text)
		for _, msg := range msgs {
			msg.Time = msg.Time.UTC()
			if msg.Time.Year() >= 1 && msg.Time.Year() <= 9999 {
				roundTrip(t, msg)
			}
		}
	})
}
