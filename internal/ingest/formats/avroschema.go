package formats

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/avro"

	"github.com/logplayer/logplayer/internal/row/column"
)

type avroSort uint8

const (
	avroScalar avroSort = iota
	avroUnion
	avroRecord
	avroArray
	avroMap
)

type avroSpeller func(out []byte, d *avroData) ([]byte, error)

// An avroNode says how to spell the values of a schema. The nodes of a record that contains itself form a cycle.
type avroNode struct {
	sort     avroSort
	typ      column.Type
	spell    avroSpeller // a scalar's
	children []*avroNode
	members  []string // the names of a record's children, as JSON
}

// An avroPlanner plans a named type anew for each use, since each may go to a column of another type.
type avroPlanner struct {
	named map[string]*avro.SchemaNode
	open  map[*avro.SchemaNode]*avroNode // the records that are being planned
	nodes int
}

func planAvro(root *avro.SchemaNode, to destination) (*avroNode, error) {
	if root.Type != "record" {
		return nil, fmt.Errorf("the Avro file holds values of the type %.40q, and not records", root.Type)
	}
	p := avroPlanner{named: map[string]*avro.SchemaNode{}, open: map[*avro.SchemaNode]*avroNode{}}
	return p.plan(root, "", to)
}

func fullName(namespace, name string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

func (p *avroPlanner) plan(s *avro.SchemaNode, namespace string, to destination) (*avroNode, error) {
	const maxNodes = 4 * maxCells // a few named types that use each other can stand for any number
	const nameBytes = 64          // the names that count as much as a node, since each use copies them
	p.nodes += 1 + (len(namespace)+len(s.Namespace)+len(s.Name)+len(s.Type))/nameBytes
	for _, f := range s.Fields {
		p.nodes += len(f.Name) / nameBytes
	}
	if p.nodes > maxNodes {
		return nil, fmt.Errorf("the Avro schema is %w of %d types", ErrTooLarge, maxNodes)
	}
	switch s.Type {
	case "record", "error", "enum", "fixed":
		p.named[fullName(s.Namespace, s.Name)] = s
	}
	switch s.Type {
	case "record", "error":
		return p.record(s, to)
	case "union":
		return p.union(s, namespace, to)
	case "array", "map":
		return p.collection(s, namespace, to)
	}
	if typ, spell := avroScalarOf(s, to); spell != nil {
		return &avroNode{typ: typ, spell: spell}, nil
	}
	for _, name := range []string{fullName(namespace, s.Type), s.Type} {
		if definition := p.named[name]; definition != nil {
			return p.plan(definition, namespace, to)
		}
	}
	return nil, damagedAvro(fmt.Errorf("its schema uses the type %.100q before defining it", s.Type))
}

func (p *avroPlanner) record(s *avro.SchemaNode, to destination) (*avroNode, error) {
	if outer := p.open[s]; outer != nil {
		return outer, nil
	}
	n := &avroNode{sort: avroRecord, typ: jsonType} // which is its type where it recurs
	p.open[s] = n
	defer delete(p.open, s)
	name := fullName(s.Namespace, s.Name)
	namespace := name[:max(strings.LastIndexByte(name, '.'), 0)]
	var fields []column.Field
	for i := range s.Fields {
		f := &s.Fields[i]
		child, err := p.plan(&f.Type, namespace, to.field(f.Name))
		if err != nil {
			return nil, err
		}
		n.children, n.members = append(n.children, child), append(n.members, memberName(f.Name))
		fields = append(fields, column.Field{Name: f.Name, Type: child.typ})
	}
	n.typ = column.StructOf(fields...)
	return n, nil
}

// union gives a value with no tag. Its type is JSON, unless one type holds every branch but null.
func (p *avroPlanner) union(s *avro.SchemaNode, namespace string, to destination) (*avroNode, error) {
	n := &avroNode{sort: avroUnion, typ: jsonType}
	var kinds []column.Kind
	for i := range s.Branches {
		child, err := p.plan(&s.Branches[i], namespace, to)
		if err != nil {
			return nil, err
		}
		n.children = append(n.children, child)
		if s.Branches[i].Type != "null" {
			n.typ, kinds = child.typ, append(kinds, child.typ.Kind)
		}
	}
	slices.Sort(kinds)
	switch {
	case slices.Equal(kinds, []column.Kind{column.Integer, column.Long}), slices.Equal(kinds, []column.Kind{column.Float, column.Double}):
		n.typ = typeOf(kinds[1])
	case len(kinds) > 1:
		n.typ = jsonType
	}
	return n, nil
}

func (p *avroPlanner) collection(s *avro.SchemaNode, namespace string, to destination) (*avroNode, error) {
	items := s.Items
	if s.Type == "map" {
		items = s.Values
	}
	item, err := p.plan(items, namespace, to.item())
	if err != nil {
		return nil, err
	}
	if s.Type == "map" {
		return &avroNode{sort: avroMap, typ: column.MapOf(typeOf(column.String), item.typ), children: []*avroNode{item}}, nil
	}
	return &avroNode{sort: avroArray, typ: column.ArrayOf(item.typ), children: []*avroNode{item}}, nil
}

// avroScalarOf returns no speller for the name of a type.
func avroScalarOf(s *avro.SchemaNode, to destination) (column.Type, avroSpeller) {
	switch s.Type {
	case "null":
		return jsonType, func(out []byte, _ *avroData) ([]byte, error) { return append(out, "null"...), nil }
	case "boolean":
		return typeOf(column.Boolean), avroFixed(1, spellBoolean)
	case "int", "long":
		return avroInteger(s)
	case "float":
		return typeOf(column.Float), avroFixed(4, floatSpeller(to))
	case "double":
		return typeOf(column.Double), avroFixed(8, floatSpeller(to))
	case "string":
		spell := textSpeller(to)
		return typeOf(column.String), func(out []byte, d *avroData) ([]byte, error) { return spell(out, d.take(d.long())) }
	case "enum":
		return typeOf(column.String), func(out []byte, d *avroData) ([]byte, error) {
			if i, ok := d.choice(len(s.Symbols)); ok {
				out = appendString(out, s.Symbols[i])
			}
			return out, nil
		}
	case "bytes":
		typ, spell := avroBytes(s, to)
		return typ, func(out []byte, d *avroData) ([]byte, error) { return spell(out, d.take(d.long())) }
	case "fixed":
		typ, spell := avroBytes(s, to)
		return typ, avroFixed(s.Size, spell)
	}
	return column.Type{}, nil
}

func avroFixed(size int, spell bytesSpeller) avroSpeller {
	return func(out []byte, d *avroData) ([]byte, error) {
		value := d.take(int64(size))
		if d.err != nil {
			return out, d.err
		}
		return spell(out, value)
	}
}

var avroTicks = map[string]time.Duration{"millis": time.Millisecond, "micros": time.Microsecond, "nanos": time.Nanosecond}

// avroInteger ignores a logical type that it does not know, as the specification asks.
func avroInteger(s *avro.SchemaNode) (column.Type, avroSpeller) {
	logical, isLocal := strings.CutPrefix(s.LogicalType, "local-")
	logical, unit, _ := strings.Cut(logical, "-")
	kind := column.Long
	switch tick := avroTicks[unit]; {
	case s.LogicalType == "date" && s.Type == "int":
		return typeOf(column.Date), func(out []byte, d *avroData) ([]byte, error) { return appendDate(out, d.long()), nil }
	case logical == "time" && tick != 0:
		return typeOf(column.String), func(out []byte, d *avroData) ([]byte, error) { return appendTimeOfDay(out, d.long(), tick) }
	case logical == "timestamp" && tick != 0 && s.Type == "long":
		kind = column.Timestamp
		if isLocal {
			kind = column.TimestampNTZ
		}
		return typeOf(kind), func(out []byte, d *avroData) ([]byte, error) {
			return appendTimestamp(out, timeAt(d.long(), tick), kind), nil
		}
	case s.Type == "int":
		kind = column.Integer
	}
	return typeOf(kind), func(out []byte, d *avroData) ([]byte, error) { return strconv.AppendInt(out, d.long(), 10), nil }
}

func avroBytes(s *avro.SchemaNode, to destination) (column.Type, bytesSpeller) {
	switch {
	case s.LogicalType == "decimal" && s.Precision > 0:
		return decimalType(s.Precision, s.Scale), func(out, b []byte) ([]byte, error) { return appendDecimal(out, b, s.Scale, to) }
	case s.LogicalType == "big-decimal" && s.Type == "bytes": // each value has its own scale
		return typeOf(column.String), func(out, b []byte) ([]byte, error) {
			parts := avroData{bytes: b}
			unscaled := parts.take(parts.long())
			scale := parts.long()
			if parts.err != nil {
				return out, parts.err
			}
			return appendDecimal(out, unscaled, int(scale), to)
		}
	case s.LogicalType == "uuid" && s.Type == "fixed" && s.Size == len(uuid.UUID{}) && !to.is(column.Binary):
		return typeOf(column.String), spellUUID
	case s.LogicalType == "duration" && s.Type == "fixed" && s.Size == 12:
		return intervalType, spellInterval
	}
	return typeOf(column.Binary), func(out, b []byte) ([]byte, error) { return appendBinary(out, b, to) }
}
