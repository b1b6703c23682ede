package record

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/internal/row/column"
)

// maxJSONText bounds a message that becomes JSON, for the same reason as maxAsJSON.
const maxJSONText = 1 << 20

func checkJSONSize(descriptor protoreflect.MessageDescriptor, data []byte) error {
	if len(data) > maxJSONText {
		return fmt.Errorf("it is over the limit of %s for a %s", limit.Size(maxJSONText), descriptor.FullName())
	}
	return nil
}

// jsonText stores a Struct, Value or ListValue as the JSON that it stands for.
func jsonText(descriptor protoreflect.MessageDescriptor, v *column.Vector) converter {
	return func(slot int, _ uint64, data []byte) error {
		if err := checkJSONSize(descriptor, data); err != nil {
			return err
		}
		m := jsonTypes[descriptor.FullName()].ProtoReflect().New().Interface()
		if err := proto.Unmarshal(data, m); err != nil {
			return wire.ErrMalformed
		}
		text, err := protojson.Marshal(m)
		if err == nil {
			err = (*jsontext.Value)(&text).Compact()
		}
		setBytes(v, slot, text)
		return err
	}
}

// errInPieces is never rescued, since only the last piece would be kept.
var errInPieces = errors.New("it is there twice, and a message that becomes JSON must come in one piece")

// messageText stores any message in protobuf's JSON form, with the names of its .proto.
func messageText(descriptor protoreflect.MessageDescriptor, v *column.Vector) converter {
	// With the default resolver, what an Any may hold would depend on what is linked into the binary.
	noTypes := new(protoregistry.Types)
	read := proto.UnmarshalOptions{AllowPartial: true, Resolver: noTypes}
	write := protojson.MarshalOptions{UseProtoNames: true, AllowPartial: true, Resolver: noTypes}
	return func(slot int, _ uint64, data []byte) (err error) {
		defer func() {
			if recover() != nil { // as in asJSON
				err = wire.ErrMalformed
			}
		}()
		if v.State[slot] != column.Unset {
			return errInPieces
		}
		if err := checkJSONSize(descriptor, data); err != nil {
			return err
		}
		m := dynamicpb.NewMessage(descriptor)
		if err := read.Unmarshal(data, m); err != nil {
			return wire.ErrMalformed
		}
		if hasUnknownFields(m) {
			return fmt.Errorf("it has a field that message %s does not account for", descriptor.FullName())
		}
		text, err := write.Marshal(m)
		if err == nil {
			err = (*jsontext.Value)(&text).Compact()
		}
		setBytes(v, slot, text)
		return err
	}
}

// hasUnknownFields reports whether JSON would drop a field of the message, at any depth.
func hasUnknownFields(m protoreflect.Message) bool {
	found := len(m.GetUnknown()) > 0
	for field, value := range m.Range {
		switch {
		case field.IsMap() && field.MapValue().Message() != nil:
			for _, item := range value.Map().Range {
				found = found || hasUnknownFields(item.Message())
			}
		case field.IsMap() || field.Message() == nil:
		case field.IsList():
			for i := range value.List().Len() {
				found = found || hasUnknownFields(value.List().Get(i).Message())
			}
		default:
			found = found || hasUnknownFields(value.Message())
		}
	}
	return found
}
