package column

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unsafe"
)

// ErrUnfit marks rows that lack a required value.
var ErrUnfit = errors.New("a row does not fit the table")

// Dense reports whether a column is primitive, and has a value in each of some rows.
func (v *Vector) Dense(rows []int32) bool { return !v.Kind.Nested() && v.validAcross(rows) }

// validAcross looks at every slot from the first of some to the last.
func (v *Vector) validAcross(slots []int32) bool {
	if len(slots) == 0 {
		return true
	}
	states := unsafe.Slice((*byte)(unsafe.SliceData(v.State)), len(v.State))[slots[0] : slots[len(slots)-1]+1]
	return bytes.IndexByte(states, byte(Null)) < 0 && (v.Implicit || bytes.IndexByte(states, byte(Unset)) < 0)
}

// A Shredder makes leaves, each of which lasts until the next. The zero Shredder is ready.
type Shredder struct {
	rooms []*walk // for each definition level
	leaf  Leaf
}

// A walk is the way down to a vector, which all that lie within it share. It has a step for each
// level that a leaf will have. A null or an empty array ends a step, and leaves it below maxDef.
type walk struct {
	def, rep       []uint8
	maxDef, maxRep uint8
	slots          []int32 // of the steps that have not ended, rising
}

// Shred gives each leaf of a column in the order of its fields, for some rows, which must rise. A
// Dense column may be taken as required.
func (s *Shredder) Shred(v *Vector, required bool, rows []int32, take func(Leaf) error) error {
	return s.descend(v, required, walk{def: s.room(0, len(rows)).def, slots: rows}, take)
}

// room returns what has been used for a level before, with so many steps. Those of level 0 stay 0.
func (s *Shredder) room(level uint8, steps int) *walk {
	for int(level) >= len(s.rooms) {
		s.rooms = append(s.rooms, new(walk))
	}
	room := s.rooms[level]
	room.def = resized(room.def, steps)
	return room
}

func resized[T any](room []T, n int) []T { return slices.Grow(room[:0], n)[:n] }

func (s *Shredder) descend(v *Vector, required bool, w walk, take func(Leaf) error) (err error) {
	if !required {
		w = v.enter(w, s.room(w.maxDef+1, len(w.def)))
	} else if !v.validAcross(w.slots) && slices.ContainsFunc(w.slots, func(slot int32) bool { return !v.Valid(int(slot)) }) {
		return fmt.Errorf("%w: %q is required, and has no value", ErrUnfit, v.Name)
	}
	if !v.Kind.Nested() {
		return take(s.gather(v, w))
	} else if v.items != nil {
		w = v.expand(w, s.room(w.maxDef+1, 0))
	}
	for i := 0; err == nil && i < len(v.Children); i++ {
		err = s.descend(v.Children[i], v.Children[i].Required, w, take)
	}
	return err
}

// enter ends the steps whose slot is null, and takes the others one level down.
func (v *Vector) enter(w walk, room *walk) walk {
	next := w
	next.def, next.maxDef = room.def[:len(w.def)], w.maxDef+1
	if v.validAcross(w.slots) {
		for i, def := range w.def {
			next.def[i] = def + count(def == w.maxDef)
		}
		return next
	}
	room.slots = resized(room.slots, len(w.slots))
	valid, kept, seen := [...]uint8{Unset: count(v.Implicit), Set: 1, Null: 0}, 0, 0
	for i, def := range w.def {
		if def == w.maxDef {
			slot := w.slots[seen]
			there := valid[v.State[slot]] // a branch here would often be mispredicted
			room.slots[kept], kept, seen, def = slot, kept+int(there), seen+1, def+there
		}
		next.def[i] = def
	}
	next.slots = room.slots[:kept]
	return next
}

func count(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}

// expand replaces each step with one for each of its items.
func (v *Vector) expand(w walk, room *walk) walk {
	most := len(w.def)
	for _, slot := range w.slots {
		most += int(uint32(v.U64[slot]))
	}
	room.def, room.rep, room.slots = resized(room.def, most), resized(room.rep, most), resized(room.slots, most)
	defs, reps, slots, steps, kept, seen := room.def, room.rep, room.slots, 0, 0, 0
	for i, def := range w.def {
		start, rep := steps, uint8(0)
		if w.rep != nil {
			rep = w.rep[i]
		}
		if def == w.maxDef {
			first, n := v.Items(int(w.slots[seen]))
			seen++
			whole := v.Kind == Array || v.Children[0].dropRepeats(first, first+n)
			for item := first; item < first+n; item++ {
				if whole || v.Children[0].Valid(item) {
					slots[kept], defs[steps], reps[steps], kept, steps = int32(item), def+1, w.maxRep+1, kept+1, steps+1
				}
			}
		}
		reps[start] = rep
		if steps == start {
			defs[start], steps = def, steps+1
		}
	}
	return walk{defs[:steps], reps[:steps], w.maxDef + 1, w.maxRep + 1, slots[:kept]}
}

func (s *Shredder) gather(v *Vector, w walk) (leaf Leaf) {
	leaf.Rep = w.rep
	if w.maxDef > 0 {
		leaf.Def = w.def
	}
	if v.Kind.Width() == 4 {
		leaf.U32 = pick(&s.leaf.U32, v.U32, w.slots)
		return leaf
	}
	if v.Default != nil {
		v.placeDefault(w.slots)
	}
	leaf.U64 = pick(&s.leaf.U64, v.U64, w.slots)
	if v.Kind.HasBytes() {
		leaf.Data = v.data
	}
	return leaf
}

func (v *Vector) placeDefault(slots []int32) {
	place := placeOf(len(v.data), len(v.Default))
	v.data = append(v.data, v.Default...)
	for _, slot := range slots {
		if v.U64[slot] == 0 {
			v.U64[slot] = place
		}
	}
}

func pick[T any](room *[]T, values []T, slots []int32) []T {
	if n := len(slots); n > 0 && int(slots[n-1]-slots[0]) == n-1 {
		return values[slots[0]:][:n]
	}
	picked := resized(*room, len(slots))
	for i, slot := range slots {
		picked[i] = values[slot]
	}
	*room = picked
	return picked
}

// dropRepeats leaves the last of equal keys in one map, and makes the others null. It reports
// whether all the keys are still there.
func (v *Vector) dropRepeats(from, to int) (whole bool) {
	type key struct {
		number uint64
		text   string
	}
	var seen map[key]bool
	if to-from > 16 {
		seen = make(map[key]bool, to-from)
	}
	whole = true
	for i := to - 1; i >= from; i-- {
		gone := !v.Valid(i)
		if seen != nil && !gone {
			number, text := v.at(i)
			k := key{number, string(text)}
			gone, seen[k] = seen[k], true
		}
		for j := i + 1; seen == nil && j < to && !gone; j++ {
			gone = v.same(i, j) && v.Valid(j)
		}
		if gone {
			v.State[i], whole = Null, false
		}
	}
	return whole
}

func (v *Vector) same(i, j int) bool {
	switch {
	case v.U32 != nil:
		return v.U32[i] == v.U32[j]
	case v.Kind.HasBytes():
		return bytes.Equal(v.Bytes(i), v.Bytes(j))
	}
	return v.U64[i] == v.U64[j]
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
