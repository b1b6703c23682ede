package parquetfile

import (
	"bytes"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/logplayer/logplayer/internal/row/column"
)

// Merge joins files that Write made from columns of the same types.
func Merge(files [][]byte) (_ File, err error) {
	defer guard(&err)
	var groups []*file.RowGroupReader
	var shape []string
	var nodes schema.FieldList
	size, rows := 0, 0
	for _, data := range files {
		r, err := file.NewParquetReader(bytes.NewReader(data))
		if err != nil {
			return File{}, err
		}
		groups, size, rows = append(groups, rowGroups(r)...), size+len(data), rows+int(r.NumRows())
		root := r.MetaData().Schema.Root()
		if shape == nil {
			shape = shapeOf(r)
		} else if !slices.Equal(shapeOf(r), shape) {
			return File{}, errors.New("the files have different columns")
		}
		for i := range root.NumFields() {
			if i == len(nodes) {
				nodes = append(nodes, root.Field(i))
			} else if root.Field(i).RepetitionType() == parquet.Repetitions.Optional {
				nodes[i] = root.Field(i)
			}
		}
	}
	var w Writer
	w.out.Grow(size)
	w.begin(nodes)
	for i := range w.group.NumColumns() {
		if err := w.nextLeaf(func(c *chunk) error { return c.join(groups, i) }); err != nil {
			return File{}, err
		}
	}
	return w.finish(rows)
}

// join puts a leaf of each file in the chunk. Those of small files share pages.
func (c *chunk) join(groups []*file.RowGroupReader, i int) error {
	var page column.Leaf
	err := readLeaf(groups, i, func(part column.Leaf) (err error) {
		if part.Def == nil && c.MaxDefinitionLevel() > 0 { // this file had no nulls
			part.Def = bytes.Repeat([]byte{1}, part.Values())
		}
		if page.Levels()+part.Levels() > pageLevels || len(page.Data) > pageBytes {
			err, page = c.put(page), column.Leaf{}
		}
		page.Append(&part)
		return err
	})
	if err != nil {
		return err
	}
	return c.put(page)
}

func shapeOf(r *file.Reader) (shape []string) {
	for _, c := range r.MetaData().Schema.Columns() {
		shape = append(shape, c.Path(), typeOf(c).String())
	}
	return shape
}
