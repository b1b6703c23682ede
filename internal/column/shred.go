package column

import (
	"bytes"
	"fmt"
	"slices"
)

// A Leaf is some of a primitive field as Parquet stores it: the values that are there, and levels
// that say where nulls and items lie. Either kind of level is nil if it could only be 0.
type Leaf struct {
	Def, Rep []int16
	U32      []uint32
	U64      []uint64
	Bytes    [][]byte
}

// A Path leads from a column down to a primitive field.
type Path []*Vector

// Paths returns those of a column, in the order of its fields.
func (v *Vector) Paths() (paths []Path) {
	if !v.Kind.Nested() {
		return []Path{{v}}
	}
	for _, child := range v.Children {
		for _, rest := range child.Paths() {
			paths = append(paths, append(Path{v}, rest...))
		}
	}
	return paths
}

// Last returns the primitive field.
func (p Path) Last() *Vector { return p[len(p)-1] }

// Dense reports whether a column is primitive, and has a value in each of the batch's rows.
func (v *Vector) Dense() bool {
	states := v.State[:v.batch.Len()]
	return !v.Kind.Nested() && !slices.Contains(states, Null) && (v.Implicit || !slices.Contains(states, Unset))
}

// A Shredder makes leaves, each of which lasts until the next. The zero Shredder is ready.
type Shredder struct {
	walk, spare walk
	leaf        Leaf
}

// A walk is the way down a path so far. It has a step for each level that the leaf will have.
type walk struct {
	slots    []int32 // -1 once a null or an empty array has ended the step
	def, rep []int16
}

// Run returns the leaf, with no levels, for a run of rows of a Dense column.
func (s *Shredder) Run(v *Vector, from, to int) Leaf {
	switch {
	case v.Kind.HasBytes():
		s.leaf.Bytes = s.leaf.Bytes[:0]
		for row := from; row < to; row++ {
			s.leaf.Bytes = append(s.leaf.Bytes, v.Bytes(row))
		}
		return Leaf{Bytes: s.leaf.Bytes}
	case v.Kind.Width() == 4:
		return Leaf{U32: v.U32[from:to]}
	}
	return Leaf{U64: v.U64[from:to]}
}

// Shred returns the leaf at the end of a path, for some rows.
func (s *Shredder) Shred(path Path, rows []int32) (leaf Leaf, err error) {
	w := &s.walk
	w.slots, w.def, w.rep = append(w.slots[:0], rows...), zeroed(w.def, len(rows)), zeroed(w.rep, len(rows))
	depth, optional := int16(0), false
	for _, v := range path {
		if err := v.enter(w); err != nil {
			return leaf, err
		}
		if optional = optional || !v.Required; v.items != nil {
			depth, optional = depth+1, true
			s.walk, s.spare = v.expand(s.walk, s.spare, depth), s.walk
		}
	}
	if leaf = s.gather(path.Last()); optional {
		leaf.Def = w.def
	}
	if depth > 0 {
		leaf.Rep = w.rep
	}
	return leaf, nil
}

func zeroed(levels []int16, n int) []int16 { return append(levels[:0], make([]int16, n)...) }

// enter ends the steps whose slot is null, and takes the others one level down.
func (v *Vector) enter(w *walk) error {
	def := w.def[:len(w.slots)]
	for i, slot := range w.slots {
		switch {
		case slot < 0:
		case !v.Valid(int(slot)) && v.Required:
			return fmt.Errorf("%q is required, and has no value", v.Name)
		case !v.Valid(int(slot)):
			w.slots[i] = -1
		case !v.Required:
			def[i]++
		}
	}
	return nil
}

// expand replaces each step with one for each of its items, in the room of an old walk.
func (v *Vector) expand(w, room walk, depth int16) walk {
	slots, defs, reps := room.slots[:0], room.def[:0], room.rep[:0]
	for i, slot := range w.slots {
		def, rep, before := w.def[i], w.rep[i], len(slots)
		if slot >= 0 {
			first, n := v.Items(int(slot))
			if v.Kind == Map && n > 1 {
				v.Children[0].dropRepeats(first, first+n)
			}
			for item := first; item < first+n; item++ {
				if v.Kind == Array || v.Children[0].Valid(item) {
					slots, defs, reps, rep = append(slots, int32(item)), append(defs, def+1), append(reps, rep), depth
				}
			}
		}
		if len(slots) == before {
			slots, defs, reps = append(slots, -1), append(defs, def), append(reps, rep)
		}
	}
	return walk{slots, defs, reps}
}

func (s *Shredder) gather(v *Vector) Leaf {
	switch {
	case v.Kind.HasBytes():
		values := s.leaf.Bytes[:0]
		for _, slot := range s.walk.slots {
			if slot >= 0 {
				values = append(values, v.Bytes(int(slot)))
			}
		}
		s.leaf.Bytes = values
		return Leaf{Bytes: values}
	case v.Kind.Width() == 4:
		s.leaf.U32 = pick(s.leaf.U32[:0], v.U32, s.walk.slots)
		return Leaf{U32: s.leaf.U32}
	}
	s.leaf.U64 = pick(s.leaf.U64[:0], v.U64, s.walk.slots)
	return Leaf{U64: s.leaf.U64}
}

func pick[T any](picked, values []T, slots []int32) []T {
	for _, slot := range slots {
		if slot >= 0 {
			picked = append(picked, values[slot])
		}
	}
	return picked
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
	case v.Kind.HasBytes():
		return 0, v.Bytes(slot)
	}
	return v.U64[slot], nil
}
