package delta

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/row/rowindex"
)

// An identifier tells which rows of a table of present rows are the same one. It goes by the values that the table
// stores, and by nothing else, so it gives the same for a mutation's row and for that row in any engine's file.
//
// A row is known by its key's columns, or else by `_key`. A row with neither is known by all that it has.
type identifier struct {
	definition               *definition
	key, all                 []*column.Vector
	ownKey, rescued, untyped *column.Vector // nil if the batch lacks them
	keyHasNestedValue        bool
	buffer                   []byte
}

// newIdentifier takes a batch whose columns are in the table's order.
func newIdentifier(d *definition, b *column.Batch) *identifier {
	x := &identifier{definition: d, ownKey: b.Column(keyColumn.Name), rescued: b.Column(record.Rescued.Name), untyped: b.Column(record.Value.Name)}
	for _, name := range d.key() {
		if v := b.Column(name); v != nil { // a batch of records with no schema has none
			x.key, x.keyHasNestedValue = append(x.key, v), x.keyHasNestedValue || v.Kind.Nested()
		}
	}
	x.all = slices.DeleteFunc(slices.Clone(b.Columns), func(v *column.Vector) bool { return v == x.rescued || v == x.ownKey })
	if x.rescued != nil { // last, since the table may have got it at any time
		x.all = append(x.all, x.rescued)
	}
	return x
}

// identifyingColumns returns those that an identifier needs.
func (d *definition) identifyingColumns() []column.Field {
	key := d.key()
	return slices.DeleteFunc(d.rowColumns(), func(c column.Field) bool {
		return len(key) > 0 && !slices.Contains(key, c.Name) && !record.IsReserved(c.Name)
	})
}

// rowColumns returns all but those that are derived from others.
func (d *definition) rowColumns() []column.Field {
	return slices.DeleteFunc(slices.Clone(d.columns), func(c column.Field) bool { return d.isDerived(c.Name) })
}

func (x *identifier) hasKeyColumns(row int) bool {
	return x.key != nil && (x.untyped == nil || !x.untyped.Valid(row))
}

func (x *identifier) hasKey(row int) bool {
	return x.hasKeyColumns(row) || x.ownKey != nil && x.ownKey.Valid(row)
}

// unusual begins an identity that is not a key's text. No text has that byte.
const unusual = 0xff

// of returns a row's identity, which lasts until the next call. It is the row's key as the log has it, if that can be.
func (x *identifier) of(row int) []byte {
	switch {
	case !x.hasKey(row):
		x.buffer = append(x.buffer[:0], unusual)
		for _, v := range x.all {
			x.buffer = v.AppendCanonical(x.buffer, row)
		}
		return x.buffer
	case !x.hasKeyColumns(row):
		return x.ownKey.Bytes(row)
	case !x.keyHasNestedValue:
		if key, err := record.AppendKey(x.buffer[:0], x.key, row); err == nil {
			x.buffer = key
			return key
		}
	}
	x.buffer = append(x.buffer[:0], unusual)
	rescued := rescuedFields(x.rescued, row)
	for _, v := range x.key { // a value that Delta lacks, such as an infinite date, is null in its column
		x.buffer = append(append(v.AppendCanonical(x.buffer, row), rescued[x.definition.fieldIn(v.Name)]...), 0)
	}
	return x.buffer
}

func (x *identifier) hash(row int) rowindex.Hash { return rowindex.HashOf(x.of(row)) }

var pointerEscapes = strings.NewReplacer("~0", "~", "~1", "/")

// rescuedFields returns the values in a row's `_rescued`, by the names of a source's columns. The vector may be nil.
func rescuedFields(rescued *column.Vector, row int) map[string]jsontext.Value {
	var byPath map[string]jsontext.Value
	if rescued == nil || !rescued.Valid(row) || json.Unmarshal(rescued.Bytes(row), &byPath) != nil {
		return nil
	}
	byName := make(map[string]jsontext.Value, len(byPath))
	for path, value := range byPath {
		byName[pointerEscapes.Replace(path)] = value
	}
	return byName
}
