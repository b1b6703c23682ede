package record

import (
	"cmp"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/row/column"
)

var errGroup = errors.New("it is a group, which is not supported")

// A message is the plan for decoding one message type into vectors.
type message struct {
	descriptor protoreflect.MessageDescriptor
	dense      []field     // by number, up to maxDense
	fastFields []fastField // indexed like dense
	sparse     map[protowire.Number]*field
	required   []*column.Vector
	// value is set in a map's entry whose value is a message, which is empty if it is absent.
	value *field
}

const maxDense = 1 << 10

// A field is the plan for decoding one field. For a repeated field, it is the plan for each item.
type field struct {
	tag         uint64 // 0 if the message has no such field, or the field has no column
	op          op
	explicit    bool // its vector is not Implicit
	vector      *column.Vector
	list        *column.Vector   // if it is repeated, the array or map
	oneofOthers []*column.Vector // the other members of its oneof
	message     *message         // for opMessage
	convert     converter        // for opConvertAll, opConvert and opTimestamp
	name        string
}

type op uint8

const (
	opUnmapped op = iota // the field has no column
	// These cannot fail.
	opCopy32
	opCopy64
	opSigned // 32 bits into 64
	opUnsigned
	opZigzag32
	opZigzag64
	opBool
	opBytes
	opConvertAll // a converter that takes every value
	// These can fail.
	opString
	opConvert
	opTimestamp
	opMessage
)

func (m *message) field(number protowire.Number) *field {
	if int(number) < len(m.dense) {
		return &m.dense[number]
	}
	return m.sparse[number]
}

func (d *protoDecoder) plan(descriptor protoreflect.MessageDescriptor, vectors []*column.Vector) (*message, error) {
	m := &message{descriptor: descriptor}
	placed := map[protoreflect.FieldDescriptor]*field{}
	byMember := map[string]*column.Vector{}
	for _, v := range vectors {
		byMember[v.Member] = v
	}
	for i := range descriptor.Fields().Len() {
		fd := descriptor.Fields().Get(i)
		f, err := &field{name: string(fd.Name())}, errUnknown
		if v := byMember[f.name]; v != nil {
			err = d.planField(f, fd, v)
		}
		if err == nil {
			f.explicit = fd.HasPresence()
			cmp.Or(f.list, f.vector).Implicit = !f.explicit
			placed[fd] = f
			continue
		}
		placed[fd] = &field{name: f.name}
		if d.into == nil {
			return nil, inField(f.name, err)
		}
	}
	for fd, f := range placed {
		for i, oneof := 0, fd.ContainingOneof(); oneof != nil && i < oneof.Fields().Len(); i++ {
			if other := placed[oneof.Fields().Get(i)]; other != f && other.vector != nil {
				f.oneofOthers = append(f.oneofOthers, other.vector)
			}
		}
		m.add(fd, f)
	}
	for _, v := range vectors {
		fd := descriptor.Fields().ByName(protoreflect.Name(v.Member))
		if v.Required && (fd == nil || placed[fd].op == opUnmapped) {
			return nil, inField(v.Member, fmt.Errorf("it is required, and message %s has no field that fits it", descriptor.FullName()))
		} else if v.Required && !v.Implicit {
			m.required = append(m.required, v)
		}
	}
	return m, nil
}

func (m *message) add(fd protoreflect.FieldDescriptor, f *field) {
	number := fd.Number()
	if f.op != opUnmapped {
		f.tag = protowire.EncodeTag(number, wireOf(fd.Kind()))
	}
	if number >= maxDense {
		if m.sparse == nil {
			m.sparse = map[protowire.Number]*field{}
		}
		m.sparse[number] = f
		return
	}
	m.dense = append(m.dense, make([]field, max(int(number)+1-len(m.dense), 0))...)
	m.fastFields = append(m.fastFields, make([]fastField, len(m.dense)-len(m.fastFields))...)
	m.dense[number], m.fastFields[number] = *f, f.fastField()
}

func (d *protoDecoder) planField(f *field, fd protoreflect.FieldDescriptor, v *column.Vector) (err error) {
	switch {
	case fd.IsMap() && v.Kind == column.Map:
		f.op, f.list, f.message = opMessage, v, &message{descriptor: fd.Message()}
		for i, part := range []protoreflect.FieldDescriptor{fd.MapKey(), fd.MapValue()} {
			inner := &field{name: string(part.Name())}
			if err := d.planValue(inner, part, v.Children[i]); err != nil {
				return inField(inner.name, err)
			}
			f.message.add(part, inner)
			v.Children[i].Implicit = true
			if part.Message() != nil {
				f.message.value = inner
			}
		}
		return nil
	case fd.IsMap():
		return fmt.Errorf("the message has a map, and the column is %v", v.Kind)
	case fd.IsList() && v.Kind == column.Array:
		f.list, v.Children[0].Implicit = v, true
		return d.planValue(f, fd, v.Children[0])
	case fd.IsList():
		return fmt.Errorf("the message repeats it, and the column is %v", v.Kind)
	}
	return d.planValue(f, fd, v)
}

func (d *protoDecoder) planValue(f *field, fd protoreflect.FieldDescriptor, v *column.Vector) (err error) {
	f.vector = v
	switch md := fd.Message(); {
	case fd.Kind() == protoreflect.GroupKind:
		return errGroup
	case md == nil:
		f.op, f.convert = d.planScalar(fd, v)
		if f.op != opUnmapped && v.Kind.IsTime() && v.Unit == "" && d.unitMissing == nil {
			d.unitMissing = problem.Errorf("field %s is %v, and its column does not say what that counts", fd.FullName(), fd.Kind()).
				Fix("Register the table again, with the column as %s", v.Kind.UnitChoices())
		}
	case isTimestamp(md) && v.Kind == column.Timestamp:
		f.op, f.convert = opTimestamp, func(slot int, _ uint64, data []byte) error { return setTimestamp(v, slot, data) }
	case isJSON(md) && v.Kind == column.String:
		f.op, f.convert = opConvert, jsonText(md, v)
	case v.JSON:
		f.op, f.convert = opConvert, messageText(md, v)
	case wrapped(md) != nil && !v.Kind.Nested():
		inner := &field{name: "value"}
		f.op, f.message = opMessage, &message{descriptor: md}
		err = d.planValue(inner, wrapped(md), v)
		f.message.add(wrapped(md), inner)
	case md.Fields().Len() == 0 && v.Kind == column.Boolean:
		f.op, f.message = opMessage, &message{descriptor: md}
	case v.Kind == column.Struct:
		f.op = opMessage
		f.message, err = d.plan(md, d.known[v])
	}
	if f.op == opUnmapped {
		return fmt.Errorf("the message has %s, and the column is %v", typeName(fd), v.Type)
	}
	return err
}

func typeName(fd protoreflect.FieldDescriptor) string {
	if md := fd.Message(); md != nil {
		return string(md.FullName())
	}
	return fd.Kind().String()
}

func wireOf(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	}
	return protowire.VarintType
}
