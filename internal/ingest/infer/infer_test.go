package infer_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/ingest/formats"
	"github.com/logplayer/logplayer/internal/ingest/infer"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/testkit/check"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// inferAndLoad returns the columns of a file, and fails the test unless the log would take its records with those.
func inferAndLoad(t *testing.T, format formats.Format, text string) (string, error) {
	t.Helper()
	fields, err := infer.Columns(t.Context(), strings.NewReader(text), format, "", nil)
	if err != nil {
		return "", err
	}
	check.OK(t, record.CheckColumns(fields))
	trial := check.Must(new(record.Checker).Begin(schemaOf(fields)))
	records := check.Must(formats.Open(strings.NewReader(text), format, formats.Options{Columns: fields}))
	defer records.Close()
	for {
		next, err := records.Next()
		if errors.Is(err, io.EOF) {
			return column.Format(fields), nil
		}
		if err = errors.Join(err, next.Malformed); err == nil {
			_, err = trial.Check(new(span.Put("t", nil, next.Value)))
		}
		if err != nil {
			t.Fatalf("%s does not take %q: %v", column.Format(fields), next.Value, err)
		}
	}
}

func schemaOf(fields []column.Field) span.Schema {
	schema := &pb.Schema{Table: "t"}
	for _, f := range fields {
		schema.Columns = append(schema.Columns, &pb.Column{Name: f.Name, Type: f.String()})
	}
	return check.Must(span.DecodeSchema(check.Must(proto.Marshal(schema))))
}

func TestJSONValues(t *testing.T) {
	for values, want := range map[string]string{
		`1 null -9223372036854775808`:     "long",
		`1 2.5 0.30000000000000004 1e300`: "double",
		`18446744073709551615 1`:          "decimal(38,0)",
		`9007199254740993 0.5`:            "decimal(38,1)",
		`0.12345678901234567890`:          "decimal(38,19)",
		`1e999`:                           "json",
		`true false`:                      "boolean",
		`"08000" "7"`:                     "string",
		`"2024-03-05"`:                    "date",
		`"2024-03-05" "2024-02-30"`:       "string",
		`"2024-03-05T10:11:12Z" "2024-03-05T10:11:12.5+01:00"`: "timestamp",
		`"2024-03-05T10:11:12.123456000"`:                      "timestamp_ntz",
		`"2024-03-05T10:11:12.123456789Z"`:                     "string",
		`"2024-03-05T10:11:12Z" "2024-03-05T10:11:12"`:         "string",
		`1 "1"`:                              "json",
		`null`:                               "json",
		`[] [1,null] [2.5]`:                  "array<double>",
		`[] {}`:                              "json",
		`{}`:                                 "json",
		`{"a":1} {"b":[{"c":true},{"c":0}]}`: "struct<a:long,b:array<struct<c:json>>>",
		`{"a":1,"a":2}`:                      "json",
		`{"":1,"a":1}`:                       "json",
		`{"17":1} {"18":1}`:                  "json",
		strings.Repeat("[", 30) + strings.Repeat("]", 30): strings.Repeat("array<", 20) + "json" + strings.Repeat(">", 20),
	} {
		got, err := inferAndLoad(t, formats.JSON, `{"v":`+strings.ReplaceAll(values, " ", `}{"v":`)+"}")
		if err != nil || got != "v:"+want {
			t.Errorf("%s: got %s, %v, want %s", values, got, err, want)
		}
	}
}

func TestCSVValues(t *testing.T) {
	for values, want := range map[string]string{
		"1||-2": "long", "8000|08000": "string", "+4930123": "string", "12E3": "string", "1|N/A": "string", "": "string",
		"1,5|2": "double", "1.234|2.5": "double", "1.234": "string", "1.234|2,5": "string", "192.168.100.200": "string",
		"TRUE|false": "boolean", "true|1": "string", "1e999": "string", "123456789012345678901": "decimal(38,0)",
		"01/02/2024": "string", "01/02/2024|13/02/2024": "date", "13/02/2024|02/13/2024": "string", "2024-03-05 10:11": "timestamp_ntz",
	} {
		got, err := inferAndLoad(t, formats.CSV, "US Gross;v\n1;"+strings.ReplaceAll(values, "|", "\n1;"))
		if err != nil || got != "`US Gross`:long,v:"+want {
			t.Errorf("%s: got %s, %v, want %s", values, got, err, want)
		}
	}
}

func TestDeclaredTypesGiveWayToValuesThatTheyWouldChange(t *testing.T) {
	sample := func(name string) string { return string(check.Must(os.ReadFile("../formats/testdata/" + name))) }
	check.Contains(t, check.Must(inferAndLoad(t, formats.Parquet, sample("types.parquet"))), "u64:decimal(20,0),", "wide:string,",
		"at:timestamp,local:string,items:array<struct<n:integer,tags:array<string>>>,counts:map<integer,array<long>>")
	check.Contains(t, check.Must(inferAndLoad(t, formats.Avro, sample("types-null.avro"))), "either:json,", "local:timestamp_ntz,nanos:string,")
}

func TestNamesThatAreData(t *testing.T) {
	records := func(n int, format string) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, format, i)
		}
		return text.String()
	}
	check.Equal(t, check.Must(inferAndLoad(t, formats.JSON, records(30, `{"by":{"user%d":1}}`))), "by:json")
	check.Equal(t, check.Must(inferAndLoad(t, formats.JSON, records(20_000, `{"by":{"user%d":1},"n":1}`))), "by:json,n:long")
	for text, cause := range map[string]string{
		records(5000, `{"user%d":1}`): "limit of 4096", "{}\nnot JSON": "line 2", `{"a":1,"a":2}`: `"a" twice`, "": "no record",
		`{"":1}`: "name",
	} {
		_, err := inferAndLoad(t, formats.JSON, text)
		check.Error(t, err, cause)
	}
}

func FuzzInferredColumnsTakeTheirFile(f *testing.F) {
	f.Add(false, `{"a":1.5,"b":{"c":["2024-03-05T10:11:12Z"]}} {"a":18446744073709551616,"b":null}`)
	f.Add(true, "Title\nid;price;day;ok\n1;1,5;13/01/2024 1:02 PM;TRUE\n2;1.234;01/02/2024 10:11;\n")
	f.Fuzz(func(t *testing.T, isCSV bool, text string) {
		format := formats.JSON
		if isCSV {
			format = formats.CSV
		}
		_, _ = inferAndLoad(t, format, text) // which fails the test if there are columns that do not fit
	})
}
