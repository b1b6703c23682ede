package column

import "slices"

// A Leaf is a primitive field as Parquet stores it: the values that are there, and levels that say
// where nulls and items lie. Either kind of level is nil if it could only be 0.
type Leaf struct {
	Def, Rep []uint8
	// Values are held as in a Vector. Data is nil if they are numbers.
	U32  []uint32
	U64  []uint64
	Data []byte
}

// Values counts those that are there.
func (l *Leaf) Values() int { return len(l.U32) + len(l.U64) }

// Levels counts the values, the nulls and the empty arrays and maps.
func (l *Leaf) Levels() int { return max(len(l.Def), l.Values()) }

// Bytes returns a value that is in Data.
func (l *Leaf) Bytes(i int) []byte {
	start := l.U64[i] >> 32
	return l.Data[start : start+uint64(uint32(l.U64[i]))]
}

// Size adds up the lengths of the values that are in Data. That may have others too, and equal values only once.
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
	l.U64, l.Data = append(l.U64, placeOf(len(l.Data), len(value))), append(l.Data, value...)
}

// Append adds a copy of another leaf of the same field.
func (l *Leaf) Append(more *Leaf) {
	l.Def, l.Rep, l.U32 = append(l.Def, more.Def...), append(l.Rep, more.Rep...), append(l.U32, more.U32...)
	shift := placeOf(len(l.Data), 0) // which is 0 for numbers
	for _, n := range more.U64 {
		l.U64 = append(l.U64, n+shift)
	}
	if l.Data == nil {
		l.Data = slices.Clone(more.Data)
	} else {
		l.Data = append(l.Data, more.Data...)
	}
}
