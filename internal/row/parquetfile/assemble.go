package parquetfile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/logplayer/logplayer/internal/row/column"
)

// An assembler is the inverse of a column.Shredder: it puts the values and levels of one leaf back into vectors.
type assembler struct {
	leaf  *leafColumn
	steps []step // from the top-level vector down to the leaf's
	slots []int32
	row   int
}

// A step is one vector on the way to a leaf.
type step struct {
	*column.Vector
	// present is the definition level from which the vector has a value. An array or map has an item from the next on.
	present uint8
	// repeats is the repetition level that begins another item of an array or map, and item is the number of its latest.
	repeats uint8
	item    int
}

// newAssembler returns nil for a leaf that the vector, which may be nil, has no field for.
func newAssembler(leaf *leafColumn, v *column.Vector, slots []int32) (*assembler, error) {
	a := &assembler{leaf: leaf, slots: slots, row: -1}
	var def, rep uint8
	for rest := leaf.elements; v != nil; {
		if rest[0].RepetitionType.V == format.Optional {
			def++
		}
		a.steps = append(a.steps, step{Vector: v, present: def, repeats: rep + 1})
		switch {
		case !v.Kind.Nested() && len(rest) == 1 && rep == leaf.maxRep:
			return a, nil
		case v.Kind == column.Struct && len(rest) > 1:
			rest = rest[1:]
			v = childNamed(v, rest[0].Name)
		case v.Kind > column.Struct && len(rest) > 2 && rest[1].RepetitionType.V == format.Repeated:
			rest, def, rep = rest[2:], def+1, rep+1
			if v.Kind == column.Map && !strings.HasPrefix(rest[0].Name, "key") {
				v = v.Children[1]
			} else {
				v = v.Children[0]
			}
		default:
			return nil, fmt.Errorf("it is not laid out as a %v is", v.Kind)
		}
	}
	return nil, nil
}

func childNamed(v *column.Vector, name string) *column.Vector {
	if i := slices.IndexFunc(v.Children, func(child *column.Vector) bool { return child.Name == name }); i >= 0 {
		return v.Children[i]
	}
	return nil
}

func (a *assembler) page(page column.Leaf) error {
	v := a.steps[len(a.steps)-1].Vector
	page, err := a.leaf.convert(page, v.Type)
	if err != nil {
		return err
	}
	next := 0
	for level := range page.Levels() {
		def, rep := a.leaf.maxDef, uint8(0)
		if page.Def != nil {
			def = page.Def[level]
		}
		if page.Rep != nil {
			rep = page.Rep[level]
		}
		if rep == 0 {
			a.row++
		}
		slot := int(a.slots[a.row])
		if slot >= 0 && len(a.steps) > 1 {
			slot, err = a.descend(slot, def, rep)
			if err != nil {
				return err
			}
		}
		if def < a.leaf.maxDef {
			continue
		}
		next++
		switch {
		case slot < 0:
			continue
		case page.Data != nil:
			v.SetBytes(slot, page.Bytes(next-1))
		case page.U32 != nil:
			v.U32[slot] = page.U32[next-1]
		default:
			v.U64[slot] = page.U64[next-1]
		}
		v.State[slot] = column.Set
	}
	return nil
}

// descend marks the nested values that a pair of levels says are there, and returns the leaf's slot if it gets that far.
func (a *assembler) descend(slot int, def, rep uint8) (int, error) {
	for i := range a.steps[:len(a.steps)-1] {
		s := &a.steps[i]
		if def < s.present {
			return -1, nil
		}
		s.State[slot] = column.Set
		switch {
		case s.Kind == column.Struct:
			continue
		case def == s.present: // it is empty
			return -1, nil
		case rep < s.repeats:
			s.item = 0
		case rep == s.repeats:
			s.item++
		}
		if _, n := s.Items(slot); s.item == n { // an earlier leaf of the same array has added them all
			if _, ok := s.AddItem(slot); !ok {
				return -1, column.ErrRowTooLarge
			}
		}
		first, _ := s.Items(slot)
		slot = first + s.item
	}
	return slot, nil
}

// convert returns a page with its values as a vector of a type holds them.
func (c *leafColumn) convert(page column.Leaf, to column.Type) (column.Leaf, error) {
	from := c.columnType()
	if c.element.ConvertedType.Valid && c.element.ConvertedType.V == deprecated.Decimal {
		from = column.Type{Kind: column.Decimal, Precision: int(c.element.Precision.V), Scale: int(c.element.Scale.V)}
	}
	switch {
	case page.Values() == 0:
	case from.Kind == column.Decimal && to.Kind == column.Decimal && from.Scale == to.Scale && page.Data != nil:
		return signExtended(page)
	case from.Kind == column.Decimal || from.Kind != to.Kind && column.Widens(from, to):
		if !column.Widens(from, to) {
			return page, fmt.Errorf("it is a %v, and not a %v", from, to)
		}
		return page.Widen(from, to), nil
	case to.Kind.HasBytes() != (page.Data != nil) || (to.Kind.Width() == 4) != (page.U32 != nil) || to.Kind == column.Decimal:
		return page, fmt.Errorf("its values are stored as %v, which a %v is not", c.physicalType(), to.Kind)
	case to.Kind.IsTime():
		c.toMicros(page.U64)
	}
	return page, nil
}

// signExtended gives each decimal of a page the 16 bytes that a vector has.
func signExtended(page column.Leaf) (column.Leaf, error) {
	wide := column.Leaf{Def: page.Def, Rep: page.Rep}
	padding := [2][]byte{make([]byte, decimalBytes), bytes.Repeat([]byte{0xff}, decimalBytes)}
	var value [decimalBytes]byte
	for i := range page.Values() {
		stored := page.Bytes(i)
		if len(stored) == 0 || len(stored) > decimalBytes {
			return page, errors.New("a decimal has the wrong size")
		}
		copy(value[:], padding[stored[0]>>7])
		copy(value[decimalBytes-len(stored):], stored)
		wide.AddBytes(value[:])
	}
	return wide, nil
}

func (c *leafColumn) toMicros(times []uint64) {
	timestamp, ok := c.element.LogicalType.Value.(*format.TimestampType)
	if !ok {
		return
	}
	for i, t := range times {
		switch timestamp.Unit.Value.(type) {
		case *format.MilliSeconds:
			times[i] = t * 1e3
		case *format.NanoSeconds:
			times[i] = uint64(int64(t) / 1e3)
		default:
			return
		}
	}
}
