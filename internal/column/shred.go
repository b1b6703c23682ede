package column

import (
	"bytes"
	"fmt"
	"slices"
)

// A Leaf is one primitive field as Parquet stores it: the values that are there, and levels that
// say where nulls and items lie. Either kind of level is nil if it could only be 0.
type Leaf struct {
	Def, Rep []int16
	U32      []uint32
	U64      []uint64
	Bytes    [][]byte
}

// A walk is the way down to a leaf so far. It has a step for each level that the leaf will have.
type walk struct {
	slots    []int32 // -1 once a null or an empty array has ended the step
	def, rep []int16
	depth    int16 // of arrays and maps
}

// Shred returns the leaves of a column for some rows, or with nil for its first n. They may alias the
// batch. A primitive column that has no null comes back as a required field, which needs no levels.
func (v *Vector) Shred(rows []int32, n int) (Field, []Leaf, error) {
	if rows == nil && !v.Kind.Nested() && v.allValid(n) {
		f := v.Field
		f.Required = true
		return f, []Leaf{v.first(n)}, nil
	}
	if rows == nil {
		rows = make([]int32, n)
		for i := range rows {
			rows[i] = int32(i)
		}
	}
	leaves, err := v.shred(walk{slots: rows}, nil)
	return v.Field, leaves, err
}

func (v *Vector) allValid(n int) bool {
	return !slices.Contains(v.State[:n], Null) && (v.Implicit || !slices.Contains(v.State[:n], Unset))
}

func (v *Vector) first(n int) Leaf {
	switch v.Kind.Width() {
	case 4:
		return Leaf{U32: v.U32[:n]}
	case 8:
		return Leaf{U64: v.U64[:n]}
	}
	return Leaf{Bytes: v.withDefault(v.Bytes[:n])}
}

func (v *Vector) withDefault(values [][]byte) [][]byte {
	for i := 0; v.Default != nil && i < len(values); i++ {
		if values[i] == nil {
			values[i] = v.Default
		}
	}
	return values
}

func (v *Vector) shred(w walk, leaves []Leaf) (_ []Leaf, err error) {
	if w, err = v.enter(w); err != nil {
		return nil, err
	}
	switch v.Kind {
	case Array, Map:
		w = v.expand(w)
	case Struct:
	default:
		return append(leaves, Leaf{w.def, w.rep, gather(v.U32, w.slots), gather(v.U64, w.slots), v.withDefault(gather(v.Bytes, w.slots))}), nil
	}
	for _, child := range v.Children {
		if leaves, err = child.shred(w, leaves); err != nil {
			return nil, err
		}
	}
	return leaves, nil
}

// enter ends the steps whose slot is null, and takes the others one level down.
func (v *Vector) enter(w walk) (walk, error) {
	if v.Required {
		if slices.ContainsFunc(w.slots, func(slot int32) bool { return slot >= 0 && !v.Valid(int(slot)) }) {
			return w, fmt.Errorf("%q is required, and has no value", v.Name)
		}
		return w, nil
	}
	def, shared := make([]int16, len(w.slots)), true
	copy(def, w.def)
	for i, slot := range w.slots {
		if slot >= 0 && v.Valid(int(slot)) {
			def[i]++
		} else if slot >= 0 {
			if shared {
				w.slots, shared = slices.Clone(w.slots), false
			}
			w.slots[i] = -1
		}
	}
	w.def = def
	return w, nil
}

// expand replaces each step with one for each of its items.
func (v *Vector) expand(w walk) walk {
	size := len(w.slots)
	for _, slot := range w.slots {
		if slot >= 0 {
			_, n := v.Items(int(slot))
			size += max(n-1, 0)
		}
	}
	next := walk{make([]int32, 0, size), make([]int16, 0, size), make([]int16, 0, size), w.depth + 1}
	add := func(slot int, def, rep int16) {
		next.slots, next.def, next.rep = append(next.slots, int32(slot)), append(next.def, def), append(next.rep, rep)
	}
	for i, slot := range w.slots {
		def, rep, before := level(w.def, i), level(w.rep, i), len(next.slots)
		if slot >= 0 {
			first, n := v.Items(int(slot))
			if v.Kind == Map && n > 1 {
				v.Children[0].dropRepeats(first, first+n)
			}
			for item := first; item < first+n; item++ {
				if v.Kind == Array || v.Children[0].Valid(item) {
					add(item, def+1, rep)
					rep = next.depth
				}
			}
		}
		if len(next.slots) == before {
			add(-1, def, rep)
		}
	}
	return next
}

func level(levels []int16, i int) int16 {
	if levels == nil {
		return 0
	}
	return levels[i]
}

// dropRepeats leaves the last of equal keys in one map, and makes the others null.
func (v *Vector) dropRepeats(from, to int) {
	type key struct {
		number uint64
		text   string
	}
	var seen map[key]bool
	if to-from > 16 {
		seen = make(map[key]bool, to-from)
	}
	for i := to - 1; i >= from; i-- {
		if !v.Valid(i) {
			continue
		}
		repeated := false
		number, text := v.at(i)
		if seen != nil {
			k := key{number, string(text)}
			repeated, seen[k] = seen[k], true
		}
		for j := i + 1; seen == nil && j < to && !repeated; j++ {
			n, t := v.at(j)
			repeated = n == number && bytes.Equal(t, text) && v.Valid(j)
		}
		if repeated {
			v.State[i] = Null
		}
	}
}

func (v *Vector) at(slot int) (number uint64, text []byte) {
	switch {
	case v.U32 != nil:
		return uint64(v.U32[slot]), nil
	case v.U64 != nil:
		return v.U64[slot], nil
	case v.Bytes[slot] == nil:
		return 0, v.Default
	}
	return 0, v.Bytes[slot]
}

func gather[T any](values []T, slots []int32) []T {
	if values == nil {
		return nil
	}
	gathered := make([]T, 0, len(slots))
	for _, slot := range slots {
		if slot >= 0 {
			gathered = append(gathered, values[slot])
		}
	}
	return gathered
}
