// Package textrow turns mutations into rows that have the text form of each column, for the targets that write SQL.
package textrow

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/span"
)

// maxKept bounds the buffers that outlast their rows.
const maxKept = 4 << 20

// An Arena holds rows until it is reset. Most of their values are slices of the span.
type Arena struct {
	fields [][]byte
	text   []byte
}

// Row returns a row of NULLs.
func (a *Arena) Row(width int) sqlrow.Row {
	start := len(a.fields)
	a.fields = slices.Grow(a.fields, width)[:start+width]
	return a.fields[start:]
}

// Bytes returns the text form of a binary value.
func (a *Arena) Bytes(value []byte) []byte {
	start := len(a.text)
	a.text = appendBinary(a.text, value)
	return a.text[start:]
}

func appendBinary(b, value []byte) []byte { return hex.AppendEncode(append(b, `\x`...), value) }

// Reset ends the life of all its rows.
func (a *Arena) Reset() {
	clear(a.fields)
	a.fields, a.text = a.fields[:0], a.text[:0]
	if cap(a.text) > maxKept {
		a.text = nil
	}
}

// A Decoder reads the rows of one schema of a source.
type Decoder struct {
	names   []string
	members [][]byte // each quoted name and a colon
}

// NewDecoder returns the decoder for a schema's columns.
func NewDecoder(columns []span.Column) *Decoder {
	t := new(Decoder)
	for _, c := range columns {
		member, _ := jsontext.AppendQuote(nil, c.Name) // a schema has only UTF-8
		t.names, t.members = append(t.names, c.Name), append(t.members, append(member, ':'))
	}
	return t
}

// Decode reads an object that has the wanted columns. It goes in a straight line through
// one that is spelled as sqlrow.Encoder does, and leaves any other to the library.
func (t *Decoder) Decode(a *Arena, value []byte, want []int) (sqlrow.Row, error) {
	row, rest, separator := a.Row(len(t.names)), value, byte('{')
	for _, c := range want {
		ok := len(rest) > 0 && rest[0] == separator
		if ok {
			rest, ok = bytes.CutPrefix(rest[1:], t.members[c])
		}
		if ok {
			row[c], rest, ok = a.cutValue(rest)
		}
		separator = ','
		if !ok {
			return row, t.decodeAny(a, value, want, row)
		}
	}
	if string(rest) != "}" || len(want) == 0 {
		return row, t.decodeAny(a, value, want, row)
	}
	return row, nil
}

var errNotRow = errors.New("its value is not a JSON object")

func (t *Decoder) decodeAny(a *Arena, value []byte, want []int, row sqlrow.Row) error {
	return t.DecodeSome(a, value, want, row, make([]bool, len(row)))
}

// DecodeSome marks the columns that it has found, of which the wanted ones must be.
func (t *Decoder) DecodeSome(a *Arena, value []byte, want []int, row sqlrow.Row, found []bool) error {
	d := jsontext.NewDecoder(bytes.NewBuffer(value)) // which it reads in place
	if token, err := d.ReadToken(); err != nil || token.Kind() != '{' {
		return errNotRow
	}
	for d.PeekKind() != '}' {
		token, err := d.ReadToken()
		if err != nil {
			return errNotRow
		}
		name := token.String()
		c := slices.Index(t.names, name)
		if c < 0 {
			return fmt.Errorf("its value has %.80q, which is not a column of its schema", name)
		}
		member, err := d.ReadValue()
		if err != nil {
			return errNotRow
		}
		row[c], _, found[c] = a.cutValue(member.Clone())
		if !found[c] {
			return fmt.Errorf("column %q has an array or object, and not a string with its text form", name)
		}
	}
	if _, err := d.ReadToken(); err != nil || len(bytes.TrimSpace(value[d.InputOffset():])) > 0 {
		return errNotRow
	}
	for _, c := range want {
		if !found[c] {
			return fmt.Errorf("its value lacks column %q", t.names[c])
		}
	}
	return nil
}

var (
	textTrue, textFalse = []byte("t"), []byte("f")

	inNumber = func() (set [256]bool) {
		for _, c := range "0123456789+-.eE" {
			set[c] = true
		}
		return set
	}()
)

// cutValue reads a scalar, and returns its text form. The column's input function judges that.
func (a *Arena) cutValue(b []byte) (text, rest []byte, ok bool) {
	if len(b) == 0 {
		return nil, nil, false
	}
	switch b[0] {
	case '"':
		return a.cutString(b)
	case 'n':
		rest, ok = bytes.CutPrefix(b, []byte("null"))
		return nil, rest, ok
	case 't':
		rest, ok = bytes.CutPrefix(b, []byte("true"))
		return textTrue, rest, ok
	case 'f':
		rest, ok = bytes.CutPrefix(b, []byte("false"))
		return textFalse, rest, ok
	}
	end := 0
	for end < len(b) && inNumber[b[end]] {
		end++
	}
	return b[:end], b[end:], end > 0
}

func (a *Arena) cutString(b []byte) (text, rest []byte, ok bool) {
	end := 1 + bytes.IndexByte(b[1:], '"')
	if end == 0 {
		return nil, nil, false
	}
	escape := bytes.IndexByte(b[:end], '\\')
	if escape < 0 {
		return b[1:end], b[end+1:], true
	}
	for end = escape; end < len(b) && b[end] != '"'; end++ {
		if b[end] == '\\' {
			end++
		}
	}
	if end >= len(b) {
		return nil, nil, false
	}
	start := len(a.text)
	var err error
	a.text, err = jsontext.AppendUnquote(slices.Grow(a.text, end), b[:end+1])
	return a.text[start:], b[end+1:], err == nil
}
