package column

import "slices"

// A Leaf is a primitive field as Parquet stores it: the values that are not null, and the definition and
// repetition levels that say where the nulls and items are. Either slice of levels is nil if all would be 0.
type Leaf struct {
	Def, Rep []uint8
	// Values are held as in a Vector. Data is nil if they are numbers.
	U32  []uint32
	U64  []uint64
	Data []byte
}

// Values counts the values that are not null.
func (l *Leaf) Values() int { return len(l.U32) + len(l.U64) }

// Levels counts the values, the nulls and the empty arrays and maps.
func (l *Leaf) Levels() int { return max(len(l.Def), l.Values()) }

// Bytes returns a value that is in Data.
func (l *Leaf) Bytes(i int) []byte {
	start := l.U64[i] >> 32
	return l.Data[start : start+uint64(uint32(l.U64[i]))]
}

// Size adds up the lengths of the leaf's values. It differs from len(Data), which may include other values, and
// may hold equal values only once.
func (l *Leaf) Size() (bytes int) {
	for i := 0; l.Data != nil && i < len(l.U64); i++ {
		bytes += int(uint32(l.U64[i]))
	}
	return bytes
}

// AddBytes adds a copy of a value.
func (l *Leaf) AddBytes(value []byte) {
	if l.Data == nil {
		l.Data = []byte{}
	}
	l.U64 = append(l.U64, makeRef(len(l.Data), len(value)))
	l.Data = append(l.Data, value...)
}

// Append adds a copy of another leaf of the same field.
func (l *Leaf) Append(more *Leaf) {
	l.Def = append(l.Def, more.Def...)
	l.Rep = append(l.Rep, more.Rep...)
	l.U32 = append(l.U32, more.U32...)
	shift := makeRef(len(l.Data), 0) // 0 for numbers, since they have no Data
	for _, n := range more.U64 {
		l.U64 = append(l.U64, n+shift)
	}
	if l.Data == nil {
		l.Data = slices.Clone(more.Data)
	} else {
		l.Data = append(l.Data, more.Data...)
	}
}
