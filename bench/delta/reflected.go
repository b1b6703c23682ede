package delta

import (
	"buf.build/go/hyperpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// A decoder adds one record to its columns.
type decoder func(wire []byte) error

func dynamic(message protoreflect.MessageDescriptor, out *vector) decoder {
	m, steps := dynamicpb.NewMessage(message), plan(message, out)
	return func(wire []byte) error {
		if err := proto.Unmarshal(wire, m); err != nil {
			return err
		}
		walk(steps, m)
		return nil
	}
}

// hyper reuses one arena, and lets strings point into the record. With no steps it only parses.
func hyper(compiled *hyperpb.MessageType, steps []step) decoder {
	arena := new(hyperpb.Shared)
	options := []hyperpb.UnmarshalOption{hyperpb.WithAllowAlias(true)}
	return func(wire []byte) error {
		m := arena.NewMessage(compiled)
		err := m.Unmarshal(wire, options...)
		if err == nil {
			walk(steps, m)
		}
		arena.Free()
		return err
	}
}

// profiled returns the type as hyperpb recompiles it for these very records.
func profiled(compiled *hyperpb.MessageType, records [][]byte) (*hyperpb.MessageType, error) {
	profile := compiled.NewProfile()
	for _, wire := range records {
		if err := hyperpb.NewMessage(compiled).Unmarshal(wire, hyperpb.WithRecordProfile(profile, 1)); err != nil {
			return nil, err
		}
	}
	return compiled.Recompile(profile), nil
}

// A step copies one field to its column. It holds all that the descriptor has to say, so that a
// record costs only the calls that fetch its values.
type step struct {
	field                  protoreflect.FieldDescriptor
	kind                   protoreflect.Kind
	optional, list, isTime bool
	names                  []string
	inner                  []step
	entry                  func(protoreflect.MapKey, protoreflect.Value) bool
	out                    *vector
}

func plan(message protoreflect.MessageDescriptor, out *vector) []step {
	steps := make([]step, message.Fields().Len())
	for i := range steps {
		f, s := message.Fields().Get(i), &steps[i]
		*s = step{field: f, kind: f.Kind(), optional: f.HasPresence(), list: f.IsList(), out: &out.fields[i]}
		switch {
		case f.Enum() != nil:
			s.names = enumNames(f.Enum())
		case f.Message() != nil && f.Message().FullName() == timestamp:
			s.isTime, s.inner = true, []step{{field: f.Message().Fields().Get(0)}, {field: f.Message().Fields().Get(1)}}
		case f.Message() != nil:
			s.inner = plan(f.Message(), s.out)
		}
		if f.IsMap() {
			s.entry = func(key protoreflect.MapKey, value protoreflect.Value) bool {
				s.inner[0].add(key.Value())
				s.inner[1].add(value)
				return true
			}
		}
	}
	return steps
}

func walk(steps []step, m protoreflect.Message) {
	for i := range steps {
		switch s := &steps[i]; {
		case s.list:
			list := m.Get(s.field).List()
			n := list.Len()
			s.out.addLength(n)
			for j := range n {
				s.add(list.Get(j))
			}
		case s.entry != nil:
			entries := m.Get(s.field).Map()
			s.out.addLength(entries.Len())
			entries.Range(s.entry)
		case !s.optional || s.out.addPresence(m.Has(s.field)):
			s.add(m.Get(s.field))
		}
	}
}

// add knows the kinds that the two shapes have.
func (s *step) add(v protoreflect.Value) {
	switch s.kind {
	case protoreflect.Int32Kind:
		s.out.addInt(int32(v.Int()))
	case protoreflect.Int64Kind:
		s.out.addLong(v.Int())
	case protoreflect.FloatKind:
		s.out.addFloat(float32(v.Float()))
	case protoreflect.DoubleKind:
		s.out.addDouble(v.Float())
	case protoreflect.StringKind:
		s.out.addString(v.String())
	case protoreflect.EnumKind:
		s.out.addString(s.names[v.Enum()])
	case protoreflect.MessageKind:
		if m := v.Message(); s.isTime {
			s.out.addTime(m.Get(s.inner[0].field).Int(), int32(m.Get(s.inner[1].field).Int()))
		} else {
			walk(s.inner, m)
		}
	default:
		panic("no column for a field of kind " + s.kind.String())
	}
}
