package column

import (
	"fmt"

	"github.com/logplayer/logplayer/internal/base/limit"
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
	// The kind decides whether U32 or U64 holds the values. A number is held as its bits, with days for a date and
	// microseconds for a timestamp. For the other kinds, U64 holds a start in its high half and a length in its low
	// half, which refer to the items of an array or map, or to bytes in data. A decimal is 16 big-endian bytes. This
	// way a batch has no pointers for the garbage collector to follow.
	U32   []uint32
	U64   []uint64
	State []State
	data  []byte // the first byte is unused, so that a U64 of 0 means "never set"

	// Implicit means that an Unset slot holds a value all the same, as a proto3 scalar does.
	Implicit bool
	// Default is the value of a slot whose bytes were never set.
	Default []byte
	// Member is the field's name in a record, which may differ from its column's. The decoder sets it.
	Member string

	Field
	// Children has a vector for each of Fields. A struct's children use its slots. Those of an array or map have a
	// slot for each item.
	Children []*Vector
	items    *slots
	batch    *Batch
}

func makeRef(start, n int) uint64 { return uint64(start)<<32 | uint64(n) }

// slots counts the rows of a batch, or the items of an array or map, for all the vectors that have a slot for
// each.
type slots struct {
	batch   *Batch
	vectors []*Vector
	// The slots from len to zeroed are ready for use. Those from there to cap may hold the values of earlier rows.
	len, zeroed, cap int
	width            int // bytes for each slot
}

// A Batch holds rows as one vector for each column.
type Batch struct {
	Columns []*Vector

	byName         map[string]*Vector
	all            []*slots // all[0] is for the rows
	size, rowStart int
}

// NewBatch returns a batch with no rows.
func NewBatch(fields []Field) *Batch {
	b := new(Batch)
	b.Columns = b.newSlots().vectorsFor(fields)
	b.byName = ByName(b.Columns)
	return b
}

func (b *Batch) newSlots() *slots {
	b.all = append(b.all, &slots{batch: b})
	return b.all[len(b.all)-1]
}

// Width returns 4 for a kind that is held in U32, 8 for U64, and 0 for a struct.
func (k Kind) Width() int {
	switch k {
	case Boolean, Byte, Short, Integer, Float, Date:
		return 4
	case Struct:
		return 0
	}
	return 8
}

// HasBytes reports whether the kind's values are bytes.
func (k Kind) HasBytes() bool { return k == Decimal || k == String || k == Binary }

func (s *slots) vectorsFor(fields []Field) (vectors []*Vector) {
	for _, f := range fields {
		v := &Vector{Field: f, batch: s.batch, data: make([]byte, 1)}
		s.vectors = append(s.vectors, v)
		s.width += 1 + f.Kind.Width()
		vectors = append(vectors, v)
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
func (b *Batch) Column(name string) *Vector { return b.byName[name] }

// ByName returns vectors by their names.
func ByName(vectors []*Vector) map[string]*Vector {
	byName := make(map[string]*Vector, len(vectors))
	for _, v := range vectors {
		byName[v.Name] = v
	}
	return byName
}

// Len counts the rows.
func (b *Batch) Len() int { return b.all[0].len }

// Size returns about how much memory the rows take.
func (b *Batch) Size() int { return b.size }

// AddRow returns the slot of a new row.
func (b *Batch) AddRow() int {
	rows := b.all[0]
	b.rowStart, b.size = b.size, b.size+rows.width
	rows.len++
	if rows.len > rows.zeroed {
		rows.zeroMore()
	}
	return rows.len - 1
}

// AddItem adds an item to the array or map in a slot, which must be the vector's latest. It returns
// the item's slot in the children, or false if the row has reached MaxRow.
func (v *Vector) AddItem(slot int) (item int, ok bool) { return v.AddItems(slot, 1) }

// AddItems is AddItem for n items, and returns the slot of the first.
func (v *Vector) AddItems(slot, n int) (first int, ok bool) {
	items, ref := v.items, &v.U64[slot]
	size, count := items.batch.size+n*items.width, int(uint32(*ref))
	first = items.len
	if size-items.batch.rowStart > MaxRow {
		return 0, false
	}
	items.batch.size, items.len = size, first+n
	*ref = makeRef(first-count, count+n)
	if items.len > items.zeroed {
		items.zeroMore()
	}
	return first, true
}

// SetBytes copies a value into a slot, and leaves its state alone.
func (v *Vector) SetBytes(slot int, value []byte) {
	v.U64[slot] = makeRef(len(v.data), len(value))
	v.data = append(v.data, value...)
	v.batch.size += len(value)
}

// ShortBytes is the longest value that SetShort takes.
const ShortBytes = 32

// SetShort is SetBytes for the first n bytes of value. It copies the whole array, since a copy of fixed size is
// faster. If the vector would have to grow, it does nothing and returns false.
func (v *Vector) SetShort(slot int, value *[ShortBytes]byte, n int) bool {
	start := len(v.data)
	if cap(v.data)-start < ShortBytes {
		return false
	}
	buf := (*[ShortBytes]byte)(v.data[start : start+ShortBytes])
	*(*[16]byte)(buf[:]) = [16]byte(value[:]) // in halves, or the compiler would call memmove
	*(*[16]byte)(buf[16:]) = [16]byte(value[16:])
	v.data, v.U64[slot] = v.data[:start+n], makeRef(start, n)
	v.batch.size += n
	return true
}

// Bytes returns the value in a slot. It is never nil, and is valid until the batch is reset.
func (v *Vector) Bytes(slot int) []byte {
	if v.U64[slot] == 0 && v.Default != nil {
		return v.Default
	}
	start, n := v.Items(slot)
	return v.data[start : start+n]
}

// Items returns the slots of the items of an array or map.
func (v *Vector) Items(slot int) (first, n int) {
	return int(v.U64[slot] >> 32), int(uint32(v.U64[slot]))
}

// zeroedBytes is about how much is zeroed at a time. Zeroing slots just before their use brings them into the processor's cache.
const zeroedBytes = 32 << 10

// zeroMore makes all slots up to len ready, and at most as many again, since some batches are reset for each row.
func (s *slots) zeroMore() {
	if s.len > s.cap {
		s.grow()
	}
	end := min(s.len+zeroedBytes/max(s.width, 1), 2*s.len, s.cap)
	for _, v := range s.vectors {
		v.zero(s.zeroed, end)
	}
	s.zeroed = end
}

func (s *slots) grow() {
	size := max(2*s.cap, s.len, 16)
	s.cap = size
	for i, v := range s.vectors {
		v.State = growSkewed(v.State, size, i*64)
		switch v.Kind.Width() {
		case 4:
			v.U32 = growSkewed(v.U32, size, i*16)
		case 8:
			v.U64 = growSkewed(v.U64, size, i*8)
		}
	}
}

// growSkewed starts a large array a little into its allocation. Otherwise one row's slots would all lie
// at one offset in their pages, and push each other out of the processor's cache.
func growSkewed[T any](old []T, size, skew int) []T {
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
	v.State[slot] = state
	if v.Kind == Struct {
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
	}
}

// Reset removes all rows, and keeps their memory for reuse.
func (b *Batch) Reset() {
	for _, s := range b.all {
		for _, v := range s.vectors {
			v.data = v.data[:1]
		}
		s.len, s.zeroed = 0, 0
	}
	b.size = 0
}

// Release removes all rows, and frees their memory.
func (b *Batch) Release() {
	for _, s := range b.all {
		for _, v := range s.vectors {
			v.U32, v.U64, v.State, v.data = nil, nil, nil, make([]byte, 1)
		}
		s.len, s.zeroed, s.cap = 0, 0, 0
	}
	b.size = 0
}

// WidestItem returns the most memory that one item of an array or map takes.
func (b *Batch) WidestItem() (bytes int) {
	for _, s := range b.all[1:] {
		bytes = max(bytes, s.width)
	}
	return bytes
}
