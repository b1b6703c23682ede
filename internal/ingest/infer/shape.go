package infer

import (
	"errors"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/row/column"
)

const (
	// An object with more names than maxMembers has data for names. So has one with more than fewMembers, of which
	// the average object has less than a tenth.
	maxMembers = 500
	fewMembers = 20
	// maxShapes bounds memory.
	maxShapes = 4 * column.MaxFields
)

// The sorts of JSON value.
const (
	sawBoolean = 1 << iota
	sawNumber
	sawString
	sawArray
	sawObject
)

// A shape sums up the values at one path of the records.
type shape struct {
	name string
	// declared is the type that the file gives them, if it has a schema.
	declared    *column.Type
	seen        int
	isShapeless bool

	numbers numbers
	times   times
	item    *shape

	members               []*shape // in the order in which they appeared
	byName                map[string]*shape
	objects, memberValues int
	// lastObject is the parent's count of objects when this member was last seen.
	lastObject int
}

func (o *observer) member(parent *shape, name string) *shape {
	if parent.byName == nil {
		parent.byName = map[string]*shape{}
	}
	s := &shape{name: name}
	parent.members, parent.byName[name] = append(parent.members, s), s
	o.shapes++
	return s
}

func (o *observer) item(parent *shape) *shape {
	if parent.item == nil {
		parent.item = new(shape)
		o.shapes++
	}
	return parent.item
}

func (o *observer) declare(s *shape, t column.Type, depth int) {
	s.declared, s.times.areRuledOut = &t, !t.Kind.IsTime()
	switch {
	case t.JSON || t.Kind.Nested() && depth >= column.MaxDepth:
		s.isShapeless = true
	case t.Kind == column.Struct:
		for _, f := range t.Fields {
			o.declare(o.member(s, f.Name), f.Type, depth+1)
		}
	case t.Kind.Nested():
		o.declare(o.item(s), t.Fields[len(t.Fields)-1].Type, depth+1)
	}
}

// size counts the shapes below s.
func (s *shape) size() (n int) {
	for _, member := range s.members {
		n += 1 + member.size()
	}
	if s.item != nil {
		n += 2 + s.item.size() // a map's key is a field too
	}
	return n
}

// giveUp makes a shape's values JSON, and forgets what is below it.
func (o *observer) giveUp(s *shape) {
	o.shapes -= min(s.size(), o.shapes)
	s.isShapeless, s.members, s.byName, s.item = true, nil, nil, nil
}

var (
	jsonType   = column.Type{Kind: column.String, JSON: true}
	stringType = column.Type{Kind: column.String}
)

func (o *observer) columns() ([]column.Field, error) {
	if len(o.root.members) == 0 {
		return nil, errors.New("it has no record with a field")
	}
	if len(o.root.members) > column.MaxFields {
		return nil, column.ErrTooMany
	}
	for o.root.size() > column.MaxFields {
		o.giveUp(slices.MaxFunc(o.root.members, func(a, b *shape) int { return a.size() - b.size() }))
	}
	fields := o.fields(o.root)
	return fields, column.Check(fields)
}

func (o *observer) fields(s *shape) (fields []column.Field) {
	for _, member := range s.members {
		fields = append(fields, column.Field{Name: member.name, Type: o.typeOf(member)})
	}
	return fields
}

func (o *observer) typeOf(s *shape) column.Type {
	switch {
	case s.isShapeless:
	case s.declared != nil:
		return o.declaredTypeOf(s)
	case s.seen == 0 && !o.isText: // only JSON takes whatever a later file has there
	case s.seen == sawBoolean:
		return column.Type{Kind: column.Boolean}
	case s.seen == sawString:
		return s.times.columnType()
	case s.seen == sawNumber:
		if t, ok := s.numbers.columnType(); ok {
			return t
		}
	case s.seen == sawArray && s.item != nil:
		return column.ArrayOf(o.typeOf(s.item))
	case s.seen == sawObject && !s.hasDataForNames():
		return o.structOf(s)
	}
	if o.isText {
		return stringType
	}
	return jsonType
}

func (o *observer) declaredTypeOf(s *shape) column.Type {
	switch t := *s.declared; {
	case t.Kind == column.Struct:
		return o.structOf(s)
	case t.Kind == column.Array:
		return column.ArrayOf(o.typeOf(s.item))
	case t.Kind == column.Map:
		return column.MapOf(t.Fields[0].Type, o.typeOf(s.item))
	case t.Kind.IsTime() && s.times.areRuledOut:
		return stringType
	default:
		return t
	}
}

func (o *observer) structOf(s *shape) column.Type {
	fields := o.fields(s)
	if len(fields) == 0 || column.Check(fields) != nil {
		return jsonType
	}
	return column.StructOf(fields...)
}

func (s *shape) hasDataForNames() bool {
	isSparse := len(s.members) > fewMembers && 10*s.memberValues < s.objects*len(s.members)
	return isSparse || !slices.ContainsFunc(s.members, func(m *shape) bool { return strings.Trim(m.name, "0123456789-") != "" })
}
