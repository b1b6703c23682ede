package parquetfile

import (
	"bytes"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/logplayer/logplayer/internal/column"
)

// Merge joins files that Write made from columns of the same types.
func Merge(files [][]byte) (_ File, err error) {
	defer guard(&err)
	var readers []*file.Reader
	var nodes schema.FieldList
	size, rows := 0, 0
	for _, data := range files {
		r, err := file.NewParquetReader(bytes.NewReader(data))
		if err != nil {
			return File{}, err
		}
		readers, size, rows = append(readers, r), size+len(data), rows+int(r.NumRows())
		root := r.MetaData().Schema.Root()
		if !slices.Equal(shapeOf(r), shapeOf(readers[0])) {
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
		if err := w.nextLeaf(func(c *chunk) error { return c.join(readers, i) }); err != nil {
			return File{}, err
		}
	}
	return w.finish(rows)
}

// join puts a leaf of each file in the chunk. Those of small files share pages.
func (c *chunk) join(readers []*file.Reader, i int) error {
	var page column.Leaf
	for _, r := range readers {
		err := readLeaf(r, i, func(part column.Leaf) (err error) {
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
	}
	return c.put(page)
}

func shapeOf(r *file.Reader) (shape []string) {
	for _, c := range r.MetaData().Schema.Columns() {
		shape = append(shape, c.Path(), typeOf(c).String())
	}
	return shape
}
