package parquetfile

import (
	"fmt"
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"github.com/logplayer/logplayer/internal/row/column"
)

// A Change gives a top-level column another name, or a type that its own widens to.
type Change struct{ From, To column.Field }

// Widens reports whether the column keeps its name, and so gets another type.
func (c Change) Widens() bool { return c.From.Name == c.To.Name }

// schemaKeys are those under which other engines repeat the schema in a footer.
var schemaKeys = []string{"ARROW:schema", "org.apache.spark.sql.parquet.row.metadata"}

// Alter returns a file from any engine with some of its columns changed, or nil if it has none of them. Only a
// column that is widened is encoded again. Page indexes and Bloom filters are left out.
func Alter(data []byte, changes []Change) (_ []byte, err error) {
	defer recoverDamage(&err)
	r, err := newReader(data)
	if err != nil {
		return nil, err
	}
	schema, byLeaf := r.alteredSchema(changes)
	if len(byLeaf) == 0 {
		return nil, nil
	}
	var w Writer
	w.out.Grow(len(data) + len(data)/8)
	if err := w.begin(schema); err != nil {
		return nil, err
	}
	for g := range r.footer.RowGroups {
		rowGroup := &r.footer.RowGroups[g]
		altered := format.RowGroup{NumRows: rowGroup.NumRows, Ordinal: rowGroup.Ordinal, FileOffset: int64(w.out.Len())}
		for i := range r.leaves {
			from := &chunkReader{leafColumn: &r.leaves[i], meta: &rowGroup.Columns[i].MetaData}
			var chunk format.ColumnChunk
			if change, found := byLeaf[i]; found && change.Widens() {
				chunk, err = w.widenChunk(i, from, data, rowGroup.NumRows, change)
			} else {
				chunk, err = w.copyChunk(i, from, data, rowGroup.NumRows)
			}
			if err != nil {
				return nil, fmt.Errorf("column %s: %w", from.name(), err)
			}
			altered.Columns = append(altered.Columns, chunk)
			altered.TotalByteSize += chunk.MetaData.TotalUncompressedSize
			altered.TotalCompressedSize += chunk.MetaData.TotalCompressedSize
		}
		*rowGroup = altered
	}
	r.footer.Schema = schema
	r.footer.KeyValueMetadata = slices.DeleteFunc(r.footer.KeyValueMetadata, func(pair format.KeyValue) bool {
		return slices.Contains(schemaKeys, pair.Key)
	})
	return w.writeFooter(&r.footer)
}

// alteredSchema returns the file's schema after the changes, and the change that each affected leaf is under.
func (r *reader) alteredSchema(changes []Change) ([]format.SchemaElement, map[int]Change) {
	byName, byLeaf := map[string]Change{}, map[int]Change{}
	for _, change := range changes {
		byName[change.From.Name] = change
	}
	for i, leaf := range r.leaves {
		if change, found := byName[leaf.path[0]]; found {
			byLeaf[i] = change
		}
	}
	schema := slices.Clone(r.footer.Schema)
	descendants := 0 // of the latest top-level element, that are still to come
	for i := 1; i < len(schema); i++ {
		e := &schema[i]
		change, found := byName[e.Name]
		switch {
		case descendants > 0:
			descendants--
		case found && change.Widens():
			repetition := e.RepetitionType
			*e = primitiveOf(change.To.Type)
			e.Name, e.RepetitionType = change.To.Name, repetition
		case found:
			e.Name = change.To.Name
		}
		descendants += int(e.NumChildren.V)
	}
	return schema, byLeaf
}

func (w *Writer) widenChunk(leaf int, from *chunkReader, data []byte, rows int64, change Change) (format.ColumnChunk, error) {
	w.chunk.begin(&w.out, &w.leaves[leaf])
	err := from.read(data, rows, func(page column.Leaf) error { return w.chunk.put(page.Widen(change.From.Type, change.To.Type)) })
	if err != nil {
		return format.ColumnChunk{}, err
	}
	return w.chunk.finish()
}

// copyChunk copies a chunk's pages as they are.
func (w *Writer) copyChunk(leaf int, from *chunkReader, data []byte, rows int64) (_ format.ColumnChunk, err error) {
	meta, start := *from.meta, from.start()
	shift := int64(w.out.Len()) - start
	w.out.Write(data[start : start+meta.TotalCompressedSize : len(data)])
	meta.PathInSchema = w.leaves[leaf].path
	meta.DataPageOffset += shift
	if meta.DictionaryPageOffset > 0 {
		meta.DictionaryPageOffset += shift
	}
	meta.IndexPageOffset, meta.BloomFilterOffset, meta.BloomFilterLength = 0, 0, 0
	// parquet-go always writes a null count, so a chunk that seems to have no statistics needs the true one.
	stats := &meta.Statistics
	if stats.NullCount == 0 && stats.MaxValue == nil && from.maxDef > 0 && from.physicalType() != format.Int96 {
		err = from.read(data, rows, func(page column.Leaf) error {
			stats.NullCount += int64(page.Levels() - page.Values())
			return nil
		})
	}
	return format.ColumnChunk{MetaData: meta}, err
}
