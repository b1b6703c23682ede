package column

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unsafe"
)

// ErrMissingValue means that a row lacks a required value.
var ErrMissingValue = errors.New("a row does not fit the table")

// Dense reports whether a column is primitive and has a value in each of the rows. It may return false because of
// a null in a row between them.
func (v *Vector) Dense(rows []int32) bool { return !v.Kind.Nested() && v.allValid(rows) }

// allValid checks every slot from the first to the last of the given ones, including those in between, which is
// faster than picking them out.
func (v *Vector) allValid(slots []int32) bool {
	if len(slots) == 0 {
		return true
	}
	states := unsafe.Slice((*byte)(unsafe.SliceData(v.State)), len(v.State))[slots[0] : slots[len(slots)-1]+1]
	return bytes.IndexByte(states, byte(Null)) < 0 && (v.Implicit || bytes.IndexByte(states, byte(Unset)) < 0)
}

// A Shredder splits nested columns into leaves. Each leaf is valid until the next is made. The zero Shredder is
// ready to use.
type Shredder struct {
	buffers []*levelState // for each definition level
	leaf    Leaf
}

// A levelState holds the definition and repetition levels on the way down to a vector. All fields inside that
// vector share it. It has one step for each level that a leaf will have. A null or an empty array ends a step,
// whose definition level then stays below maxDef.
type levelState struct {
	def, rep       []uint8
	maxDef, maxRep uint8
	slots          []int32 // of the steps that have not ended, in ascending order
}

// Shred calls yield with each leaf of a column, in the order of its fields. The rows must be in ascending order. A
// Dense column may be treated as required.
func (s *Shredder) Shred(v *Vector, required bool, rows []int32, yield func(Leaf) error) error {
	return s.descend(v, required, levelState{def: s.buffer(0, len(rows)).def, slots: rows}, yield)
}

// buffer returns the reusable memory for a definition level, sized for a number of steps. Level 0 is never
// written, so its levels stay 0.
func (s *Shredder) buffer(level uint8, steps int) *levelState {
	for int(level) >= len(s.buffers) {
		s.buffers = append(s.buffers, new(levelState))
	}
	buf := s.buffers[level]
	buf.def = resized(buf.def, steps)
	return buf
}

func resized[T any](buf []T, n int) []T { return slices.Grow(buf[:0], n)[:n] }

func (s *Shredder) descend(v *Vector, required bool, w levelState, yield func(Leaf) error) (err error) {
	if !required {
		w = v.applyNulls(w, s.buffer(w.maxDef+1, len(w.def)))
	} else if !v.allValid(w.slots) && slices.ContainsFunc(w.slots, func(slot int32) bool { return !v.Valid(int(slot)) }) {
		return fmt.Errorf("%w: %q is required, and has no value", ErrMissingValue, v.Name)
	}
	if !v.Kind.Nested() {
		return yield(s.gather(v, w))
	} else if v.items != nil {
		w = v.applyRepeats(w, s.buffer(w.maxDef+1, 0))
	}
	for i := 0; err == nil && i < len(v.Children); i++ {
		err = s.descend(v.Children[i], v.Children[i].Required, w, yield)
	}
	return err
}

// applyNulls ends the steps whose slot is null, and raises the definition level of the others.
func (v *Vector) applyNulls(w levelState, buf *levelState) levelState {
	next := w
	next.def, next.maxDef = buf.def[:len(w.def)], w.maxDef+1
	if v.allValid(w.slots) {
		raise(next.def, w.def, w.maxDef)
		return next
	}
	buf.slots = resized(buf.slots, len(w.slots))
	valid := [...]uint8{Unset: count(v.Implicit), Set: 1, Null: 0}
	kept, seen := 0, 0
	for i, def := range w.def {
		if def == w.maxDef {
			slot := w.slots[seen]
			there := valid[v.State[slot]] // a branch here would often be mispredicted
			buf.slots[kept] = slot
			kept += int(there)
			def += there
			seen++
		}
		next.def[i] = def
	}
	next.slots = buf.slots[:kept]
	return next
}

// raise copies levels, and adds 1 to each that is the highest. It takes eight at a time.
func raise(to, from []uint8, highest uint8) {
	const ones, lowBits = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f
	for ; len(from) >= 8; to, from = to[8:], from[8:] {
		levels := binary.LittleEndian.Uint64(from)
		differences := levels ^ uint64(highest)*ones
		isHighest := ^(differences&lowBits + lowBits | differences) >> 7 & ones
		binary.LittleEndian.PutUint64(to, levels+isHighest)
	}
	for i, level := range from {
		to[i] = level + count(level == highest)
	}
}

func count(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}

// applyRepeats replaces each step of an array or map with one step for each of its items. It starts from levels that
// all stand for a further item, and corrects the first of each step. A loop over each one's items would often be mispredicted.
func (v *Vector) applyRepeats(w levelState, buf *levelState) levelState {
	buf.slots = v.appendItemSlots(buf.slots[:0], w.slots)
	hasDropped := v.Kind == Map && v.dropAllDuplicateKeys(w.slots)
	most := len(w.def) + len(buf.slots)
	buf.def, buf.rep = filled(buf.def, most, w.maxDef+1), filled(buf.rep, most, w.maxRep+1)
	defs, reps := buf.def, buf.rep
	steps, seen := 0, 0
	for i, def := range w.def {
		first, n := 0, 0
		if def == w.maxDef {
			first, n = v.Items(int(w.slots[seen]))
			seen++
		}
		if hasDropped {
			n = v.Children[0].countValid(first, first+n)
		}
		defs[steps], reps[steps] = def+count(n > 0), 0
		if w.rep != nil {
			reps[steps] = w.rep[i]
		}
		steps += max(n, 1)
	}
	if hasDropped {
		buf.slots = slices.DeleteFunc(buf.slots, func(item int32) bool { return !v.Children[0].Valid(int(item)) })
	}
	return levelState{defs[:steps], reps[:steps], w.maxDef + 1, w.maxRep + 1, buf.slots}
}

// appendItemSlots appends the slots of the items of some arrays or maps. Those of one mostly follow those of the one before.
func (v *Vector) appendItemSlots(items, slots []int32) []int32 {
	start, end := 0, 0
	for _, slot := range slots {
		first, n := v.Items(int(slot))
		if n > 0 && first != end {
			items, start, end = appendRange(items, start, end), first, first
		}
		end += n
	}
	return appendRange(items, start, end)
}

func appendRange(slots []int32, from, to int) []int32 {
	for slot := from; slot < to; slot++ {
		slots = append(slots, int32(slot))
	}
	return slots
}

func filled(buf []uint8, n int, level uint8) []uint8 {
	buf = append(slices.Grow(buf[:0], n), level)
	for len(buf) < n {
		buf = append(buf, buf[:min(len(buf), n-len(buf))]...)
	}
	return buf[:n]
}

func (v *Vector) countValid(from, to int) (n int) {
	for slot := from; slot < to; slot++ {
		n += int(count(v.Valid(slot)))
	}
	return n
}

func (s *Shredder) gather(v *Vector, w levelState) (leaf Leaf) {
	leaf.Rep = w.rep
	if w.maxDef > 0 {
		leaf.Def = w.def
	}
	if v.Kind.Width() == 4 {
		leaf.U32 = pick(&s.leaf.U32, v.U32, w.slots)
		return leaf
	}
	if v.Default != nil {
		v.fillDefault(w.slots)
	}
	leaf.U64 = pick(&s.leaf.U64, v.U64, w.slots)
	if v.Kind.HasBytes() {
		leaf.Data = v.data
	}
	return leaf
}

func (v *Vector) fillDefault(slots []int32) {
	ref := makeRef(len(v.data), len(v.Default))
	v.data = append(v.data, v.Default...)
	for _, slot := range slots {
		if v.U64[slot] == 0 {
			v.U64[slot] = ref
		}
	}
}

func pick[T any](buf *[]T, values []T, slots []int32) []T {
	if n := len(slots); n > 0 && int(slots[n-1]-slots[0]) == n-1 {
		return values[slots[0]:][:n]
	}
	picked := resized(*buf, len(slots))
	for i, slot := range slots {
		picked[i] = values[slot]
	}
	*buf = picked
	return picked
}

// dropAllDuplicateKeys reports whether any of some maps has a key that is null afterwards.
func (v *Vector) dropAllDuplicateKeys(slots []int32) (hasDropped bool) {
	for _, slot := range slots {
		first, n := v.Items(int(slot))
		if !v.Children[0].dropDuplicateKeys(first, first+n) {
			hasDropped = true
		}
	}
	return hasDropped
}

// dropDuplicateKeys keeps the last of any equal keys in one map, and makes the others null. It reports whether all
// the keys are still there.
func (v *Vector) dropDuplicateKeys(from, to int) (complete bool) {
	type key struct {
		number uint64
		text   string
	}
	var seen map[key]bool
	if to-from > 16 {
		seen = make(map[key]bool, to-from)
	}
	complete = true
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
			v.State[i], complete = Null, false
		}
	}
	return complete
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
