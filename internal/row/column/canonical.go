package column

import "encoding/binary"

// AppendCanonical appends a form of a slot's value that is the same just if the values are, for vectors of one type.
// A null appends nothing, and neither does a null field of a struct. So the form outlasts fields that are added.
func (v *Vector) AppendCanonical(b []byte, slot int) []byte {
	if !v.Valid(slot) {
		return b
	}
	return v.AppendValue(append(binary.AppendUvarint(b, uint64(len(v.Name))+1), v.Name...), slot)
}

// AppendValue is AppendCanonical without the vector's name, for a slot that is not null.
func (v *Vector) AppendValue(b []byte, slot int) []byte {
	switch v.Kind {
	case Struct:
		for _, child := range v.Children {
			b = child.AppendCanonical(b, slot)
		}
	case Array, Map:
		b = v.appendItems(b, slot)
	default:
		number, data := v.at(slot)
		return append(binary.AppendUvarint(b, number+uint64(len(data))), data...)
	}
	return append(b, 0)
}

func (v *Vector) appendItems(b []byte, slot int) []byte {
	first, n := v.Items(slot)
	if v.Kind == Map {
		v.Children[0].dropDuplicateKeys(first, first+n)
	}
	for item := first; item < first+n; item++ {
		if v.Kind == Map && !v.Children[0].Valid(item) {
			continue
		}
		b = append(b, 1)
		for _, child := range v.Children {
			b = child.AppendCanonical(b, item)
		}
	}
	return b
}
