package record

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/logplayer/logplayer/internal/row/column"
)

// FindMessage reads a message's type from an encoded FileDescriptorSet.
func FindMessage(name string, descriptors []byte) (protoreflect.MessageDescriptor, error) {
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(descriptors, &set); err != nil {
		return nil, fmt.Errorf("the descriptors are not a FileDescriptorSet: %w", err)
	}
	files, err := protodesc.NewFiles(&set)
	if err != nil {
		return nil, fmt.Errorf("the descriptors cannot be used: %w", err)
	}
	found, _ := files.FindDescriptorByName(protoreflect.FullName(name))
	message, ok := found.(protoreflect.MessageDescriptor)
	if !ok {
		return nil, fmt.Errorf("the descriptors have no message %.255q", name)
	}
	return message, nil
}

// ColumnsOf returns the columns that hold all of a message.
func ColumnsOf(message protoreflect.MessageDescriptor) ([]column.Field, error) {
	return new(columnMapper).fields(message)
}

type columnMapper struct {
	within []protoreflect.FullName
	count  int
}

func (d *columnMapper) fields(message protoreflect.MessageDescriptor) (fields []column.Field, err error) {
	if len(d.within) > column.MaxDepth {
		return nil, column.ErrTooDeep
	}
	d.within = append(d.within, message.FullName())
	for i := range message.Fields().Len() {
		d.count++
		if d.count > column.MaxFields {
			return nil, column.ErrTooMany
		}
		f := message.Fields().Get(i)
		t, err := d.field(f)
		if err != nil {
			return nil, inField(string(f.Name()), err)
		}
		t.Required = f.Cardinality() == protoreflect.Required
		fields = append(fields, column.Field{Name: string(f.Name()), Type: t})
	}
	d.within = d.within[:len(d.within)-1]
	return fields, nil
}

func (d *columnMapper) field(f protoreflect.FieldDescriptor) (column.Type, error) {
	if f.IsMap() {
		key := scalarTypes[f.MapKey().Kind()]
		if key.Kind == column.Decimal { // few engines accept a decimal as a map's key
			key = column.Type{Kind: column.String}
		}
		value, err := d.value(f.MapValue())
		return column.MapOf(key, value), err
	}
	t, err := d.value(f)
	if f.IsList() {
		t = column.ArrayOf(t)
	}
	return t, err
}

var unsigned64 = column.Type{Kind: column.Decimal, Precision: 20}

var scalarTypes = map[protoreflect.Kind]column.Type{
	protoreflect.BoolKind: {Kind: column.Boolean}, protoreflect.EnumKind: {Kind: column.String},
	protoreflect.Int32Kind: {Kind: column.Integer}, protoreflect.Sint32Kind: {Kind: column.Integer},
	protoreflect.Sfixed32Kind: {Kind: column.Integer},
	protoreflect.Int64Kind:    {Kind: column.Long}, protoreflect.Sint64Kind: {Kind: column.Long}, protoreflect.Sfixed64Kind: {Kind: column.Long},
	protoreflect.Uint32Kind: {Kind: column.Long}, protoreflect.Fixed32Kind: {Kind: column.Long},
	protoreflect.Uint64Kind: unsigned64, protoreflect.Fixed64Kind: unsigned64,
	protoreflect.FloatKind: {Kind: column.Float}, protoreflect.DoubleKind: {Kind: column.Double},
	protoreflect.StringKind: {Kind: column.String}, protoreflect.BytesKind: {Kind: column.Binary},
}

func (d *columnMapper) value(f protoreflect.FieldDescriptor) (column.Type, error) {
	switch message := f.Message(); {
	case message == nil:
		return scalarTypes[f.Kind()], nil
	case f.Kind() == protoreflect.GroupKind:
		return column.Type{}, errGroup
	case isTimestamp(message):
		return column.Type{Kind: column.Timestamp}, nil
	case isJSON(message):
		return column.Type{Kind: column.String}, nil
	case slices.Contains(d.within, message.FullName()): // no type of Delta's can contain itself
		return column.Type{Kind: column.String, JSON: true}, nil
	case wrapped(message) != nil:
		return d.value(wrapped(message))
	case message.Fields().Len() == 0: // Parquet has no empty struct
		return column.Type{Kind: column.Boolean}, nil
	}
	fields, err := d.fields(f.Message())
	return column.StructOf(fields...), err
}

func isTimestamp(message protoreflect.MessageDescriptor) bool {
	return message.FullName() == "google.protobuf.Timestamp"
}

var jsonTypes = map[protoreflect.FullName]proto.Message{
	"google.protobuf.Struct":    new(structpb.Struct),
	"google.protobuf.Value":     new(structpb.Value),
	"google.protobuf.ListValue": new(structpb.ListValue),
}

// isJSON reports whether a message is one of the well-known types that represent arbitrary JSON.
func isJSON(message protoreflect.MessageDescriptor) bool { return jsonTypes[message.FullName()] != nil }

// wrapped returns the one field of a wrapper such as google.protobuf.Int64Value, or nil.
func wrapped(message protoreflect.MessageDescriptor) protoreflect.FieldDescriptor {
	fields := message.Fields()
	if message.ParentFile().Path() == "google/protobuf/wrappers.proto" && fields.Len() == 1 &&
		fields.Get(0).Message() == nil && !fields.Get(0).IsList() {
		return fields.Get(0)
	}
	return nil
}
