package record

import (
	"encoding/hex"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/row/column"
)

// appendKey appends the key of a row, in the form that a source gives its keys: the text of its one column, or else a
// JSON array. Values that are equal have the same text, however their records spelled them.
func appendKey(b []byte, key []*column.Vector, row int) ([]byte, error) {
	separator := byte('[')
	for _, v := range key {
		if !v.Valid(row) {
			return nil, inField(v.Member, errors.New("it is in the table's key, and has no fitting value"))
		}
		text := v.Text(row)
		if v.Kind == column.Binary {
			text = `\x` + hex.EncodeToString(v.Bytes(row))
		}
		switch {
		case len(key) == 1:
			return append(b, text...), nil
		case v.Kind <= column.Decimal:
			b = append(append(b, separator), text...)
		default:
			b, _ = jsontext.AppendQuote(append(b, separator), text) // the decoders let only UTF-8 through
		}
		separator = ','
	}
	return append(b, ']'), nil
}
