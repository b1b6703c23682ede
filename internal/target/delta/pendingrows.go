package delta

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/row/rowindex"
	"github.com/logplayer/logplayer/span"
)

// pendingRows reduces a run of puts and deletes to their net effect: rows to be removed from a draft's files, and then
// rows to be added.
type pendingRows struct {
	batches map[uint64]*rowBatch // by schema
	bytes   int
	// byKey has each key that the run touches, with the row that it now has. That has no batch after a delete.
	byKey map[rowindex.Hash]pendingRow
	// Rows with no key are hashed only once a delete comes. That takes a pending one if it can, and is owed otherwise.
	unhashed []pendingRow
	equal    map[rowindex.Hash][]pendingRow
	owed     map[rowindex.Hash]int
}

type pendingRow struct {
	batch *rowBatch
	row   int32
}

func newPendingRows() *pendingRows {
	return &pendingRows{
		batches: map[uint64]*rowBatch{}, byKey: map[rowindex.Hash]pendingRow{},
		equal: map[rowindex.Hash][]pendingRow{}, owed: map[rowindex.Hash]int{},
	}
}

// A rowBatch decodes the mutations of one schema. A delete's row is in it too, and is never kept.
type rowBatch struct {
	*record.Rows
	identity *identifier
	// isSources means that a key's text is the source's, which may differ from that of its columns here.
	isSources bool
	isKept    []bool
}

func newRowBatch(s shape, schema span.Schema) (*rowBatch, error) {
	b := &rowBatch{isSources: isSources(schema)}
	fields := column.Indexes(s.Fields)
	columns := slices.DeleteFunc(slices.Clone(s.definition.columns), func(c column.Field) bool {
		_, isField := fields[c.Name]
		return !isField
	})
	if s.Rescue {
		columns = append(columns, record.Rescued)
	}
	if len(s.key) == 0 && !b.isSources || len(s.Fields) == 0 {
		columns = append(columns, keyColumn)
	}
	var err error
	b.Rows, err = record.NewRows(s.Format, columns)
	b.identity = newIdentifier(s.definition, b.Batch)
	return b, err
}

var errAdd = errors.New("a table of present rows takes no add")

// decode adds a mutation's row, and returns its place and its key. That is nil if it has none, and lasts until the next call.
func (b *rowBatch) decode(m *span.Mutation) (row int, key []byte, err error) {
	if m.Op() == span.OpAdd {
		return 0, nil, errAdd
	}
	row = b.Len()
	if err := b.Add(&record.Origin{}, m); err != nil {
		return 0, nil, err
	}
	switch {
	case m.Key() != nil && !b.isSources:
		key = m.Key()
	case b.identity.hasKey(row):
		key = b.identity.of(row)
		if key == nil { // an empty string
			key = []byte{}
		}
	}
	return row, key, nil
}

// take adds a put or a delete to the run.
func (p *pendingRows) take(b *rowBatch, m *span.Mutation) error {
	before := b.Size()
	row, key, err := b.decode(m)
	if err != nil {
		return err
	}
	const mapBytes = 64
	p.bytes += b.Size() - before + mapBytes
	b.isKept = append(b.isKept, m.Op() == span.OpPut)
	now := pendingRow{b, int32(row)}
	switch {
	case key != nil:
		hash := rowindex.HashOf(key)
		p.byKey[hash].discard()
		if m.Op() == span.OpDelete {
			now.batch = nil
		}
		p.byKey[hash] = now
	case m.Op() == span.OpPut:
		p.unhashed = append(p.unhashed, now)
	default:
		p.deleteEqual(b.identity.hash(row))
	}
	return nil
}

func (r pendingRow) discard() {
	if r.batch != nil {
		r.batch.isKept[r.row] = false
	}
}

func (p *pendingRows) deleteEqual(hash rowindex.Hash) {
	for _, r := range p.unhashed {
		its := r.batch.identity.hash(int(r.row))
		p.equal[its] = append(p.equal[its], r)
	}
	p.unhashed = p.unhashed[:0]
	if rows := p.equal[hash]; len(rows) > 0 {
		rows[len(rows)-1].discard()
		p.equal[hash] = rows[:len(rows)-1]
	} else {
		p.owed[hash]++
	}
}

// flush brings the draft's files up to date with its pending rows.
func (d *draft) flush(ctx context.Context, f *rowFiles) error {
	p := d.pending
	if p == nil {
		return nil
	}
	d.pending = nil
	hashes := slices.AppendSeq(make([]rowindex.Hash, 0, len(p.byKey)+len(p.owed)), maps.Keys(p.byKey))
	counts := slices.Repeat([]int{math.MaxInt}, len(hashes)) // another engine may have added a key again
	for hash, count := range p.owed {
		hashes, counts = append(hashes, hash), append(counts, count)
	}
	if err := d.remove(ctx, f, hashes, counts); err != nil {
		return err
	}
	for _, b := range p.batches {
		rows := make([]int32, 0, len(b.isKept))
		for row, isKept := range b.isKept {
			if isKept {
				rows = append(rows, int32(row))
			} else {
				b.clearExtras(row)
			}
		}
		if err := d.write(ctx, f, b.Batch, rows); err != nil {
			return err
		}
	}
	return nil
}

// clearExtras keeps a row that is not written from giving the table a column.
func (b *rowBatch) clearExtras(row int) {
	for _, v := range [...]*column.Vector{b.identity.ownKey, b.identity.rescued} {
		if v != nil {
			v.State[row] = column.Null
		}
	}
}

// write adds some rows of a batch to the draft. Nil stands for all.
func (d *draft) write(ctx context.Context, f *rowFiles, b *column.Batch, rows []int32) (err error) {
	d.definition, err = d.definition.withColumns(usedExtras(b))
	if err != nil {
		return err
	}
	added, err := f.writeRows(ctx, d.definition, b, rows)
	if err == nil {
		d.add(added...)
	}
	return err
}
