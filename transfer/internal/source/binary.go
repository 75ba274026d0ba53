package source

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"regexp"

	"github.com/kfka-go/eventlog/transfer/internal/data"
)

var binaryDecoders = map[string]func(string) ([]byte, error){
	"base64": base64.StdEncoding.DecodeString,
	"hex":    func(s string) ([]byte, error) { return hex.DecodeString(hexPrefix.ReplaceAllString(s, "")) },
	"text":   func(s string) ([]byte, error) { return []byte(s), nil },
}

var (
	hexPrefix = regexp.MustCompile(`^[\\0]x`)
	hexForm   = regexp.MustCompile(`^[\\0]x[[:xdigit:]]*$`)
)

// spellings notes how a column's texts could all stand for bytes.
type spellings struct{ count, hex, base64 int }

func (s *spellings) note(text []byte) {
	if s.hex == s.count && hexForm.Match(text) {
		s.hex++
	}
	if s.base64 == s.count {
		if _, err := base64.StdEncoding.AppendDecode(nil, text); err == nil {
			s.base64++
		}
	}
	s.count++
}

func (s *spellings) looksLike() string {
	switch {
	case s.count > 0 && s.hex == s.count:
		return "hex"
	case s.count > 0 && s.base64 == s.count:
		return "base64"
	}
	return ""
}

func (f *File) chooseDecoders(s data.Schema) error {
	f.columns, f.decoders = s.Columns, map[int]func(string) ([]byte, error){}
	for name, spelling := range f.Binary {
		i, err := s.Find(name)
		switch {
		case err != nil:
			return err
		case binaryDecoders[spelling] == nil:
			return fmt.Errorf("the bytes of column %q are spelled in base64, hex or text, and not in %q", name, spelling)
		case s.Columns[i].Kind != data.Text:
			return fmt.Errorf("column %q does not hold only text, so it cannot spell bytes", name)
		}
		f.decoders[i] = binaryDecoders[spelling]
		s.Columns[i] = data.Column{Name: s.Columns[i].Name, Kind: data.Bytes}
	}
	return nil
}

func (f *File) decode(row *data.Row) {
	for i, decode := range f.decoders {
		if row.Err != nil || row.Values[i] == nil {
			continue
		}
		decoded, err := decode(string(row.Values[i]))
		if err != nil {
			row.Err = fmt.Errorf("column %q: %w", f.columns[i].Name, err)
			return
		}
		row.Values[i] = append(data.Value{}, decoded...)
		if row.Kinds != nil {
			row.Kinds[i] = data.Bytes
		}
	}
}
