package record

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/row/column"
)

type jsonDecoder struct {
	rescuer
	known    formatVectors
	root     *object
	objects  map[*column.Vector]*object
	postgres bool
	isTrial  bool // the record has not been acknowledged yet

	record  []byte
	input   bytes.Buffer
	tokens  jsontext.Decoder
	scratch []byte
}

// An object is the fields of a record or a struct.
type object struct {
	vectors, required []*column.Vector
	indexes           map[string]int
}

func newJSONDecoder(known formatVectors, postgres bool, r rescuer) *jsonDecoder {
	d := &jsonDecoder{rescuer: r, known: known, postgres: postgres, objects: map[*column.Vector]*object{}}
	d.root = d.plan(known[nil])
	return d
}

func (d *jsonDecoder) plan(vectors []*column.Vector) *object {
	o := &object{vectors: vectors, indexes: map[string]int{}}
	for i, v := range vectors {
		o.indexes[v.Member] = i
		if v.Required {
			o.required = append(o.required, v)
		}
		if v.Kind.Nested() {
			d.objects[v] = d.plan(d.known[v])
		}
	}
	return o
}

// The library's check for duplicate names is off, because this decoder notices a repeated column more cheaply.
var jsonOptions = jsontext.AllowDuplicateNames(true)

func (d *jsonDecoder) Decode(value []byte, row int) error {
	d.record, d.input = value, *bytes.NewBuffer(value)
	d.tokens.Reset(&d.input, jsonOptions)
	var err error
	if d.tokens.PeekKind() == '{' {
		err = d.object(d.root, row)
	} else {
		value, err = d.next()
		if err == nil {
			err = fmt.Errorf("a record must be a JSON object, not %s", describe(value))
		}
	}
	if err == nil && len(bytes.TrimSpace(d.record[d.tokens.InputOffset():])) > 0 {
		err = errTrailing
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		err = fmt.Errorf("it is not JSON: %w at byte %d", syntax.Err, syntax.ByteOffset+1)
	} else if errors.Is(err, io.EOF) {
		err = errors.New("it is empty, and not a JSON object")
	}
	return d.finish(row, err)
}

// errTrailing means that a value has more than one record.
var errTrailing = errors.New("more follows the record's end")

// next returns the next value as a slice of the record, which stays valid when the library reuses its buffer.
func (d *jsonDecoder) next() ([]byte, error) {
	value, err := d.tokens.ReadValue()
	end := int(d.tokens.InputOffset())
	return d.record[end-len(value) : end : end], err
}

// unquote returns a string's text, which is valid until the next call.
func (d *jsonDecoder) unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	d.scratch, _ = jsontext.AppendUnquote(d.scratch[:0], quoted) // ReadValue has checked it
	return d.scratch
}

// each calls f for each member or element of the object or array that comes next.
func (d *jsonDecoder) each(f func() error) error {
	_, err := d.tokens.ReadToken()
	for err == nil {
		if kind := d.tokens.PeekKind(); kind == '}' || kind == ']' || kind == 0 {
			_, err = d.tokens.ReadToken()
			return err
		}
		err = f()
	}
	return err
}

func (d *jsonDecoder) object(o *object, slot int) error {
	index := -1
	err := d.each(func() error {
		quoted, err := d.next()
		if err != nil {
			return err
		}
		name, known := d.unquote(quoted), true
		index++
		if index >= len(o.vectors) || o.vectors[index].Member != string(name) { // members usually come in the columns' order
			index, known = o.indexes[string(name)]
		}
		switch {
		case !known:
			return d.skipValue(string(name), errUnknown)
		case o.vectors[index].State[slot] != column.Unset:
			return inField(string(name), errors.New("it is there twice"))
		}
		return d.named(o.vectors[index], slot, func() string { return o.vectors[index].Member })
	})
	if err != nil {
		return err
	}
	return checkRequired(o.required, slot)
}

// skipValue rescues the next value, which fits no column. Without a rescue column, it fails with the given reason.
func (d *jsonDecoder) skipValue(name string, reason error) error {
	value, err := d.next()
	switch {
	case err != nil:
		return err
	case d.into == nil:
		return inField(name, reason)
	}
	d.rescueMember(name, value)
	return nil
}

func (d *jsonDecoder) named(v *column.Vector, slot int, name func() string) error {
	before := len(d.rescued)
	if err := d.value(v, slot); err != nil {
		return inField(name(), err)
	}
	if len(d.rescued) > before {
		d.prefixPaths(name(), before)
	}
	return nil
}

func (d *jsonDecoder) value(v *column.Vector, slot int) error {
	if v.Kind.Nested() {
		v.State[slot] = column.Set
		switch kind := d.tokens.PeekKind(); {
		case kind == '{' && v.Kind == column.Struct:
			return d.object(d.objects[v], slot)
		case kind == '{' && v.Kind == column.Map:
			return d.each(func() error { return d.entry(v, slot) })
		case kind == '[' && v.Kind == column.Array:
			return d.each(func() error { return d.element(v, slot) })
		}
	}
	value, err := d.next()
	if err != nil {
		return err
	}
	err = d.scalar(v, slot, value)
	switch {
	case err == nil:
	case d.canRescue(v):
		d.rescueValue(value)
		v.State[slot], err = column.Null, nil
	case !d.isTrial && errors.Is(err, column.ErrClockChange):
		return nil // the log has acknowledged it, so the zone's rules were different then
	}
	return err
}

func (d *jsonDecoder) element(v *column.Vector, slot int) error {
	item, ok := v.AddItem(slot)
	if !ok {
		return column.ErrRowTooLarge
	}
	return d.named(v.Children[0], item, func() string {
		_, n := v.Items(slot)
		return strconv.Itoa(n - 1)
	})
}

func (d *jsonDecoder) entry(v *column.Vector, slot int) error {
	item, ok := v.AddItem(slot)
	if !ok {
		return column.ErrRowTooLarge
	}
	key, err := d.next()
	if err != nil {
		return err
	}
	name := func() string { return string(d.unquote(key)) }
	value := key
	if bare := key[1 : len(key)-1]; v.Children[0].Kind <= column.Decimal && jsontext.Value(bare).IsValid() {
		value = bare // JSON has no other way to write a number or boolean as a key
	}
	if err := d.scalar(v.Children[0], item, value); err != nil {
		return d.skipValue(name(), fmt.Errorf("its key: %w", err))
	}
	return d.named(v.Children[1], item, name)
}
