package record

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/row/column"
)

var (
	errUnknown = errors.New("the table has no such column")
	errMissing = errors.New("it is required, and has no value")
)

// A rescuer collects the fields and values of one record that fit no column.
type rescuer struct {
	into    *column.Vector // nil if the table has no rescue column
	rescued []member
	size    int // of the members, including those dropped for being over maxRescued
	buffer  []byte
}

// maxRescued bounds what one record's members take in memory. Their paths can be far longer than the record.
const (
	maxRescued  = 2 * limit.Entry
	memberBytes = 48
)

var errRescued = fmt.Errorf("its rescued fields and their paths are over the limit of %s", limit.Size(maxRescued))

// A member is one rescued value. Its path is a JSON pointer, which is built from the end as the decoder returns
// from nested values.
type member struct {
	path  string
	value []byte // JSON
}

// canRescue reports whether a value that does not fit a vector may be rescued.
func (r *rescuer) canRescue(v *column.Vector) bool { return r.into != nil && !v.Required }

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// prefixPaths puts a name at the front of the paths of the members from index since on.
func (r *rescuer) prefixPaths(name string, since int) {
	step := "/" + pointerEscapes.Replace(name)
	for i := since; i < len(r.rescued) && r.size <= maxRescued; i++ {
		r.rescued[i].path = step + r.rescued[i].path
		r.size += len(step)
	}
}

// rescueValue rescues a value with an empty path, which prefixPaths fills in later.
func (r *rescuer) rescueValue(value []byte) {
	r.size += memberBytes + len(value)
	if r.size <= maxRescued {
		r.rescued = append(r.rescued, member{value: value})
	}
}

func (r *rescuer) rescueMember(name string, value []byte) {
	before := len(r.rescued)
	r.rescueValue(value)
	r.prefixPaths(name, before)
}

// finish stores what was rescued from a record in its row, and resets the rescuer.
func (r *rescuer) finish(row int, err error) error {
	if r.size == 0 {
		return err
	}
	defer func() { r.rescued, r.size = nil, 0 }()
	if r.size > maxRescued {
		err = cmp.Or(err, errRescued)
	}
	if err != nil {
		return err
	}
	b, separator := r.buffer[:0], byte('{')
	for _, m := range r.rescued {
		b, _ = jsontext.AppendQuote(append(b, separator), m.path[1:]) // the decoders let only UTF-8 through
		b = append(append(b, ':'), m.value...)
		separator = ','
	}
	r.buffer = b
	setBytes(r.into, row, append(b, '}'))
	return nil
}

func checkRequired(required []*column.Vector, slot int) error {
	for _, v := range required {
		if !v.Valid(slot) {
			return inField(v.Member, errMissing)
		}
	}
	return nil
}

func setBytes(v *column.Vector, slot int, value []byte) {
	v.SetBytes(slot, value)
	v.State[slot] = column.Set
}
