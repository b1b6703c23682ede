package sqlrow

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/span"
)

// A Row has the text form of each column of a schema, and nil for NULL.
type Row [][]byte

// An Encoder writes the rows of one schema as JSON. A boolean is true or false, and an integer, float,
// numeric or amount of money is a number with PostgreSQL's own digits. All else is a string with the
// text form, including NaN and Infinity. So the text form can always be had back.
type Encoder struct {
	columns []column
	all     []int
	key     []int
}

type column struct {
	member []byte // its quoted name and a colon
	form   form
}

type form uint8

const (
	asString form = iota
	asBoolean
	asNumber
)

var forms = map[string]form{
	"boolean": asBoolean, "smallint": asNumber, "integer": asNumber, "bigint": asNumber, "real": asNumber, "double precision": asNumber, "numeric": asNumber,
}

// logicalForms are for the columns of another kind of database, whose source gives their values the same text forms.
var logicalForms = map[string]form{
	"boolean": asBoolean, "byte": asNumber, "short": asNumber, "integer": asNumber, "long": asNumber, "float": asNumber, "double": asNumber, "decimal": asNumber,
}

// NewEncoder returns the encoder for a schema.
func NewEncoder(schema span.Schema) *Encoder {
	e, columns := new(Encoder), schema.Columns()
	for i, c := range columns {
		form := forms[c.PostgresType]
		if c.PostgresType == "" {
			kind, _, _ := strings.Cut(c.LogicalType, "(")
			form = logicalForms[kind]
		} else if c.PostgresType == "money" && c.PostgresModifier >= 0 { // without a scale, it is the text of a locale
			form = asNumber
		}
		member := append(appendString(nil, []byte(c.Name)), ':')
		e.columns = append(e.columns, column{member, form})
		e.all = append(e.all, i)
	}
	for _, name := range schema.Key() {
		e.key = append(e.key, slices.IndexFunc(columns, func(c span.Column) bool { return c.Name == name }))
	}
	return e
}

// KeyColumns returns the places of the key's columns in a row.
func (e *Encoder) KeyColumns() []int { return e.key }

// AppendRow appends the value of a put, or of a delete from a table with no key.
func (e *Encoder) AppendRow(b []byte, row Row) []byte { return e.appendObject(b, row, e.all) }

// AppendWithout appends the value of a partial put.
func (e *Encoder) AppendWithout(b []byte, row Row, omitted []int) []byte {
	return e.appendObject(b, row, slices.DeleteFunc(slices.Clone(e.all), func(i int) bool { return slices.Contains(omitted, i) }))
}

// AppendColumns appends an object with some of a row's columns.
func (e *Encoder) AppendColumns(b []byte, row Row, places []int) []byte {
	return e.appendObject(b, row, places)
}

// AppendKeyColumns appends the value of a delete from a table with a key.
func (e *Encoder) AppendKeyColumns(b []byte, row Row) []byte { return e.appendObject(b, row, e.key) }

// AppendKey appends a mutation's key: the text form of its one column, or else a JSON array.
func (e *Encoder) AppendKey(b []byte, row Row) []byte {
	if len(e.key) == 1 {
		return append(b, row[e.key[0]]...)
	}
	separator := byte('[')
	for _, i := range e.key {
		b, separator = e.columns[i].appendValue(append(b, separator), row[i]), ','
	}
	return append(b, ']')
}

// ParseKey returns the text forms of the columns of a key that AppendKey has written.
func (e *Encoder) ParseKey(key []byte) (values Row, err error) {
	if len(e.key) == 1 {
		return Row{key}, nil
	}
	d := jsontext.NewDecoder(bytes.NewReader(key))
	_, err = d.ReadToken()
	for err == nil && len(values) < len(e.key) {
		var token jsontext.Token
		token, err = d.ReadToken()
		values = append(values, []byte(token.String()))
	}
	return values, err
}

func (e *Encoder) appendObject(b []byte, row Row, places []int) []byte {
	b = append(b, '{')
	for n, i := range places {
		if n > 0 {
			b = append(b, ',')
		}
		b = e.columns[i].appendValue(append(b, e.columns[i].member...), row[i])
	}
	return append(b, '}')
}

func (c *column) appendValue(b, text []byte) []byte {
	switch {
	case text == nil:
		return append(b, "null"...)
	case c.form == asBoolean && string(text) == "t":
		return append(b, "true"...)
	case c.form == asBoolean && string(text) == "f":
		return append(b, "false"...)
	case c.form == asNumber && len(text) > 0 && '0' <= text[len(text)-1] && text[len(text)-1] <= '9':
		return append(b, text...)
	}
	return appendString(b, text)
}

func appendString(b, text []byte) []byte {
	if isPlain(text) {
		return append(append(append(b, '"'), text...), '"')
	}
	b, _ = jsontext.AppendQuote(b, text) // its source has checked the text
	return b
}

// isPlain reports whether text is ASCII that needs no escape in JSON. It tests eight bytes at a time, and so passes no
// shorter text.
func isPlain(text []byte) bool {
	const ones, high = 0x0101010101010101, 0x8080808080808080
	if len(text) < 8 {
		return false
	}
	for i := 0; i < len(text); i += 8 {
		word := binary.LittleEndian.Uint64(text[min(i, len(text)-8):])
		// A subtraction sets the high bit of a byte that is below what is subtracted.
		if (word|(word-' '*ones)|((word^'"'*ones)-ones)|((word^'\\'*ones)-ones))&high != 0 {
			return false
		}
	}
	return true
}
