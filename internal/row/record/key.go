package record

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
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
			b = appendQuoted(append(b, separator), text)
		}
		separator = ','
	}
	return append(b, ']'), nil
}

// A KeyReader gives the columns of a table's key their values, for a delete that has only those. It is not safe for
// concurrent use.
type KeyReader struct {
	// Columns are the key's, in its order. After a read, their slot 0 has the values.
	Columns []*column.Vector
	batch   *column.Batch
	decoder *jsonDecoder
}

// NewKeyReader returns one for the fields of a registered table, and the key that it declares.
func NewKeyReader(fields []column.Field, key []string) *KeyReader {
	var own []column.Field
	for _, name := range key {
		own = append(own, fields[column.Find(fields, name)])
	}
	k := &KeyReader{batch: column.NewBatch(own)}
	known := formatVectors{}
	known.add(nil, k.batch.Columns, own, nil, "")
	k.Columns, k.decoder = k.batch.Columns, newJSONDecoder(known, false, rescuer{})
	k.decoder.isTrial = true
	return k
}

// Read reads a key in the form of appendKey, whose values may be spelled in any way that a record's may.
func (k *KeyReader) Read(key []byte) error {
	k.batch.Reset()
	k.batch.AddRow()
	if len(k.Columns) == 1 {
		return k.set(k.Columns[0], key)
	}
	var values []jsontext.Value
	if json.Unmarshal(key, &values) != nil || len(values) != len(k.Columns) {
		return fmt.Errorf("it is not a JSON array of the %d values of the table's key", len(k.Columns))
	}
	for i, value := range values {
		v := k.Columns[i]
		if value.Kind() == '"' {
			value = bytes.Clone(k.decoder.unquote(value))
		} else if v.Kind == column.String || value.Kind() == 'n' {
			return inField(v.Member, typeMismatch(v, value))
		}
		if err := k.set(v, value); err != nil {
			return err
		}
	}
	return nil
}

func (k *KeyReader) set(v *column.Vector, text []byte) (err error) {
	switch word := string(text); {
	case v.Kind == column.Binary:
		digits, hasPrefix := bytes.CutPrefix(text, []byte(`\x`))
		value, err := hex.AppendDecode(nil, digits)
		if err != nil || !hasPrefix {
			return inField(v.Member, fmt.Errorf(`expected \x and hexadecimal digits, not %.40q`, text))
		}
		setBytes(v, 0, value)
	case v.Kind == column.Boolean && (word == "true" || word == "false"):
		err = k.decoder.scalar(v, 0, text)
	default:
		err = k.decoder.scalar(v, 0, appendQuoted(nil, word))
	}
	if err != nil {
		return inField(v.Member, err)
	}
	return nil
}

// readRecord reads a JSON record that has no other fields than the key's.
func (k *KeyReader) readRecord(value []byte) error {
	k.batch.Reset()
	return k.decoder.Decode(value, k.batch.AddRow())
}
