package span

import (
	"bytes"
	"slices"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/wire"
)

const (
	tagPart     = 5<<3 | wire.Varint
	tagLastPart = 6<<3 | wire.Varint
	tagExtended = 7<<3 | wire.Varint
	// partBytes is the most that those three take.
	partBytes = 10
)

// A Draft is a transaction that is written a few mutations at a time. The zero Draft is empty.
type Draft struct {
	encoded  []byte
	count    uint32
	schemas  []uint64
	extended bool
}

// SizeWith returns the size that the draft would have with more mutations, as a part.
func (d *Draft) SizeWith(mutations ...Mutation) int {
	size := partBytes + len(d.encoded)
	for i := range mutations {
		size += wire.SizeBytes(mutations[i].size(d.count + uint32(i)))
	}
	return size
}

// Len counts the mutations.
func (d *Draft) Len() int { return int(d.count) }

// Add checks and copies the mutations, all or none.
func (d *Draft) Add(mutations ...Mutation) error {
	for i := range mutations {
		if err := mutations[i].check(""); err != nil {
			return err
		}
	}
	if size := d.SizeWith(mutations...); size > limit.Entry {
		return tooLarge(size)
	}
	for i := range mutations {
		d.encoded, d.schemas = mutations[i].appendTo(d.encoded, d.count), noteSchema(d.schemas, mutations[i].schema)
		d.count++
		d.extended = d.extended || mutations[i].isExtended()
	}
	return nil
}

// Take returns the transaction, and empties the draft. A part other than 0 marks it as that part of
// a larger one; see Entry.Part.
func (d *Draft) Take(part uint32, last bool) Transaction {
	var marks []byte
	if part > 0 {
		marks = wire.AppendVarint(marks, tagPart, uint64(part))
		if last {
			marks = wire.AppendVarint(marks, tagLastPart, 1)
		}
	}
	if d.extended {
		marks = wire.AppendVarint(marks, tagExtended, 1)
	}
	t := Transaction{bytes.Join([][]byte{marks, d.encoded}, nil), slices.Clone(d.schemas)}
	*d = (Draft{encoded: d.encoded[:0], schemas: d.schemas[:0]})
	if cap(d.encoded) > 4<<20 {
		d.encoded = nil
	}
	return t
}
