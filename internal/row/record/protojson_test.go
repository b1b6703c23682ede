package record_test

import (
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestAMessageBecomesJSONFromWhereItRecurs(t *testing.T) {
	message := compile(`syntax = "proto3";
		message Value { oneof is { int64 int_value = 1; List list = 2; Value other = 3; } map<string, Value> tags = 4; }
		message List { repeated Value values = 1; }`, "Value")
	format := record.Format{Fields: check.Must(record.ColumnsOf(message)), Message: message}
	check.Equal(t, column.Format(format.Fields), "int_value:long,list:struct<values:array<json>>,other:json,tags:map<string,json>")

	m := dynamicpb.NewMessage(message)
	check.OK(t, prototext.Unmarshal([]byte(`list:{values:{int_value:9007199254740993} values:{list:{values:{}}}} tags:{key:"a"}`), m))
	check.Equal(t, decode(t, format, check.Must(proto.Marshal(m))),
		`{list={values=[{"int_value":"9007199254740993"} {"list":{"values":[{}]}}]} tags=[a:{}]}`)

	unknownInside, inPieces := []byte("\x1a\x04\x1a\x02\x48\x07"), []byte("\x1a\x02\x08\x01\x1a\x00")
	check.Contains(t, decode(t, format, unknownInside), `field "other": it has a field that message Value does not account for`)
	format.Rescue = true
	check.Equal(t, decode(t, format, unknownInside), `{tags=[] _rescued={"3":"GgQaAkgH"}}`)
	check.Contains(t, decode(t, format, inPieces), "must come in one piece")
}
