package parquetfile

import (
	"fmt"

	"github.com/parquet-go/parquet-go/format"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/parquetpage"
)

// recoverDamage turns a panic into an error, since a damaged file can put any offset or index out of range.
// Running out of memory cannot be recovered from, so sizes and counts are checked before they are allocated.
func recoverDamage(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the Parquet file is damaged: %v", cause)
	}
}

// A Visitor receives each value that is not null, as a bool, int64 or string. In an array or map, item
// counts from 0 in each row.
type Visitor func(row, item int, value any)

// Scan reads a file from any engine, one leaf column after another. It skips a column if visitorFor returns nil.
func Scan(data []byte, visitorFor func(path []string) Visitor) (err error) {
	defer recoverDamage(&err)
	r, err := newReader(data)
	if err != nil {
		return err
	}
	for i, c := range r.leaves {
		if visit := visitorFor(c.path); visit != nil {
			if err := r.scanColumn(i, visit); err != nil {
				return fmt.Errorf("column %s: %w", c.name(), err)
			}
		}
	}
	return nil
}

// Rows returns the number of rows in a file from any engine.
func Rows(data []byte) (_ int64, err error) {
	defer recoverDamage(&err)
	r, err := newReader(data)
	if err != nil {
		return 0, err
	}
	return r.footer.NumRows, nil
}

// A reader is a file whose footer has been decoded.
type reader struct {
	data   []byte
	footer format.FileMetaData
	leaves []leafColumn
}

func newReader(data []byte) (*reader, error) {
	r, err := InMemory(data).footer()
	if err == nil {
		r.data = data
	}
	return r, err
}

func parseFooter(footer []byte) (*reader, error) {
	r := new(reader)
	_, err := parquetpage.DecodeThrift(footer, &r.footer)
	if err != nil {
		return nil, fmt.Errorf("the Parquet file's footer is damaged: %w", err)
	}
	r.leaves, err = leafColumns(r.footer.Schema)
	if err != nil {
		return nil, err
	}
	var rows int64
	for _, g := range r.footer.RowGroups {
		if len(g.Columns) != len(r.leaves) {
			return nil, errBadSchema
		}
		rows += g.NumRows
	}
	if rows != r.footer.NumRows {
		return nil, fmt.Errorf("the Parquet file should have %d rows, but its row groups have %d", r.footer.NumRows, rows)
	}
	return r, nil
}

func (r *reader) scanColumn(i int, visit Visitor) error {
	c := &r.leaves[i]
	row, item := -1, 0
	return r.readColumn(i, func(page column.Leaf) error {
		next := 0
		for level := range page.Levels() {
			item++
			if page.Rep == nil || page.Rep[level] == 0 {
				row, item = row+1, 0
			}
			switch {
			case page.Def != nil && page.Def[level] != c.maxDef:
				continue
			case c.physicalType() == format.Boolean:
				visit(row, item, page.U32[next] != 0)
			case page.Data != nil:
				visit(row, item, string(page.Bytes(next)))
			case page.U32 != nil:
				visit(row, item, int64(int32(page.U32[next])))
			default:
				visit(row, item, int64(page.U64[next]))
			}
			next++
		}
		return nil
	})
}

// readColumn calls yield with each data page of a leaf column, in all row groups.
func (r *reader) readColumn(i int, yield func(column.Leaf) error) error {
	for _, g := range r.footer.RowGroups {
		c := chunkReader{leafColumn: &r.leaves[i], meta: &g.Columns[i].MetaData}
		if err := c.read(r.data, g.NumRows, yield); err != nil {
			return err
		}
	}
	return nil
}
