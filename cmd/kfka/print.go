package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/kfka-go/eventlog/internal/app/wire"
	"github.com/kfka-go/eventlog/kfka"
)

// harmless spells out whatever a terminal would act on: escapes, line ends,
// changes of direction and bytes that are not UTF-8.
func harmless(s string) string {
	unsafe := func(r rune) bool {
		if r >= ' ' && r <= '~' { // printable ASCII
			return false
		}
		return r == utf8.RuneError || unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
	}
	var b strings.Builder
	for {
		i := strings.IndexFunc(s, unsafe)
		if i < 0 {
			return b.String() + s
		}
		_, size := utf8.DecodeRuneInString(s[i:])
		b.WriteString(s[:i])
		b.WriteString(strings.Trim(strconv.Quote(s[i:i+size]), `"`))
		s = s[i+size:]
	}
}

func harmlessLines(s string) string {
	lines := strings.Split(s, "\n")
	for i := range lines {
		lines[i] = harmless(lines[i])
	}
	return strings.Join(lines, "\n")
}

// appendMessage adds one line.
func (a *app) appendMessage(b []byte, msg kfka.Message) []byte {
	if a.JSON {
		return append(wire.Append(b, msg), '\n')
	}
	b = append(strconv.AppendInt(b, msg.Seq, 10), ' ', ' ')
	return appendContent(msg.Time.AppendFormat(b, lineTime), msg)
}

// appendScheduled adds one line, which has the ID to cancel it by.
func (a *app) appendScheduled(b []byte, msg kfka.ScheduledMessage) []byte {
	if a.JSON {
		return append(wire.AppendScheduled(b, msg), '\n')
	}
	b = append(msg.Due.AppendFormat(b, lineTime), harmless(msg.ID)...)
	return appendContent(append(b, ' ', ' '), msg.Message)
}

const lineTime = "2006-01-02T15:04:05.000Z  "

func appendContent(b []byte, msg kfka.Message) []byte {
	b = append(b, harmless(msg.Topic)...)
	if msg.Key != "" {
		b = append(append(append(b, '['), harmless(msg.Key)...), ']')
	}
	if msg.Version != 0 {
		b = strconv.AppendInt(append(b, " v"...), msg.Version, 10)
	}
	if msg.Tombstone {
		b = append(b, " (tombstone)"...)
	}
	if msg.Type != "" {
		b = append(append(b, ' '), harmless(msg.Type)...)
	}
	for _, name := range slices.Sorted(maps.Keys(msg.Properties)) {
		b = append(append(b, ' '), harmless(name+"="+msg.Properties[name])...)
	}
	return append(append(append(b, ' ', ' '), harmless(string(msg.Payload))...), '\n')
}

// report prints a result: as JSON, or as a text whose tabs become columns.
func report[T any](a *app, value T, format string, args ...any) error {
	if a.JSON {
		return json.NewEncoder(a.out).Encode(value)
	}
	w := tabwriter.NewWriter(a.out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, format+"\n", args...)
	return w.Flush()
}

// table prints rows under a header, or one line of JSON for each.
func table[T any](a *app, header string, rows []T, cells func(T) []string) error {
	w := tabwriter.NewWriter(a.out, 0, 0, 2, ' ', 0)
	if !a.JSON {
		fmt.Fprintln(w, header)
	}
	for _, row := range rows {
		if a.JSON {
			if err := json.NewEncoder(a.out).Encode(row); err != nil {
				return err
			}
			continue
		}
		line := cells(row)
		for i := range line {
			line[i] = harmless(line[i])
		}
		fmt.Fprintln(w, strings.Join(line, "\t"))
	}
	return w.Flush()
}
