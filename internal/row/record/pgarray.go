package record

import (
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/logical"
	"github.com/logplayer/logplayer/span"
)

// WithArrays returns the format of a source's schema with an array for each of PostgreSQL's, in place of its text.
func (f Format) WithArrays(schema span.Schema) Format {
	f.Fields = slices.Clone(f.Fields)
	for i, c := range schema.Columns() {
		name, isArray := strings.CutSuffix(c.PostgresType, "[]")
		if !isArray || name == "box" { // which alone has another delimiter
			continue
		}
		element, err := column.ParseType(logical.FromPostgres(name, c.PostgresModifier))
		if err != nil || name == "money" { // only a column of money itself is sent as an amount
			element = column.Type{Kind: column.String}
		}
		f.Fields[i].Type = column.ArrayOf(element)
	}
	return f
}

var errArrayShape = errors.New("the array has several dimensions, or does not start at 1")

// postgresArray stores an array from the text that PostgreSQL writes for it, such as {1,NULL} or {"a b",c}.
func (d *jsonDecoder) postgresArray(v *column.Vector, slot int, text string) error {
	rest, isPlain := strings.CutPrefix(text, "{")
	if !isPlain || strings.HasPrefix(rest, "{") {
		return errArrayShape
	}
	for rest != "}" && rest != "" {
		var element []byte
		element, rest = CutElement(d.scratch[:0], rest)
		item, ok := v.AddItem(slot)
		if !ok {
			return column.ErrRowTooLarge
		}
		if element == nil {
			v.Children[0].State[item] = column.Null
			continue
		}
		d.scratch = element
		if err := d.setElement(v.Children[0], item, element); err != nil {
			v.Clear(slot, column.Null)
			return err
		}
	}
	return nil
}

// CutElement appends to b the first element in the text of a PostgreSQL array, and returns the text after its delimiter. A NULL is nil.
func CutElement(b []byte, text string) (element []byte, rest string) {
	if b == nil {
		b = []byte{}
	}
	if text[0] != '"' {
		end := max(strings.IndexAny(text, ",}"), 0)
		if text[:end] == "NULL" {
			return nil, text[end+1:]
		}
		return append(b, text[:end]...), text[end+1:]
	}
	i := 1
	for ; i < len(text) && text[i] != '"'; i++ {
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		b = append(b, text[i])
	}
	return b, text[min(i+2, len(text)):]
}

func (d *jsonDecoder) setElement(v *column.Vector, slot int, text []byte) (err error) {
	switch v.Kind {
	case column.String:
	case column.Binary:
		d.buffer, err = hex.AppendDecode(d.buffer[:0], text[min(len(`\x`), len(text)):])
		text = d.buffer
	case column.Boolean:
		v.State[slot] = column.Set
		if string(text) == "t" {
			v.U32[slot] = 1
		}
		return nil
	default:
		return v.SetText(slot, text)
	}
	setBytes(v, slot, text)
	return err
}
