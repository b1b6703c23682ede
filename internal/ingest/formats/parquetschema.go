package formats

import (
	"errors"
	"fmt"
	"strings"

	"github.com/parquet-go/parquet-go/format"

	"github.com/logplayer/logplayer/internal/row/column"
)

// A parquetNode is a leaf, a struct, a list with one child, or a map with a key and a value.
type parquetNode struct {
	member   string // its name in a struct, as JSON
	typ      column.Type
	children []*parquetNode
	leaves   []*parquetColumn // all that are below it, or its own
	// levels has the definition level from which it is not null and, for a list or map, the repetition level of its items.
	levels
}

type levels struct{ definition, repetition int }

func (l levels) ofItems() levels { return levels{l.definition + 1, l.repetition + 1} }

// A schemaNode is an element of a footer's schema, with its children.
type schemaNode struct {
	*format.SchemaElement
	path     string
	children []schemaNode
}

func (s schemaNode) isRepeated() bool { return s.RepetitionType.V == format.Repeated }

// cutTree removes a node from the front of a schema, which lists them depth first.
func cutTree(elements *[]format.SchemaElement, parent string, depth int) schemaNode {
	const maxDepth = 100
	if depth > maxDepth {
		panic(fmt.Errorf("its schema is nested deeper than %d", maxDepth))
	}
	s := schemaNode{SchemaElement: &(*elements)[0]}
	*elements = (*elements)[1:]
	if depth > 0 {
		s.path = fmt.Sprintf("%.100s", strings.TrimPrefix(parent+"."+s.Name, "."))
	}
	for range s.NumChildren.V {
		s.children = append(s.children, cutTree(elements, s.path, depth+1))
	}
	return s
}

// plan panics if the schema is damaged, or has what cannot be read.
func (p *parquetReader) plan(elements []format.SchemaElement, to destination) *parquetNode {
	if len(elements) > maxCells {
		panic(fmt.Errorf("the Parquet file has %d fields, which is %w of %d", len(elements), ErrTooLarge, maxCells))
	}
	root := cutTree(&elements, "", 0)
	if len(root.children) == 0 || len(elements) > 0 {
		panic(errors.New("its schema has no columns, or is damaged"))
	}
	return p.planStruct(root, levels{}, to)
}

func (p *parquetReader) planField(s schemaNode, parent levels, to destination) *parquetNode {
	switch s.RepetitionType.V {
	case format.Repeated: // a list as protobuf's writers have it, with no group around it
		return listOf(parent, p.planValue(s, parent.ofItems(), to.item()))
	case format.Optional:
		parent.definition++
	}
	return p.planValue(s, parent, to)
}

// planValue is for a node whose own repetition is already counted in the levels. It follows the specification's rules for
// the lists and maps of older writers too.
func (p *parquetReader) planValue(s schemaNode, at levels, to destination) *parquetNode {
	if s.children == nil {
		return p.planLeaf(s, at, to)
	}
	repeated := s.children[0]
	isCollection := len(s.children) == 1 && repeated.isRepeated()
	switch logicalTypeOf(s.SchemaElement).(type) {
	case *format.VariantType:
		panic(fmt.Errorf("column %q is a variant. Write it as JSON text", s.path))
	case *format.MapType:
		if isCollection && len(repeated.children) == 2 {
			key, value := p.planField(repeated.children[0], at.ofItems(), destination{}), p.planField(repeated.children[1], at.ofItems(), to.item())
			keyType := key.typ
			if keyType.Kind > column.Long {
				keyType = typeOf(column.String)
			}
			return parentOf(column.MapOf(keyType, value.typ), levels{at.definition, at.repetition + 1}, key, value)
		}
	case *format.ListType:
	default:
		isCollection = false
	}
	switch {
	case !isCollection:
		return p.planStruct(s, at, to)
	case len(repeated.children) == 1 && !repeated.children[0].isRepeated() && repeated.Name != "array" && repeated.Name != s.Name+"_tuple":
		return listOf(at, p.planField(repeated.children[0], at.ofItems(), to.item()))
	}
	return p.planField(repeated, at, to)
}

func (p *parquetReader) planLeaf(s schemaNode, at levels, to destination) *parquetNode {
	c := &parquetColumn{file: p, path: s.path, physical: s.Type.V, width: parquetWidths[s.Type.V], highest: at}
	if c.physical == format.FixedLenByteArray {
		c.width = int(s.TypeLength.V)
	}
	if !s.Type.Valid || c.width <= 0 && c.physical != format.ByteArray {
		panic(fmt.Errorf("column %q has no known type", s.path))
	}
	n := &parquetNode{leaves: []*parquetColumn{c}, levels: levels{definition: at.definition}}
	n.typ, c.spell = parquetTypeOf(s.SchemaElement, to)
	return n
}

func (p *parquetReader) planStruct(s schemaNode, at levels, to destination) *parquetNode {
	var children []*parquetNode
	var fields []column.Field
	for _, field := range s.children {
		child := p.planField(field, at, to.field(field.Name))
		child.member = memberName(field.Name)
		children, fields = append(children, child), append(fields, column.Field{Name: field.Name, Type: child.typ})
	}
	return parentOf(column.StructOf(fields...), levels{definition: at.definition}, children...)
}

func listOf(at levels, item *parquetNode) *parquetNode {
	return parentOf(column.ArrayOf(item.typ), levels{at.definition, at.repetition + 1}, item)
}

func parentOf(typ column.Type, at levels, children ...*parquetNode) *parquetNode {
	n := &parquetNode{typ: typ, levels: at, children: children}
	for _, child := range children {
		n.leaves = append(n.leaves, child.leaves...)
	}
	return n
}
