package otlp

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// An object is JSON that is being written: a row, or some members that many rows share. Its methods each add a member.
// They leave out a text, a list, a time or a count of dropped things that is empty, which makes its column null.
type object []byte

// next starts a member or an element.
func (o *object) next() {
	if n := len(*o); n == 0 || (*o)[n-1] != '{' && (*o)[n-1] != '[' {
		*o = append(*o, ',')
	}
}

func (o *object) name(name string) {
	o.next()
	*o = append(append(append(*o, '"'), name...), `":`...)
}

func (o *object) write(text string) { *o = append(*o, text...) }

func (o *object) quote(text string) {
	*o, _ = jsontext.AppendQuote(*o, text) // decoding has escaped what is not UTF-8
}

func (o *object) text(name, text string) {
	if text != "" {
		o.name(name)
		o.quote(text)
	}
}

func (o *object) hex(name string, id []byte) {
	if len(id) > 0 {
		o.name(name)
		*o = append(hex.AppendEncode(append(*o, '"'), id), '"')
	}
}

func (o *object) signed(name string, n int64) {
	o.name(name)
	*o = strconv.AppendInt(*o, n, 10)
}

func (o *object) unsigned(name string, n uint64) {
	o.name(name)
	o.writeUnsigned(n)
}

func (o *object) writeUnsigned(n uint64) { *o = strconv.AppendUint(*o, n, 10) }

func (o *object) dropped(name string, n uint32) {
	if n != 0 {
		o.unsigned(name, uint64(n))
	}
}

func (o *object) nanoseconds(name string, unixNano uint64) {
	if unixNano != 0 {
		o.unsigned(name, unixNano)
	}
}

func (o *object) time(unixNano uint64) {
	if unixNano != 0 {
		o.name("time")
		*o = append(time.UnixMicro(int64(unixNano/1000)).UTC().AppendFormat(append(*o, '"'), time.RFC3339Nano), '"')
	}
}

// enum writes a value's name in lower case and without its prefix, or the digits of one that has no name.
func (o *object) enum(name string, value protoreflect.Enum, prefix string) {
	text := strconv.Itoa(int(value.Number()))
	if known := value.Descriptor().Values().ByNumber(value.Number()); known != nil {
		text = strings.ToLower(strings.TrimPrefix(string(known.Name()), prefix))
	}
	o.text(name, text)
}

func (o *object) double(name string, x float64) {
	o.name(name)
	o.writeDouble(x)
}

func (o *object) optionalDouble(name string, x *float64) {
	if x != nil {
		o.double(name, *x)
	}
}

// writeDouble gives a whole number a fraction, which tells it from an integer.
func (o *object) writeDouble(x float64) {
	switch start := len(*o); {
	case math.IsNaN(x):
		o.write(`"NaN"`)
	case math.IsInf(x, 1):
		o.write(`"Infinity"`)
	case math.IsInf(x, -1):
		o.write(`"-Infinity"`)
	default:
		format := byte('f')
		if size := math.Abs(x); size != 0 && (size < 1e-6 || size >= 1e21) {
			format = 'e'
		}
		*o = strconv.AppendFloat(*o, x, format, -1, 64)
		if !bytes.ContainsAny((*o)[start:], ".e") {
			o.write(".0")
		}
	}
}

// list adds an array, each of whose elements write writes.
func list[T any](o *object, name string, items []T, write func(T)) {
	if len(items) > 0 {
		o.name(name)
		writeList(o, items, write)
	}
}

func writeList[T any](o *object, items []T, write func(T)) {
	o.write("[")
	for _, item := range items {
		o.next()
		write(item)
	}
	o.write("]")
}

// structs adds an array of objects, whose members add adds.
func structs[T any](o *object, name string, items []T, add func(T)) {
	list(o, name, items, func(item T) {
		o.write("{")
		add(item)
		o.write("}")
	})
}

func (o *object) attributes(name string, attributes []*commonpb.KeyValue) {
	if len(attributes) > 0 {
		o.name(name)
		o.writeMap(attributes)
	}
}

func (o *object) writeMap(members []*commonpb.KeyValue) {
	o.write("{")
	for _, member := range members {
		key := member.GetKey()
		if bare := strings.TrimLeft(key, "$"); bare != key && (bare == "bytes" || bare == "double") {
			key = "$" + key // so that it cannot pass for what writeValue makes
		}
		o.next()
		o.quote(key)
		o.write(":")
		o.writeValue(member.GetValue())
	}
	o.write("}")
}

// writeValue writes plain JSON. What that has no form for is wrapped in an object which names its type.
func (o *object) writeValue(value *commonpb.AnyValue) {
	switch v := value.GetValue().(type) {
	case *commonpb.AnyValue_StringValue:
		o.quote(v.StringValue)
	case *commonpb.AnyValue_BoolValue:
		*o = strconv.AppendBool(*o, v.BoolValue)
	case *commonpb.AnyValue_IntValue:
		*o = strconv.AppendInt(*o, v.IntValue, 10)
	case *commonpb.AnyValue_DoubleValue:
		if math.IsNaN(v.DoubleValue) || math.IsInf(v.DoubleValue, 0) {
			o.write("{")
			o.double("$double", v.DoubleValue)
			o.write("}")
		} else {
			o.writeDouble(v.DoubleValue)
		}
	case *commonpb.AnyValue_BytesValue:
		o.write(`{"$bytes":"`)
		*o = append(base64.StdEncoding.AppendEncode(*o, v.BytesValue), `"}`...)
	case *commonpb.AnyValue_ArrayValue:
		writeList(o, v.ArrayValue.GetValues(), o.writeValue)
	case *commonpb.AnyValue_KvlistValue:
		o.writeMap(v.KvlistValue.GetValues())
	default: // it is empty, or an index that means something only in a profile
		o.write("null")
	}
}
