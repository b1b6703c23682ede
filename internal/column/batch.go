package column

import (
	"fmt"

	"github.com/logplayer/logplayer/internal/limit"
)

// MaxRow bounds the memory of one row. A few bytes of input can stand for an element with
// thousands of empty fields.
const MaxRow = 256 << 20

// ErrRowTooLarge is returned for a row past MaxRow.
var ErrRowTooLarge = fmt.Errorf("as columns, the record would take more than the limit of %s", limit.Size(MaxRow))

// A State says whether a slot has a value.
type State uint8

// The states. An Unset slot is null, unless its vector is Implicit.
const (
	Unset State = iota
	Set
	Null
)

// A Vector has a slot for each occurrence of one field. A new slot is all zeros, so a decoder
// touches only the fields that a record has, in any order and any number of times.
type Vector struct {
	// By kind, one of the three holds the values. U32 and U64 hold the bits of a number: days for a
	// date, microseconds for a timestamp. A decimal is 16 bytes, big-endian. For an array or map, U64
	// has the first of its items in the high half, and their number in the low.
	U32   []uint32
	U64   []uint64
	Bytes [][]byte
	State []State

	// Implicit means that an Unset slot holds a value all the same, as a proto3 scalar does.
	Implicit bool
	// Default stands for a value of Bytes that is nil.
	Default []byte

	Field
	// Children are one for each of Fields. A struct's share its slots; the others' have items.
	Children []*Vector
	items    *slots
}

// slots are shared by vectors.
type slots struct {
	batch    *Batch
	vectors  []*Vector
	len, cap int
	width    int // bytes for each slot
}

// A Batch is rows. It may alias the bytes that they were decoded from.
type Batch struct {
	Columns []*Vector

	all            []*slots // the rows first
	arena          []byte
	size, rowStart int
}

// NewBatch returns a batch with no rows.
func NewBatch(fields []Field) *Batch {
	b := new(Batch)
	b.Columns = b.newSlots().vectorsFor(fields)
	return b
}

func (b *Batch) newSlots() *slots {
	b.all = append(b.all, &slots{batch: b})
	return b.all[len(b.all)-1]
}

// Width returns 4 for a kind that is held in U32, 8 for U64, 24 for Bytes, and 0 for a struct.
func (k Kind) Width() int {
	switch k {
	case Boolean, Byte, Short, Integer, Float, Date:
		return 4
	case Decimal, String, Binary:
		return 24
	case Struct:
		return 0
	}
	return 8
}

func (s *slots) vectorsFor(fields []Field) (vectors []*Vector) {
	for _, f := range fields {
		v := &Vector{Field: f}
		s.vectors, s.width, vectors = append(s.vectors, v), s.width+1+f.Kind.Width(), append(vectors, v)
		if f.Kind == Struct {
			v.Children = s.vectorsFor(f.Fields)
		} else if f.Kind.Nested() {
			v.items = s.batch.newSlots()
			v.Children = v.items.vectorsFor(f.Fields)
		}
	}
	return vectors
}

// Column returns the column with a name, or nil.
func (b *Batch) Column(name string) *Vector {
	for _, v := range b.Columns {
		if v.Name == name {
			return v
		}
	}
	return nil
}

// Len counts the rows.
func (b *Batch) Len() int { return b.all[0].len }

// Size returns about how much memory the rows take, apart from what they alias.
func (b *Batch) Size() int { return b.size }

// AddRow returns the slot of a new row.
func (b *Batch) AddRow() int {
	b.rowStart = b.size
	return b.all[0].add(1)
}

// AddItems adds items to the array or map in a slot, which must be the vector's latest. It returns
// the first one's slot in the children.
func (v *Vector) AddItems(slot, n int) (first int, err error) {
	s := v.items
	if b := s.batch; b.size+n*s.width-b.rowStart > MaxRow {
		return 0, ErrRowTooLarge
	}
	if first = s.add(n); v.U64[slot] == 0 {
		v.U64[slot] = uint64(first) << 32
	}
	v.U64[slot] += uint64(n)
	return first, nil
}

// Items returns the slots of the items of an array or map.
func (v *Vector) Items(slot int) (first, n int) {
	return int(v.U64[slot] >> 32), int(uint32(v.U64[slot]))
}

func (s *slots) add(n int) (first int) {
	if s.len+n > s.cap {
		s.grow(max(2*s.cap, s.len+n, 16))
	}
	s.len, s.batch.size = s.len+n, s.batch.size+n*s.width
	return s.len - n
}

func (s *slots) grow(size int) {
	s.cap = size
	for i, v := range s.vectors {
		v.State = regrown(v.State, size, i*64)
		switch v.Kind.Width() {
		case 4:
			v.U32 = regrown(v.U32, size, i*16)
		case 8:
			v.U64 = regrown(v.U64, size, i*8)
		case 24:
			v.Bytes = regrown(v.Bytes, size, i*3)
		}
	}
}

// regrown starts a large array a little into its allocation. Otherwise one row's slots would all lie
// at one offset in their pages, and push each other out of the processor's cache.
func regrown[T any](old []T, size, skew int) []T {
	skew %= size / 2
	array := make([]T, skew+size)[skew:]
	copy(array, old)
	return array
}

// Valid reports whether a slot holds a value.
func (v *Vector) Valid(slot int) bool {
	return v.State[slot] == Set || v.Implicit && v.State[slot] == Unset
}

// Clear takes a slot's value away, and leaves it in a state.
func (v *Vector) Clear(slot int, state State) {
	v.zero(slot, slot+1)
	if v.State[slot] = state; v.Kind == Struct {
		for _, child := range v.Children {
			child.Clear(slot, Unset)
		}
	}
}

func (v *Vector) zero(from, to int) {
	clear(v.State[from:to])
	switch v.Kind.Width() {
	case 4:
		clear(v.U32[from:to])
	case 8:
		clear(v.U64[from:to])
	case 24:
		clear(v.Bytes[from:to])
	}
}

// Reset removes all rows, and keeps their room.
func (b *Batch) Reset() {
	for _, s := range b.all {
		for _, v := range s.vectors {
			v.zero(0, s.len)
		}
		s.len = 0
	}
	b.arena, b.size = b.arena[:0], 0
}

// Keep returns a copy that lasts until Reset.
func (b *Batch) Keep(data []byte) []byte {
	if cap(b.arena)-len(b.arena) < len(data) || b.arena == nil {
		b.arena = make([]byte, 0, max(min(2*cap(b.arena), 1<<20), len(data), 1<<10))
	}
	b.arena, b.size = append(b.arena, data...), b.size+len(data)
	return b.arena[len(b.arena)-len(data) : len(b.arena) : len(b.arena)]
}
