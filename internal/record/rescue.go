package record

import (
	"errors"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/column"
)

var (
	errUnknown = errors.New("the table has no such column")
	errMissing = errors.New("it is required, and has no value")
)

// A rescuer gathers what one record has that fits no column.
type rescuer struct {
	into    *column.Vector // nil if the table has no rescue column
	rescued []member
	buffer  []byte
}

// A member's path is a JSON pointer, and grows as the decoder comes back up.
type member struct {
	path  string
	value []byte // JSON
}

// spares reports whether a value that does not fit a vector may be rescued.
func (r *rescuer) spares(v *column.Vector) bool { return r.into != nil && !v.Required }

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// within puts what was rescued since a point under a name.
func (r *rescuer) within(name string, since int) {
	for i := since; i < len(r.rescued); i++ {
		r.rescued[i].path = "/" + pointerEscapes.Replace(name) + r.rescued[i].path
	}
}

func (r *rescuer) keep(name string, value []byte) {
	r.rescued = append(r.rescued, member{value: value})
	r.within(name, len(r.rescued)-1)
}

// finish ends a record.
func (r *rescuer) finish(row int, err error) error {
	if len(r.rescued) == 0 {
		return err
	}
	b, separator := r.buffer[:0], byte('{')
	for _, m := range r.rescued {
		b, _ = jsontext.AppendQuote(append(b, separator), m.path[1:]) // the decoders let only UTF-8 through
		b, separator = append(append(b, ':'), m.value...), ','
	}
	r.buffer = append(b, '}')
	setBytes(r.into, row, r.buffer)
	clear(r.rescued)
	r.rescued = r.rescued[:0]
	return err
}

func checkRequired(required []*column.Vector, slot int) error {
	for _, v := range required {
		if !v.Valid(slot) {
			return inField(v.Name, errMissing)
		}
	}
	return nil
}

func setBytes(v *column.Vector, slot int, value []byte) {
	v.SetBytes(slot, value)
	v.State[slot] = column.Set
}
