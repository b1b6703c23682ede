package postgres

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/span"
)

// An arena holds rows until they are flushed. Most of their values are slices of the span.
type arena struct {
	fields [][]byte
	text   []byte
}

func (a *arena) row(width int) pg.Row {
	start := len(a.fields)
	a.fields = slices.Grow(a.fields, width)[:start+width]
	return a.fields[start:]
}

func (a *arena) reset() {
	clear(a.fields)
	a.fields, a.text = a.fields[:0], a.text[:0]
	if cap(a.text) > 2*maxHeld {
		a.text = nil
	}
}

// rowOf returns the row of a put, delete or add. That of a delete may have only the key.
func (t *table) rowOf(a *arena, log string, e span.Entry, m span.Mutation) (pg.Row, error) {
	if t.isKeyValue() {
		return t.keyValueRow(a, log, e, m)
	}
	if m.Op() == span.OpAdd {
		return nil, errors.New("only a table with no schema takes one")
	}
	if t.records != nil {
		return t.recordRow(a, m)
	}
	want := t.all
	if m.Op() == span.OpDelete && len(t.key) > 0 {
		want = t.key
	}
	row, err := t.decode(a, m.Value(), want)
	if err != nil {
		return nil, err
	}
	for _, c := range t.key {
		if row[c] == nil {
			return nil, fmt.Errorf("column %q of its key is null", t.columns[c].Name)
		}
	}
	return row, t.convertMoney(row)
}

// decode reads an object that has exactly the wanted columns. It goes in a straight line through
// one that is spelled as pg.Encoder does, and leaves any other to the library.
func (t *table) decode(a *arena, value []byte, want []int) (pg.Row, error) {
	row, rest, separator := a.row(len(t.columns)), value, byte('{')
	for _, c := range want {
		ok := len(rest) > 0 && rest[0] == separator
		if ok {
			rest, ok = bytes.CutPrefix(rest[1:], t.columns[c].member)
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

func (t *table) decodeAny(a *arena, value []byte, want []int, row pg.Row) error {
	return t.decodeSome(a, value, want, row, make([]bool, len(row)))
}

// decodeSome marks the columns that it has found, of which the wanted ones must be.
func (t *table) decodeSome(a *arena, value []byte, want []int, row pg.Row, found []bool) error {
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
		c := t.place(name)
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
			return fmt.Errorf("its value lacks column %q", t.columns[c].Name)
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
func (a *arena) cutValue(b []byte) (text, rest []byte, ok bool) {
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

func (a *arena) cutString(b []byte) (text, rest []byte, ok bool) {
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
