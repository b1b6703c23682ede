package parquetfile

import (
	"bytes"
	"errors"
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"github.com/logplayer/logplayer/internal/row/column"
)

// Merge joins files that Write made from columns of the same types.
func Merge(files [][]byte) (_ File, err error) {
	defer recoverDamage(&err)
	readers := make([]*reader, len(files))
	size, rows := 0, 0
	for i, data := range files {
		readers[i], err = newReader(data)
		if err != nil {
			return File{}, err
		}
		size += len(data)
		rows += int(readers[i].footer.NumRows)
	}
	schema, err := mergedSchema(readers)
	if err != nil {
		return File{}, err
	}
	var w Writer
	w.out.Grow(size)
	if err := w.begin(schema); err != nil {
		return File{}, err
	}
	for i := range w.leaves {
		if err := w.writeChunk(func(c *chunkWriter) error { return c.copyColumn(readers, i) }); err != nil {
			return File{}, err
		}
	}
	return w.finish(rows)
}

// mergedSchema allows the files to differ in one way: Write makes a top-level primitive column required
// if it has no nulls. The merged column is optional if it is so in any file.
func mergedSchema(readers []*reader) ([]format.SchemaElement, error) {
	if len(readers) == 0 {
		return schemaOf(nil), nil
	}
	schema := slices.Clone(readers[0].footer.Schema)
	for _, r := range readers[1:] {
		if len(r.footer.Schema) != len(schema) || !slices.EqualFunc(r.leaves, readers[0].leaves, mergeable) {
			return nil, errors.New("the files have different columns")
		}
		for i := 1; i < len(schema); i++ {
			if r.footer.Schema[i].RepetitionType.V == format.Optional {
				schema[i].RepetitionType.Set(format.Optional)
			}
		}
	}
	return schema, nil
}

func mergeable(a, b leafColumn) bool {
	sameLevels := a.maxRep == b.maxRep && (a.maxDef == b.maxDef || len(a.path) == 1)
	sameType := a.physicalType() == b.physicalType() && a.columnType().String() == b.columnType().String()
	return sameLevels && sameType && slices.Equal(a.path, b.path)
}

// copyColumn puts one leaf column of every file in the chunk. The pages of small files are joined into larger ones.
func (c *chunkWriter) copyColumn(readers []*reader, i int) error {
	var joined column.Leaf
	add := func(page column.Leaf) error {
		if page.Def == nil && c.maxDef > 0 { // this file had no nulls
			page.Def = bytes.Repeat([]byte{1}, page.Values())
		}
		if joined.Levels()+page.Levels() > pageLevels || len(joined.Data) > pageBytes {
			if err := c.put(joined); err != nil {
				return err
			}
			joined = column.Leaf{}
		}
		if page.Levels() >= pageLevels {
			return c.put(page)
		}
		joined.Append(&page)
		return nil
	}
	for _, r := range readers {
		if err := r.readColumn(i, add); err != nil {
			return err
		}
	}
	return c.put(joined)
}
