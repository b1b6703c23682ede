package record_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/descriptor"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/testkit/check"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

var (
	all       = compile(string(check.Must(os.ReadFile("testdata/all.proto"))), "All")
	allFormat = record.Format{Fields: check.Must(record.ColumnsOf(all)), Message: all}
)

// An oracle writes a message that dynamicpb has read, as showFields does a row.
type oracle struct{ unfit bool }

func (o *oracle) message(m protoreflect.Message) string {
	o.unfit = o.unfit || len(m.GetUnknown()) > 0
	fields := m.Descriptor().Fields()
	switch name := string(m.Descriptor().Name()); {
	case name == "Timestamp":
		seconds, nanos := m.Get(fields.Get(0)).Int(), m.Get(fields.Get(1)).Int()
		o.unfit = o.unfit || seconds < column.MinSeconds || seconds > column.MaxSeconds || nanos < 0 || nanos >= 1e9
		return time.Unix(seconds, nanos).UTC().Format("2006-01-02T15:04:05.000000Z")
	case strings.HasSuffix(name, "Value"):
		return o.value(fields.Get(0), m.Get(fields.Get(0)))
	case fields.Len() == 0:
		return "true"
	}
	var items []string
	for i := range fields.Len() {
		if f := fields.Get(i); m.Has(f) || !f.HasPresence() {
			items = append(items, string(f.Name())+"="+o.field(f, m.Get(f)))
		}
	}
	return "{" + strings.Join(items, " ") + "}"
}

func (o *oracle) field(f protoreflect.FieldDescriptor, v protoreflect.Value) string {
	var items []string
	entries := map[string]string{}
	switch {
	case f.IsList():
		for i := range v.List().Len() {
			items = append(items, o.value(f, v.List().Get(i)))
		}
	case f.IsMap():
		for key, value := range v.Map().Range {
			entries[key.String()] = o.value(f.MapValue(), value)
		}
	default:
		return o.value(f, v)
	}
	return showItems(items, entries)
}

func (o *oracle) value(f protoreflect.FieldDescriptor, v protoreflect.Value) string {
	switch f.Kind() {
	case protoreflect.MessageKind:
		return o.message(v.Message())
	case protoreflect.EnumKind:
		if named := f.Enum().Values().ByNumber(v.Enum()); named != nil {
			return string(named.Name())
		}
		return strconv.Itoa(int(v.Enum()))
	case protoreflect.FloatKind:
		return showFloat(v.Float(), 32)
	case protoreflect.DoubleKind:
		return showFloat(v.Float(), 64)
	case protoreflect.BytesKind:
		return string(v.Bytes())
	}
	return v.String()
}

// generate writes fields in any order and any number of times, which no one encoder does and every
// decoder must take.
func generate(r *rand.Rand, descriptor protoreflect.MessageDescriptor) (b []byte) {
	if descriptor.Name() == "Timestamp" {
		b = protowire.AppendVarint(protowire.AppendTag(b, 1, protowire.VarintType), uint64(r.Int64N(4e9)-2e9))
		return protowire.AppendVarint(protowire.AppendTag(b, 2, protowire.VarintType), r.Uint64N(1e9))[:len(b)*r.IntN(2)]
	}
	for range r.IntN(2*descriptor.Fields().Len() + 1) {
		f := descriptor.Fields().Get(r.IntN(descriptor.Fields().Len()))
		kind, value := generateValue(r, f)
		if f.IsList() && kind != protowire.BytesType && r.IntN(2) == 0 {
			for range r.IntN(4) {
				_, more := generateValue(r, f)
				value = append(value, more...)
			}
			kind, value = protowire.BytesType, protowire.AppendBytes(nil, value)
		}
		b = append(protowire.AppendTag(b, f.Number(), kind), value...)
	}
	return b
}

func generateValue(r *rand.Rand, f protoreflect.FieldDescriptor) (protowire.Type, []byte) {
	n := []uint64{0, 1, math.MaxUint64, math.MaxUint64 - 6, r.Uint64() >> r.IntN(64), r.Uint64()}[r.IntN(6)]
	switch f.Kind() {
	case protoreflect.MessageKind:
		return protowire.BytesType, protowire.AppendBytes(nil, generate(r, f.Message()))
	case protoreflect.StringKind, protoreflect.BytesKind:
		return protowire.BytesType, protowire.AppendString(nil, strings.Repeat([]string{"a", "é", "😀"}[r.IntN(3)], []int{0, 1, 2, 70}[r.IntN(4)]))
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type, protowire.AppendFixed32(nil, uint32(n))
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type, protowire.AppendFixed64(nil, n)
	}
	return protowire.VarintType, protowire.AppendVarint(nil, n)
}

func TestAgreesWithDynamicpb(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	batch := column.NewBatch(allFormat.Fields)
	decoder := check.Must(allFormat.NewDecoder(batch))
	for range 20 {
		var want []string
		for range 200 {
			encoded, m := generate(r, all), dynamicpb.NewMessage(all)
			check.OK(t, proto.Unmarshal(encoded, m))
			check.OK(t, decoder.Decode(encoded, batch.AddRow()))
			want = append(want, new(oracle).message(m))
		}
		for row := range want {
			check.Equal(t, showFields(batch.Columns, row), want[row])
		}
		batch.Reset()
	}
}

func TestPackedFieldsOfAnyLength(t *testing.T) {
	message := compile(`syntax = "proto3"; message M { repeated sint64 a = 1; repeated fixed32 b = 2; repeated double c = 3; repeated uint64 d = 4; }`, "M")
	format := record.Format{Fields: check.Must(record.ColumnsOf(message)), Message: message}
	r := rand.New(rand.NewPCG(9, 10))
	for _, n := range []int{1, 255, 256, 257, 1000} {
		var encoded []byte
		for i := range message.Fields().Len() {
			var packed []byte
			for range n {
				_, value := generateValue(r, message.Fields().Get(i))
				packed = append(packed, value...)
			}
			encoded = protowire.AppendBytes(protowire.AppendTag(encoded, protowire.Number(i+1), protowire.BytesType), packed)
		}
		m := dynamicpb.NewMessage(message)
		check.OK(t, proto.Unmarshal(encoded, m))
		check.Equal(t, decode(t, format, encoded), new(oracle).message(m))
	}
}

func unmarshal(encoded []byte, m proto.Message) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("dynamicpb panics: %v", cause)
		}
	}()
	return proto.Unmarshal(encoded, m)
}

func TestAFieldThatDynamicpbCannotReadIsRescuedAsBytes(t *testing.T) {
	format := record.Format{Rescue: true, Message: compile(`syntax = "proto3"; message M { map<string, int32> m = 1; }`, "M")}
	check.Equal(t, decode(t, format, []byte("\x0a\x04\x0a\x00\x08\x01")), `{_rescued={"1":"CgQKAAgB"}}`)
	format.Message = compile(`syntax = "proto3"; package google.protobuf; message M { Duration d = 1; } message Duration { int64 millis = 1; }`, "M")
	check.Equal(t, decode(t, format, []byte("\x0a\x02\x08\x01")), `{_rescued={"1":"CgIIAQ=="}}`)
}

func TestAStructBecomesItsJSON(t *testing.T) {
	message := compile(`syntax = "proto3"; import "google/protobuf/struct.proto"; message M { google.protobuf.Struct any = 1; }`, "M")
	m := dynamicpb.NewMessage(message)
	check.OK(t, prototext.Unmarshal([]byte(`any:{fields:{key:"a" value:{list_value:{values:{number_value:1} values:{bool_value:true}}}}}`), m))
	format := record.Format{Fields: check.Must(record.ColumnsOf(message)), Message: message}
	check.Equal(t, decode(t, format, check.Must(proto.Marshal(m))), `{any={"a":[1,true]}}`)
}

// The decoder may refuse more than dynamicpb, which lets a later field hide a bad one. What it takes
// must be the same, and with a rescue column it must take all.
func FuzzProtobuf(f *testing.F) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 30 {
		f.Add(generate(r, all))
	}
	rescuing := allFormat
	rescuing.Rescue = true
	strict, lenient := column.NewBatch(allFormat.Columns()), column.NewBatch(rescuing.Columns())
	strictly, leniently := check.Must(allFormat.NewDecoder(strict)), check.Must(rescuing.NewDecoder(lenient))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		strict.Reset()
		lenient.Reset()
		m, o := dynamicpb.NewMessage(all), new(oracle)
		malformed, refused, lost := unmarshal(encoded, m), strictly.Decode(encoded, strict.AddRow()), leniently.Decode(encoded, lenient.AddRow())
		switch want := o.message(m); {
		case refused == nil && (malformed != nil || o.unfit):
			t.Fatalf("it took %s; dynamicpb says %v", want, malformed)
		case refused == nil:
			check.Equal(t, showFields(strict.Columns, 0), want)
			check.Equal(t, showFields(lenient.Columns, 0), want)
		case malformed == nil:
			check.OK(t, lost)
		}
	})
}

func TestProtobufDoesNotAllocate(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	var records [][]byte
	for range 500 {
		records = append(records, generate(r, all))
	}
	batch := column.NewBatch(allFormat.Fields)
	decoder := check.Must(allFormat.NewDecoder(batch))
	check.Equal(t, testing.AllocsPerRun(20, func() {
		batch.Reset()
		for _, encoded := range records {
			check.OK(t, decoder.Decode(encoded, batch.AddRow()))
		}
	}), 0)
}

func TestMessagesThatDifferFromTheirTable(t *testing.T) {
	message := compile(`syntax = "proto3"; import "google/protobuf/timestamp.proto";
		message M { optional int64 n = 1; optional string s = 2; In in = 3; repeated int64 list = 4; google.protobuf.Timestamp at = 5; }
		message In { optional int32 a = 1; optional string b = 2; }`, "M")
	const rest = "in:struct<a:long,b:string>,list:array<long>,at:timestamp"
	for _, c := range []struct{ columns, record, raw, strict, rescued string }{
		{"n:byte,s:decimal(5,2)," + rest, `n:-3 s:"1.5"`, "", "{n=-3 s=1.50 list=[]}", "{n=-3 s=1.50 list=[]}"},
		{"n:timestamp,s:string,more:long," + rest, `n:1`, "", "{n=1970-01-01T00:00:00.000001Z list=[]}", ""},
		{"n:byte,s:string," + rest, `n:300`, "", `field "n": it is out of range for byte`, `{list=[] _rescued={"n":"300"}}`},
		{"n:long," + rest, `n:1 s:"x"`, "", `field "s": the table has no such column`, `{n=1 list=[] _rescued={"s":"x"}}`},
		{"n:string,s:string," + rest, `n:1`, "", `field "n": the message has int64, and the column is string`, `{list=[] _rescued={"n":"1"}}`},
		{"n:long,s:string,in:struct<a:long>,list:array<byte>,at:timestamp", `in:{a:1 b:"x"} list:[1,999]`, "",
			`field "in.b": the table has no such column`, `{in={a=1} list=[1 null] _rescued={"in/b":"x","list":["1","999"]}}`},
		{"n:long,s:string," + rest, ``, "\x48\x07", "it has a field number 9, which message M has not", `{list=[] _rescued={"9":"SAc="}}`},
		{"n:long,s:string," + rest, ``, "\x10\x07", `field "s": it is not encoded as its type is`, `{list=[] _rescued={"2":"EAc="}}`},
		{"n:long,s:string," + rest, `at:{seconds:300000000000}`, "", `field "at": it is outside the years 1 to 9999`, `{list=[] _rescued={"5":"KgcIgPCSy90I"}}`},
		{"n:long,s:string," + rest, ``, "\x12\x01\xff", `field "s": the string is not UTF-8`, ""},
		{"n:long,s:string," + rest, ``, "\x12\x05a", "malformed protobuf", ""},
		{"n:long not null,s:string," + rest, `s:"x"`, "", `field "n": it is required, and has no value`, ""},
		{"n:long,s:string,id:long not null," + rest, ``, "", `field "id": it is required, and message M has no field that fits it`, ""},
	} {
		m := dynamicpb.NewMessage(message)
		check.OK(t, prototext.Unmarshal([]byte(c.record), m))
		encoded := append(check.Must(proto.Marshal(m)), c.raw...)
		format := record.Format{Fields: check.Must(column.ParseList(c.columns)), Message: message}
		check.Contains(t, decode(t, format, encoded), c.strict)
		format.Rescue = true
		if c.rescued == "" {
			c.rescued = c.strict
		}
		check.Contains(t, decode(t, format, encoded), c.rescued)
	}
}

func TestAnIntegerIsATimeOnlyInADeclaredUnit(t *testing.T) {
	const millis = 1517966773840
	for _, c := range []struct {
		field, column string
		number        uint64
		stored        string
		refusal       string
	}{
		{"int64", "timestamp(ms)", millis, "{v=2018-02-07T01:26:13.840000Z}", ""},
		{"uint64", "timestamp(ns)", millis * 1e6, "{v=2018-02-07T01:26:13.840000Z}", ""},
		{"repeated uint32", "array<timestamp(s)>", millis / 1000, "{v=[2018-02-07T01:26:13.000000Z]}", ""},
		{"int32", "date(days)", 17569, "{v=2018-02-07}", ""},
		// The log takes no more of these, and those that it has keep their meaning.
		{"int64", "timestamp", millis * 1000, "{v=2018-02-07T01:26:13.840000Z}", "field M.v is int64, and its column does not say what that counts"},
		{"repeated uint64", "array<timestamp_ntz>", 1, "{v=[1970-01-01 00:00:00.000001]}", "timestamp_ntz(ms)"},
		{"int32", "date", 17569, "{v=2018-02-07}", "date(days)"},
	} {
		message := compile(`syntax = "proto3"; message M { `+c.field+` v = 1; }`, "M")
		for _, rescue := range []bool{false, true} {
			schema := check.Must(span.DecodeSchema(check.Must(proto.Marshal(&pb.Schema{
				Table: "t", Columns: []*pb.Column{{Name: "v", Type: c.column}}, Rescue: rescue,
				Message: &pb.MessageType{Name: "M", Descriptors: descriptor.Files(message)},
			}))))
			value := protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), c.number)
			check.Equal(t, decode(t, check.Must(record.FormatOf(schema)), value), c.stored)
			_, err := new(record.Checker).Begin(schema)
			if c.refusal == "" {
				check.OK(t, err)
			} else {
				check.Error(t, err, c.refusal)
			}
		}
	}
}

func TestMessagesThatNoTableCanHold(t *testing.T) {
	source := `syntax = "proto3"; message M0 { int32 n = 1; }`
	for i := 1; i <= 18; i++ {
		source += fmt.Sprintf("message M%d { M%d a = 1; M%[2]d b = 2; M%[2]d c = 3; }", i, i-1)
	}
	_, err := record.ColumnsOf(compile(source, "M18"))
	check.Error(t, err, "more fields than the limit")
}
