package record

import (
	"encoding/base64"
	"maps"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/logplayer/logplayer/internal/base/wire"
)

// rescueFields rescues whole fields of a message. A field is kept under its name as protobuf's JSON if that loses
// nothing, and otherwise under its number as base64.
func (d *protoDecoder) rescueFields(descriptor protoreflect.MessageDescriptor, fields []byte) error {
	if len(fields) == 0 {
		return nil
	}
	byNumber := map[protowire.Number][]byte{}
	for len(fields) > 0 {
		number, _, size := protowire.ConsumeField(fields)
		if size < 0 {
			return wire.ErrMalformed
		}
		byNumber[number] = append(byNumber[number], fields[:size]...)
		fields = fields[size:]
	}
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		if name, value := asJSON(descriptor, number, byNumber[number]); value != nil {
			d.rescueMember(name, value)
		} else {
			d.rescueMember(strconv.Itoa(int(number)), strconv.AppendQuote(nil, base64.StdEncoding.EncodeToString(byNumber[number])))
		}
	}
	return nil
}

// maxAsJSON bounds a field that is read into dynamicpb, which takes a hundred times its size.
const maxAsJSON = 64 << 10

func asJSON(descriptor protoreflect.MessageDescriptor, number protowire.Number, field []byte) (name string, value jsontext.Value) {
	// The library panics on some malformed map entries, and on a message that has the name of a well-known
	// type such as Duration but other fields.
	defer func() { _ = recover() }()
	fd := descriptor.Fields().ByNumber(number)
	if fd == nil || len(field) > maxAsJSON {
		return "", nil
	}
	// JSON would drop unknown fields. There are none if discarding them does not change the size.
	whole, known := dynamicpb.NewMessage(descriptor), dynamicpb.NewMessage(descriptor)
	wholeErr := proto.UnmarshalOptions{AllowPartial: true}.Unmarshal(field, whole)
	knownErr := proto.UnmarshalOptions{AllowPartial: true, DiscardUnknown: true}.Unmarshal(field, known)
	if wholeErr != nil || knownErr != nil || proto.Size(whole) != proto.Size(known) {
		return "", nil
	}
	var members map[string]jsontext.Value
	text, err := protojson.MarshalOptions{UseProtoNames: true, AllowPartial: true}.Marshal(whole)
	if err != nil || json.Unmarshal(text, &members) != nil {
		return "", nil
	}
	value = members[string(fd.Name())]
	if value.Compact() != nil {
		return "", nil
	}
	return string(fd.Name()), value
}
