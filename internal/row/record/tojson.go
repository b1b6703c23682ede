package record

import (
	"cmp"
	"encoding/base64"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/row/column"
)

// AppendObject appends a decoded row or struct as JSON that its table would take. It leaves out the null fields.
func AppendObject(b []byte, fields []*column.Vector, slot int) []byte {
	b = append(b, '{')
	for _, v := range fields {
		if v.Valid(slot) {
			name := cmp.Or(v.Member, v.Name) // the rescue column is no record's field
			b = AppendJSON(append(appendQuoted(appendComma(b, '{'), name), ':'), v, slot)
		}
	}
	return append(b, '}')
}

// AppendJSON appends a decoded value as JSON that its column would take.
func AppendJSON(b []byte, v *column.Vector, slot int) []byte {
	switch {
	case !v.Valid(slot):
		return append(b, "null"...)
	case v.JSON:
		return append(b, v.Bytes(slot)...)
	case v.Kind == column.Struct:
		return AppendObject(b, v.Children, slot)
	case v.Kind == column.Array:
		b = append(b, '[')
		for item, n := v.Items(slot); n > 0; item, n = item+1, n-1 {
			b = AppendJSON(appendComma(b, '['), v.Children[0], item)
		}
		return append(b, ']')
	case v.Kind == column.Map:
		b = append(b, '{')
		for item, n := v.Items(slot); n > 0; item, n = item+1, n-1 {
			if v.Children[0].Valid(item) { // one whose key did not fit was rescued
				b = AppendJSON(append(appendQuoted(appendComma(b, '{'), v.Children[0].Text(item)), ':'), v.Children[1], item)
			}
		}
		return append(b, '}')
	case v.Kind == column.Binary:
		return append(base64.StdEncoding.AppendEncode(append(b, '"'), v.Bytes(slot)), '"')
	case v.Kind > column.Decimal:
		return appendQuoted(b, v.Text(slot))
	}
	text := v.Text(slot)
	if text == "NaN" || strings.HasSuffix(text, "Inf") {
		return appendQuoted(b, strings.Replace(strings.TrimPrefix(text, "+"), "Inf", "Infinity", 1))
	}
	return append(b, text...)
}

// appendComma adds one unless the object or array has just been opened.
func appendComma(b []byte, opening byte) []byte {
	if b[len(b)-1] == opening {
		return b
	}
	return append(b, ',')
}

func appendQuoted(b []byte, text string) []byte {
	b, _ = jsontext.AppendQuote(b, text) // the decoders let only UTF-8 through
	return b
}
