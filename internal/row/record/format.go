// Package record decodes the values of a table's mutations, JSON or protobuf, into columns.
//
// The log checks a record with the decoder that a target will use, so a target can read whatever
// the log has acknowledged.
package record

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/logical"
	"github.com/logplayer/logplayer/span"
)

// Rescued is the column for fields and values that fit no other column. It holds a JSON object as text.
var Rescued = fieldOf("_rescued", column.String)

// A Format describes the values of the mutations that have one schema.
type Format struct {
	Fields  []column.Field
	Rescue  bool
	Message protoreflect.MessageDescriptor // nil for JSON
	// members maps the path of a column, or of a part of one, to its field's name in a record, where the names differ.
	members map[string]string
	// postgres means that values are in PostgreSQL's text forms.
	postgres bool
	untyped  bool
}

// FormatOf returns the format of a schema, whether that was registered or came from a source.
func FormatOf(schema span.Schema) (f Format, err error) {
	// A source's tables always rescue, because PostgreSQL has values that Delta lacks, such as an infinite date.
	f = Format{postgres: !schema.Registered(), Rescue: schema.Rescue() || !schema.Registered()}
	for _, c := range schema.Columns() {
		t, err := column.ParseStored(logical.Of(c))
		switch {
		case err != nil && schema.Registered():
			return f, fmt.Errorf("column %q: %w", c.Name, err)
		case t.JSON && !schema.Registered(): // a source sends its text as a string
			t.JSON = false
		case err != nil: // Delta lacks the type, or has too few digits for it, so the column keeps the values' text
			t = column.Type{Kind: column.String}
		}
		f.Fields = append(f.Fields, column.Field{Name: c.Name, Type: t})
	}
	if name, descriptors := schema.Message(); name != "" {
		f.Message, err = FindMessage(name, descriptors)
	}
	return f, err
}

// Columns returns the fields, and Rescued if it is needed.
func (f Format) Columns() []column.Field {
	if f.Rescue {
		return append(slices.Clip(f.Fields), Rescued)
	}
	return f.Fields
}

// A Decoder fills the rows of one batch. It is not safe for concurrent use.
type Decoder interface {
	// Decode fills the batch's latest row. After an error, the row may be partly filled.
	Decode(value []byte, row int) error
}

// NewDecoder returns a decoder for a batch that has the format's Columns and no other decoder. It
// fails if a field of the message fits no column, and there is no rescue.
func (f Format) NewDecoder(batch *column.Batch) (Decoder, error) {
	known := formatVectors{}
	known.add(nil, batch.Columns, f.Fields, f.members, "")
	var r rescuer
	if f.Rescue {
		r.into = batch.Column(Rescued.Name)
	}
	if f.untyped {
		return textDecoder{known[nil][0]}, nil
	} else if f.Message != nil {
		return newProtoDecoder(f.Message, known, r)
	}
	return newJSONDecoder(known, f.postgres, r), nil
}

// formatVectors lists the vectors that a format has fields for, under their parent vector, or under nil at the top
// level. A batch may have more vectors. Decoders ignore those, so that a record decodes just as it did when the
// log checked it.
type formatVectors map[*column.Vector][]*column.Vector

// add also sets each vector's Member, Unit, Zone and JSON, which come from the format and not from the table's columns.
func (k formatVectors) add(parent *column.Vector, vectors []*column.Vector, fields []column.Field, members map[string]string, path string) {
	byName := column.ByName(vectors)
	for _, f := range fields {
		v := byName[f.Name]
		v.Member, v.Unit, v.Zone, v.JSON = cmp.Or(members[path+f.Name], f.Name), f.Unit, f.Zone, f.JSON
		k[parent] = append(k[parent], v)
		k.add(v, v.Children, f.Fields, members, path+f.Name+pathSeparator)
	}
}

// A fieldError says where in a record something is wrong.
type fieldError struct {
	path []string
	error
}

func (e fieldError) Error() string {
	return fmt.Sprintf("field %.300q: %v", strings.Join(e.path, "."), e.error)
}

func (e fieldError) Unwrap() error { return e.error }

func inField(name string, err error) error {
	if inner, ok := err.(fieldError); ok { //nolint:errorlint // only the outermost has the whole path
		return fieldError{append([]string{name}, inner.path...), inner.error}
	}
	return fieldError{[]string{name}, err}
}
