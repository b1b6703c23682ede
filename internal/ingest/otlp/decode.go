package otlp

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/logplayer/logplayer/internal/net/rpc"
)

const (
	// maxDecoded bounds the estimated memory of a decoded request. Two bytes on the wire can stand for a struct of hundreds.
	maxDecoded = 128 << 20
	// maxNesting counts messages, or JSON's objects and arrays. It lets an attribute have 100 levels.
	maxNesting = 420
)

var (
	errTooMuch = tooLarge("decoded, the request is", maxDecoded)
	errTooDeep = errors.New("its values are nested too deeply")
)

// decode reads a request. Protobuf's library does that, after a first pass which refuses what would take too much
// memory, and rewrites what the library would refuse. Fields that are not known are ignored, as OTLP requires.
func (s *signal) decode(body []byte, isJSON bool) (proto.Message, error) {
	data, left := s.data.ProtoReflect().New(), budget(maxDecoded)
	var err error
	if isJSON {
		body, err = left.prepareJSON(body)
		if err == nil {
			err = protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(body, data.Interface())
		}
		if err == nil && !data.Has(data.Descriptor().Fields().Get(0)) {
			err = s.checkNotMisdirected(body)
		}
	} else {
		var rewritten []byte
		rewritten, err = left.prepareMessage(body, data.Descriptor(), 0)
		if rewritten != nil {
			body = rewritten
		}
		if err == nil {
			err = proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(body, data.Interface())
		}
	}
	if err != nil && !errors.Is(err, errTooMuch) {
		// The library's error may quote a value of any length.
		err = rpc.Invalid(fmt.Errorf("it is not an OTLP request for %s: %.300s", s.path, escapeText([]byte(err.Error()))))
	}
	return data.Interface(), err
}

// checkNotMisdirected refuses JSON of another signal, all of which would be ignored as unknown fields.
func (s *signal) checkNotMisdirected(body []byte) error {
	for _, other := range signals {
		data := other.data.ProtoReflect().New()
		if other != s && (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(body, data.Interface()) == nil && data.Has(data.Descriptor().Fields().Get(0)) {
			return fmt.Errorf("it is one for %s", other.path)
		}
	}
	return nil
}

// A budget is how many more bytes the decoding of a request may take.
type budget int

func (b *budget) spend(bytes int) error {
	*b -= budget(bytes)
	if *b < 0 {
		return errTooMuch
	}
	return nil
}

// prepareMessage returns an encoded message with its strings escaped, or nil if none needs that.
func (b *budget) prepareMessage(message []byte, descriptor protoreflect.MessageDescriptor, depth int) (rewritten []byte, _ error) {
	if depth > maxNesting {
		return nil, errTooDeep
	}
	fields := descriptor.Fields()
	if err := b.spend(48 + 16*fields.Len()); err != nil {
		return nil, err
	}
	copied := 0 // rewritten stands for the message up to here
	for at := 0; at < len(message); {
		number, wireType, size := protowire.ConsumeField(message[at:])
		if size < 0 {
			return nil, protowire.ParseError(size)
		}
		field := fields.ByNumber(number)
		if field != nil && !takesWireType(field, wireType) {
			return nil, fmt.Errorf("its field %s has the wrong type, as if it were one of another signal", field.FullName())
		}
		if field != nil && wireType == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(message[at:])
			value, _ := protowire.ConsumeBytes(message[at+tagSize:])
			prepared, err := b.prepareField(value, field, depth)
			if err != nil {
				return nil, err
			} else if prepared != nil {
				rewritten, copied = protowire.AppendBytes(append(rewritten, message[copied:at+tagSize]...), prepared), at+size
			}
		}
		at += size
	}
	if rewritten != nil {
		rewritten = append(rewritten, message[copied:]...)
	}
	return rewritten, b.spend(len(rewritten))
}

// takesWireType tells the signals apart, whose outer messages look alike. The library would ignore a field of the wrong type.
func takesWireType(field protoreflect.FieldDescriptor, wireType protowire.Type) bool {
	if field.IsList() && wireType == protowire.BytesType { // as numbers are when packed
		return true
	}
	switch field.Kind() {
	case protoreflect.MessageKind, protoreflect.StringKind, protoreflect.BytesKind:
		return wireType == protowire.BytesType
	case protoreflect.DoubleKind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return wireType == protowire.Fixed64Type
	case protoreflect.FloatKind, protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		return wireType == protowire.Fixed32Type
	default:
		return wireType == protowire.VarintType
	}
}

// prepareField is prepareMessage for a field's value.
func (b *budget) prepareField(value []byte, field protoreflect.FieldDescriptor, depth int) ([]byte, error) {
	switch kind := field.Kind(); {
	case kind == protoreflect.MessageKind:
		return b.prepareMessage(value, field.Message(), depth+1)
	case kind == protoreflect.StringKind && needsEscapes(value):
		return escapeText(value), nil
	case field.IsList(): // of numbers, of which each byte may be one, or one of a list of strings
		return nil, b.spend(16 + 8*len(value))
	}
	return nil, nil
}
