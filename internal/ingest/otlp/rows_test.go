package otlp

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

var logs, traces, metrics = signals[0], signals[1], signals[2]

// rowsOf returns a request's rows, and checks that its table and PostgreSQL would take each.
func rowsOf(t testing.TB, s *signal, body []byte, isJSON bool) (rows string, err error) {
	data, err := s.decode(body, isJSON)
	if err != nil {
		return "", err
	}
	trial := check.Must(checker.Begin(check.Must(s.table.Schema())))
	defer trial.End()
	cannotRecur(data)
	_, err = eachRow(data, "r", func(row []byte) error {
		m := span.Put(s.table.Name, nil, row)
		if _, err := trial.Check(&m); err != nil || !utf8.Valid(row) || bytes.Contains(bytes.ReplaceAll(row, []byte(`\\`), nil), []byte(`\u0000`)) {
			t.Fatalf("%v: %s", err, row)
		}
		rows += string(row) + "\n"
		return nil
	})
	return rows, err
}

var checker record.Checker

func sample(s *signal, extension string) []byte {
	return check.Must(os.ReadFile("testdata/" + s.table.Name + extension))
}

// The rows are in users' logs and stores, so their form must not change.
func TestTheSamplesMakeTheirRows(t *testing.T) {
	for _, s := range signals {
		check.Equal(t, check.Must(rowsOf(t, s, sample(s, ".json"), true)), string(sample(s, ".rows.jsonl")))
	}
}

func TestARequestToAnotherSignalsPathIsRefused(t *testing.T) {
	for _, sent := range signals {
		encoded := check.Must(proto.Marshal(check.Must(sent.decode(sample(sent, ".json"), true))))
		for _, s := range signals {
			_, asJSON := s.decode(sample(sent, ".json"), true)
			_, asProtobuf := s.decode(encoded, false)
			if s != sent {
				check.Error(t, asJSON, "it is one for "+sent.path)
				check.Error(t, asProtobuf, "it is not an OTLP request for "+s.path)
			}
		}
	}
}

// eachField calls f with requests that have one field set, for every field that the messages have.
func eachField(m protoreflect.Message, path []protoreflect.FullName, f func(path string)) {
	for i := range m.Descriptor().Fields().Len() {
		field := m.Descriptor().Fields().Get(i)
		if slices.Contains(path, field.FullName()) || strings.HasSuffix(string(field.Name()), "strindex") {
			continue // it contains itself, or is only for profiles
		}
		inner, before := slices.Concat(path, []protoreflect.FullName{field.FullName()}), proto.Clone(m.Interface())
		value := m.NewField(field)
		if field.IsList() {
			value = value.List().NewElement()
		}
		if field.Message() == nil {
			value = someValue(field.Kind())
		}
		if field.IsList() {
			m.Mutable(field).List().Append(value)
		} else {
			m.Set(field, value)
		}
		if field.Message() == nil {
			f(fmt.Sprint(inner))
		} else {
			addItem(value.Message())
			eachField(value.Message(), inner, f)
		}
		proto.Reset(m.Interface())
		proto.Merge(m.Interface(), before)
	}
}

// addItem gives a message that holds rows one.
func addItem(m protoreflect.Message) {
	for _, name := range []protoreflect.Name{"scope_logs", "scope_spans", "scope_metrics", "log_records", "spans", "metrics", "gauge", "data_points"} {
		if field := m.Descriptor().Fields().ByName(name); field != nil && field.IsList() {
			addItem(m.Mutable(field).List().AppendMutable().Message())
		} else if field != nil {
			addItem(m.Mutable(field).Message())
		}
	}
}

func someValue(kind protoreflect.Kind) protoreflect.Value {
	return protoreflect.ValueOf(map[protoreflect.Kind]any{
		protoreflect.BoolKind: true, protoreflect.EnumKind: protoreflect.EnumNumber(77), protoreflect.StringKind: "77", protoreflect.BytesKind: []byte("\x77\xbe\xfb"),
		protoreflect.DoubleKind: 77.0, protoreflect.Int64Kind: int64(77), protoreflect.Sfixed64Kind: int64(77), protoreflect.Sint32Kind: int32(77),
		protoreflect.Uint32Kind: uint32(77), protoreflect.Fixed32Kind: uint32(77), protoreflect.Uint64Kind: uint64(77), protoreflect.Fixed64Kind: uint64(77),
	}[kind])
}

var base64IDs = regexp.MustCompile(`("(?:traceId|spanId|parentSpanId)":\s*")([^"]*)`)

// This also fails when a new version of the messages has a field that no column keeps.
func TestEveryFieldReachesARowFromBothEncodings(t *testing.T) {
	count := 0
	for _, s := range signals {
		data := s.data.ProtoReflect().New()
		eachField(data, nil, func(path string) {
			count++
			rows := check.Must(rowsOf(t, s, check.Must(proto.Marshal(data.Interface())), false))
			if !strings.Contains(rows, "77") && !strings.Contains(rows, "true") && !strings.Contains(rows, "d777") {
				t.Errorf("%s is lost: %s", path, rows)
			}
			text := base64IDs.ReplaceAllFunc(check.Must(protojson.MarshalOptions{UseEnumNumbers: true}.Marshal(data.Interface())), func(member []byte) []byte {
				parts := base64IDs.FindSubmatch(member)
				return hex.AppendEncode(slices.Clone(parts[1]), check.Must(base64.StdEncoding.DecodeString(string(parts[2]))))
			})
			check.Equal(t, check.Must(rowsOf(t, s, text, true)), rows)
		})
	}
	check.Equal(t, count > 300, true)
}

// nest wraps a value in fields with the given numbers, the outermost first.
func nest(value []byte, numbers ...protowire.Number) []byte {
	for _, number := range slices.Backward(numbers) {
		value = protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), value)
	}
	return value
}

var escapedByte = regexp.MustCompile("\uFFFD[0-9A-F]{2}")

func FuzzAnyTextIsKept(f *testing.F) {
	for _, text := range []string{"plain é", "a\x00b", "\xff\xc3", "\uFFFD", "\uFFFD41", "\uFFFDA\x80", "\xed\xa0\xbd", `\u0000`, strings.Repeat("\x80", 200)} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		data := check.Must(logs.decode(nest(text, 1, 3), false)).ProtoReflect()
		resource := data.Get(data.Descriptor().Fields().ByNumber(1)).List().Get(0).Message()
		kept := resource.Get(resource.Descriptor().Fields().ByNumber(3)).String()
		check.Equal(t, utf8.ValidString(kept) && !strings.Contains(kept, "\x00"), true)
		restored := escapedByte.ReplaceAllStringFunc(kept, func(s string) string { return string(check.Must(hex.DecodeString(s[len(mark):]))) })
		check.Equal(t, restored, string(text))
	})
}

func TestJSONKeepsWhatIsNotUnicode(t *testing.T) {
	body := `{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"body":{"stringValue":"` + "\xff" + `\ud83d\ude00\ud83d\u0041\/\n\u0000"}}]}]}]}`
	check.Contains(t, check.Must(rowsOf(t, logs, []byte(body), true)), `"body":"�FF😀�ED�A0�BDA/\n�00"`)
}

func TestBadRequestsAreRefusedWithTheirCause(t *testing.T) {
	deep := func(levels int) []byte {
		return nest(nil, slices.Concat([]protowire.Number{1, 2, 2, 5}, slices.Repeat([]protowire.Number{6, 1, 2}, levels))...)
	}
	deepJSON := func(levels int) []byte {
		return []byte(`{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"body":` + strings.Repeat(`{"kvlistValue":{"values":[{"value":`, levels) + "{}" +
			strings.Repeat("}]}}", levels) + "}]}]}]}")
	}
	check.Equal(t, check.Must(rowsOf(t, logs, deep(100), false)), check.Must(rowsOf(t, logs, deepJSON(100), true)))
	for _, c := range []struct {
		body   string
		isJSON bool
		code   codes.Code
		cause  string
	}{
		{"\x0a\x05ab", false, codes.InvalidArgument, "unexpected EOF"},
		{string(deep(1000)), false, codes.InvalidArgument, "nested too deeply"},
		{string(nest(bytes.Repeat(nest(nil, 2), 1<<20), 1, 2)), false, codes.ResourceExhausted, "decoded, the request is over the limit of 128 MiB"},
		{"", true, codes.InvalidArgument, "not an OTLP request for /v1/logs"},
		{`{"resourceLogs":[`, true, codes.InvalidArgument, "unexpected EOF"},
		{`{"resource_metrics":[{}]}`, true, codes.InvalidArgument, "it is one for /v1/metrics"},
		{`{} {}`, true, codes.InvalidArgument, "unexpected token"},
		{`{"resourceLogs":7}`, true, codes.InvalidArgument, "unexpected token 7"},
		{`{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"spanId":"7u4Zt+w8GxQ="}]}]}]}`, true, codes.InvalidArgument, `"7u4Zt+w8GxQ=" is not in hex`},
		{string(deepJSON(1000)), true, codes.InvalidArgument, "nested too deeply"},
		{`{"resourceLogs":[` + strings.Repeat("{},", 1<<20), true, codes.ResourceExhausted, "decoded"},
	} {
		_, err := rowsOf(t, logs, []byte(c.body), c.isJSON)
		check.Error(t, err, c.cause)
		check.Equal(t, status.Code(err), c.code)
	}
}

func TestOnlyWhatCannotRecurIsTakenForARetry(t *testing.T) {
	const second = 1_800_000_000_000_000_000
	at := func(member string, nanoseconds uint64) string {
		return fmt.Sprintf(`"%sUnixNano":"%d"`, member, second+nanoseconds)
	}
	wrappers := map[*signal]string{
		logs:    `{"resourceLogs":[{"scopeLogs":[{"logRecords":[{%s}]}]}]}`,
		traces:  `{"resourceSpans":[{"scopeSpans":[{"spans":[{%s}]}]}]}`,
		metrics: `{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"sum":{"dataPoints":[{%s}]}}]}]}]}`,
	}
	for _, c := range []struct {
		signal *signal
		items  string
		want   bool
	}{
		{logs, "", false},
		{logs, at("time", 123_456_789), true},
		{logs, at("observedTime", 123_456_789), true},
		{logs, at("time", 123_456_789) + "," + at("observedTime", 123_000_000), false},
		{logs, at("time", 123_000_000) + "},{" + at("time", 124_000_000), false},
		{logs, at("time", 123_000_064) + "},{" + at("time", 124_000_000-128), false}, // milliseconds, through a float64
		{logs, at("time", 123_456_700), false},
		{logs, at("time", 123_456_000) + "," + at("observedTime", 123_457_000), false},
		{logs, at("time", 123_456_000) + "},{" + at("time", 123_456_000), false},
		{logs, at("time", 123_456_000) + "},{" + at("time", 123_457_000), true},
		{traces, at("startTime", 123_456_789), false},
		{traces, `"traceId":"00","spanId":"01"`, false},
		{traces, `"traceId":"01","spanId":"01"`, true},
		{metrics, at("time", 123_456_789), true},
		{metrics, at("time", 0) + "," + at("startTime", 123_456_789), false},
		{metrics, at("time", 123_456_000) + "," + at("startTime", 23_456_000), true},
	} {
		if cannotRecur(check.Must(c.signal.decode(fmt.Appendf(nil, wrappers[c.signal], c.items), true))) != c.want {
			t.Errorf("%s: want %t", c.items, c.want)
		}
	}
}

func fuzzRequests(f *testing.F, isJSON bool) {
	for i, s := range signals {
		body := sample(s, ".json")
		if !isJSON {
			body = check.Must(proto.Marshal(check.Must(s.decode(body, true))))
		}
		f.Add(uint8(i), body)
	}
	f.Fuzz(func(t *testing.T, i uint8, body []byte) {
		_, err := rowsOf(t, signals[int(i)%len(signals)], body, isJSON)
		if err != nil && (!utf8.ValidString(err.Error()) || strings.Contains(err.Error(), "invalid UTF-8") || status.Code(err) == codes.Unknown) {
			t.Fatal(err)
		}
	})
}

func FuzzProtobuf(f *testing.F) { fuzzRequests(f, false) }
func FuzzJSON(f *testing.F)     { fuzzRequests(f, true) }
