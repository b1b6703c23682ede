package kafka_test

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestValues(t *testing.T) {
	r := start(t, "", `tables:
  - {name: typed, columns: "id:long,note:string"}
  - {name: reading, columns: "value:double,unit:string"}
  - {name: text, columns: "value:string"}
  - {name: blob, columns: "value:binary"}
  - {name: any, columns: "value:json"}`)
	w := r.dial()
	var want []string
	for _, c := range []struct{ topic, value, record, refusal string }{
		{"typed", "\ufeff {\"id\": 1 }\r\n", `{"id": 1}`, ""},
		{"typed", `{ }`, `{}`, ""},
		{"typed", `{"id":1`, "", "it is malformed JSON"},
		{"typed", `{"id":1,}`, "", "record 1 of a batch"},
		{"typed", `{"id":1}{"id":2}`, "", "record 1 of a batch"},
		{"typed", `{"other":1}`, "", `"other"`},
		{"typed", `7`, "", "it is not a JSON object, but \"7\". A column named `value` would take it"},
		{"typed", ``, "", "it is not a JSON object"},
		{"typed", "\x00\x00\x00\x00\x01\x02", "", "Name the registry"},
		{"reading", "21.5\n", `{"value":21.5}`, ""},
		{"reading", "NaN", `{"value":"NaN"}`, ""},
		{"reading", `{"value":1,"unit":"K"}`, `{"value":1,"unit":"K"}`, ""},
		{"reading", `{"value":1,"unit":"K`, "", "it is malformed JSON"},
		{"text", `{"a":1}`, `{"value":"{\"a\":1}"}`, ""},
		{"text", ` 08000`, `{"value":" 08000"}`, ""},
		{"text", "\xff", "", "it is not text"},
		{"blob", "\x00\x00\x00\x00\x01", `{"value":"AAAAAAE="}`, ""},
		{"any", `{"a":[1]}`, `{"value":{"a":[1]}}`, ""},
		{"free", `{"a":1}`, `{"a":1}`, ""},
		{"free", `{"a":}`, `{"value":"{\"a\":}"}`, ""},
		{"free", "a\x00", `{"value_bytes":"YQA="}`, ""},
	} {
		b := batchOf(0, 0, c.value)
		b.ProducerID = -1
		if c.refusal != "" {
			w.produce(c.topic, b, kerr.InvalidRecord, c.refusal)
		} else {
			w.produce(c.topic, b, nil)
			want = append(want, c.topic+" put  "+c.record)
		}
	}
	check.Equal(t, r.log(), want)
}

func TestKeysHeadersAndTimestampsAreKept(t *testing.T) {
	r := start(t, "", `tables: [{name: t, columns: "id:long"}, {name: raw, columns: "id:long,kafka_key:binary"}]`)
	headers := []kgo.RecordHeader{{Key: "a", Value: []byte(`"1"`)}, {Key: "a", Value: []byte{0xff}}, {Key: "none"}}
	p := r.producer()
	check.OK(t, r.send(p, kgo.Record{Topic: "t", Key: []byte("k"), Value: []byte(`{"id":1}`), Headers: headers}))
	r.Restart(t) // whose config lacks the columns that the table has gained
	check.OK(t, r.send(p, kgo.Record{Topic: "t", Key: []byte{0, 7}}))
	check.OK(t, r.send(p, kgo.Record{Topic: "unregistered", Key: []byte("outer"), Value: []byte(`{"kafka_key":"inner"}`)}))
	check.OK(t, r.send(p, kgo.Record{Topic: "raw", Key: []byte("k"), Value: []byte(`{}`)}))
	check.Equal(t, r.log(), []string{
		`t put  {"id":1,` + atNoon + `,"kafka_key":"k","kafka_headers":[{"key":"a","value":"\"1\""},{"key":"a","bytes":"/w=="},{"key":"none"}]}`,
		`t put  {` + atNoon + `,"kafka_key_bytes":"AAc="}`,
		`unregistered put  {"kafka_key_2":"inner",` + atNoon + `,"kafka_key":"outer"}`,
		`raw put  {` + atNoon + `,"kafka_key":"aw=="}`,
	})
}

func TestTombstonesDelete(t *testing.T) {
	r := start(t, "", `tables: [{name: t, columns: "id:long not null,n:long not null", key: id}, {name: latest, columns: "kafka_key:string,n:long", key: kafka_key},
  {name: named, columns: "id:string", key: id}]`)
	p := r.producer()
	for _, key := range []string{`ann`, `"b\u006f"`, `"5" nail`, `{a}:b`} {
		check.OK(t, r.send(p, kgo.Record{Topic: "named", Key: []byte(key)}))
	}
	check.OK(t, r.send(p, kgo.Record{Topic: "t", Key: []byte("07")}))
	check.OK(t, r.send(p, kgo.Record{Topic: "t", Key: []byte(`{"id":8}`)}))
	check.OK(t, r.send(p, kgo.Record{Topic: "latest", Key: []byte("{k"), Value: []byte(`{"n":1}`)}))
	check.OK(t, r.send(p, kgo.Record{Topic: "latest", Key: []byte("{k")}))
	check.Error(t, r.send(p, kgo.Record{Topic: "t", Key: []byte("seven")}), "INVALID_RECORD")
	check.Error(t, r.send(p, kgo.Record{Topic: "t"}), "INVALID_RECORD")
	check.Equal(t, r.log(), []string{
		"named delete ann ", "named delete bo ", `named delete "5" nail `, "named delete {a}:b ",
		"t delete 7 ", "t delete 8 ", `latest put {k {"n":1,` + atNoon + `,"kafka_key":"{k"}`, `latest delete {k {"kafka_key":"{k"}`,
	})
}

func TestEveryTimestampIsKept(t *testing.T) {
	r := start(t, "", `tables: [{name: t, columns: "id:long"}]`)
	for i, millis := range []int64{-1, -62_135_596_800_000, -2, 253_402_300_799_999, 1.7e15, math.MinInt64} {
		b := batchOf(0, int32(i), `{"id":1}`)
		b.FirstTimestamp, b.MaxTimestamp = millis, millis
		r.dial().produce("t", b, nil)
	}
	check.Equal(t, r.log(), []string{
		`t put  {"id":1}`,
		`t put  {"id":1,"kafka_timestamp":"0001-01-01T00:00:00.000Z"}`,
		`t put  {"id":1,"kafka_timestamp":"1969-12-31T23:59:59.998Z"}`,
		`t put  {"id":1,"kafka_timestamp":"9999-12-31T23:59:59.999Z"}`,
		`t put  {"id":1,"kafka_headers":[{"key":"logplayer.timestamp","value":"1700000000000000"}]}`,
		`t put  {"id":1,"kafka_headers":[{"key":"logplayer.timestamp","value":"-9223372036854775808"}]}`,
	})
}

func TestARefusalExplainsARenamedField(t *testing.T) {
	b := batchOf(0, 0, `{"kafka_timestamp":"own"}`)
	b.FirstTimestamp = noon.UnixMilli()
	start(t, "", `tables: [{name: t, columns: "id:long"}]`).dial().produce("t", b, kerr.InvalidRecord, "the name kafka_timestamp is the protocol's", `"kafka_timestamp_2"`)
}

func TestDeadLettersKeepTheRestOfABatch(t *testing.T) {
	r := start(t, "", `tables: [{name: t, columns: "id:long", dead_letters: dead}]`)
	r.dial().produce("t", batchOf(0, 0, `{"id":"x"}`, `{"id":}`, "\xff", `{"id":4}`), nil)
	log := r.log()
	check.Equal(t, len(log), 4)
	check.Contains(t, log[0], `dead put  {"table":"t","cause":"field \"id\"`, `"record":"{\"id\":\"x\"}"`)
	check.Contains(t, log[1], `"cause":"it is malformed JSON`, `{\"value\":\"{\\\"id\\\":}\"}`)
	check.Contains(t, log[2], `{\"value_bytes\":\"/w==\"}`)
	check.Equal(t, log[3], `t put  {"id":4}`)
}

func TestEveryCompression(t *testing.T) {
	r := start(t, "", "")
	var want []string
	for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		value := strings.Repeat(fmt.Sprint(len(want)), 300_000)
		check.OK(t, r.send(r.producer(kgo.ProducerBatchCompression(codec)), kgo.Record{Topic: "t", Value: []byte(value)}))
		want = append(want, `t put  {"value":"`+value+`",`+atNoon+`}`)
	}
	check.Equal(t, r.log(), want)
	for _, codec := range []kgo.CompressionCodec{kgo.SnappyCompression(), kgo.ZstdCompression()} {
		p := r.producer(kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(32<<20), kgo.RecordRetries(1))
		check.Error(t, r.send(p, kgo.Record{Topic: "t", Value: make([]byte, 17<<20)}), "MESSAGE_TOO_LARGE")
	}
}

func TestARegistrysFraming(t *testing.T) {
	type reference struct {
		Name    string `json:"name"`
		Subject string `json:"subject"`
		Version int    `json:"version"`
	}
	document := func(kind, text string, references ...reference) map[string]any {
		return map[string]any{"schemaType": kind, "schema": text, "references": references}
	}
	documents := map[string]any{
		"/schemas/ids/1":             document("", `{"type":"record","name":"R","fields":[{"name":"id","type":"long"},{"name":"who","type":"x.Who"}]}`, reference{"x.Who", "a/who", 3}),
		"/subjects/a/who/versions/3": document("", `{"type":"record","name":"x.Who","fields":[{"name":"name","type":["null","string"]}]}`),
		"/schemas/ids/2": document("PROTOBUF", `syntax = "proto3"; import "who.proto"; message A { int64 id = 1; } message B { message C { int64 id = 1; Who who = 2; } }`,
			reference{"who.proto", "who", 1}),
		"/subjects/who/versions/1": document("PROTOBUF", `syntax = "proto3"; message Who { string name = 1; }`),
		"/schemas/ids/3":           document("JSON", `{}`),
		"/schemas/ids/4":           document("AVRO", `"long"`),
		"/schemas/ids/5":           document("AVRO", `{`),
		"/schemas/ids/7":           document("AVRO", `"string"`),
	}
	var isDown atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		switch found := documents[r.URL.Path]; {
		case isDown.Load() || user+password != "ab":
			w.WriteHeader(http.StatusUnauthorized)
		case found == nil:
			http.Error(w, `{"error_code":40403}`, http.StatusNotFound)
		default:
			check.Must(0, json.MarshalWrite(w, found))
		}
	}))
	defer server.Close()
	r := start(t, "registry: "+strings.Replace(server.URL, "//", "//a:b@", 1), `tables: [{name: t, columns: "id:long,who:struct<name:string>", key: id}, {name: text, columns: "value:string"}]`)
	framed := func(id byte, rest string) string { return string([]byte{0, 0, 0, 0, id}) + rest }
	first := batchOf(0, 0, framed(1, "\x02\x02\x06ann"), framed(2, "\x00\x08\x02"), framed(2, "\x04\x02\x00\x08\x03\x12\x04\x0a\x02bo"), framed(3, `{"id":4}`))

	isDown.Store(true)
	_, err := r.dial().ask(requestOf("t", first))
	check.Error(t, err, "EOF") // and no refusal, so that the producer tries again
	isDown.Store(false)
	w := r.dial()
	w.produce("t", first, nil)
	for value, cause := range map[string]string{
		framed(1, "\x02\x02\x06a"): "schema 1: cannot read it as Avro", framed(1, "\x02\x00\x00"): "more follows", framed(2, "\x02\x04"): "names a message",
		framed(5, ""): "schema 5: ", framed(6, ""): "schema 6: the registry at " + server.URL + " does not have it",
	} {
		w.produce("t", batchOf(0, 4, value), kerr.InvalidRecord, cause)
	}
	check.OK(t, r.send(r.producer(), kgo.Record{Topic: "t", Key: []byte(framed(4, "\x08"))}))
	check.OK(t, r.send(r.producer(), kgo.Record{Topic: "t", Key: []byte(framed(3, "3"))}))
	w.produce("text", batchOf(0, 0, framed(7, "\x04hi"), framed(1, "\x02\x00")), nil)
	check.Equal(t, r.log(), []string{
		`t put 1 {"id":1,"who":{"name":"ann"}}`, `t put 2 {"id":2}`, `t put 3 {"id":3,"who":{"name":"bo"}}`, `t put 4 {"id":4}`, `t delete 4 {"id":4}`,
		"t delete 3 ", `text put  {"value":"hi"}`, `text put  {"value":"{\"id\":1,\"who\":{\"name\":null}}"}`,
	})
}
