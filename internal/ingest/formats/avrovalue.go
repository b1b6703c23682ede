package formats

import (
	"errors"

	"github.com/twmb/avro"

	"github.com/logplayer/logplayer/internal/row/column"
)

// AvroSpeller returns a function that appends one value of a schema as a JSON object for some columns, as a file's record
// would be spelled. A value that is no record becomes the field named scalar.
func AvroSpeller(schema *avro.Schema, columns []column.Field, scalar string) (func(out, value []byte) ([]byte, error), error) {
	root := schema.Root()
	if root.Type != "record" {
		root = &avro.SchemaNode{Type: "record", Fields: []avro.SchemaField{{Name: scalar, Type: *root}}}
	}
	plan, err := planAvro(root, rootDestination(columns))
	return func(out, value []byte) ([]byte, error) {
		data := avroData{bytes: value}
		out = data.append(out, plan, 0)
		if data.err == nil && len(data.bytes) > 0 {
			return out, damagedAvro(errors.New("more follows its value"))
		}
		return out, data.err
	}, err
}
