package parquetfile

import (
	"fmt"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/parquetpage"
)

// A Source is a file from any engine that is read in ranges, so that it need not fit in memory.
type Source struct {
	Size  int64
	Range func(offset, size int64) ([]byte, error)
}

// InMemory returns the source of a whole file.
func InMemory(data []byte) Source {
	return Source{int64(len(data)), func(offset, size int64) ([]byte, error) { return data[offset : offset+size], nil }}
}

func (s Source) read(offset, size int64) ([]byte, error) {
	if offset < 0 || size < 0 || size > s.Size-offset {
		return nil, errCutShort
	}
	return s.Range(offset, size)
}

func (s Source) footer() (*reader, error) {
	offset, size, err := parquetpage.FindFooter(s.Size, s.read)
	if err != nil {
		return nil, err
	}
	footer, err := s.read(offset, size)
	if err != nil {
		return nil, err
	}
	return parseFooter(footer)
}

// A Load adds a file's rows to a batch, one row group at a time.
type Load struct {
	Batch *column.Batch
	// Columns has the batch's vector for each of the file's columns that is wanted. Its type is the column's, or one
	// that this widens to. A vector that the file has no column for stays unset.
	Columns map[string]*column.Vector
	// Skips, if it is set, leaves out rows by their numbers in the file. It is asked in ascending order.
	Skips func(row uint32) bool
	// Added is called after each row group, with the first of the batch's rows that it has added. It may reset the batch.
	Added func(first int) error
}

// From reads a file, and returns how many rows that has.
func (l Load) From(s Source) (rows uint32, err error) {
	defer recoverDamage(&err)
	r, err := s.footer()
	if err != nil {
		return 0, err
	}
	if uint64(r.footer.NumRows) >= 1<<31 {
		return 0, fmt.Errorf("it has %d rows, which is too many for one file", r.footer.NumRows)
	}
	for g := range r.footer.RowGroups {
		group := &r.footer.RowGroups[g]
		if uint64(group.NumRows) > maxGroupRows {
			return 0, fmt.Errorf("a row group has %d rows, over the limit of %d", group.NumRows, maxGroupRows)
		}
		first, slots := l.Batch.Len(), make([]int32, group.NumRows)
		for i := range slots {
			slots[i] = -1
			if l.Skips == nil || !l.Skips(rows) {
				slots[i] = int32(l.Batch.AddRow())
			}
			rows++
		}
		for i := 0; i < len(r.leaves) && l.Batch.Len() > first; i++ {
			if err := l.chunk(s, &chunkReader{leafColumn: &r.leaves[i], meta: &group.Columns[i].MetaData}, slots); err != nil {
				return 0, fmt.Errorf("column %s: %w", r.leaves[i].name(), err)
			}
		}
		if err := l.Added(first); err != nil {
			return 0, err
		}
	}
	return rows, nil
}

// maxGroupRows is far above what any engine puts in a row group. It keeps a damaged footer from filling the memory.
const maxGroupRows = 64 << 20

// chunk stores one leaf of a row group. Slots has each row's place in the batch, or -1.
func (l Load) chunk(s Source, c *chunkReader, slots []int32) error {
	a, err := newAssembler(c.leafColumn, l.Columns[c.path[0]], slots)
	if a == nil {
		return err
	}
	data, err := s.read(c.start(), c.meta.TotalCompressedSize)
	if err != nil {
		return err
	}
	return c.readPages(data, int64(len(slots)), a.page)
}
