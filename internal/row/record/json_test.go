package record_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

func jsonFormat(columns string) record.Format {
	return record.Format{Fields: check.Must(column.ParseList(columns))}
}

func TestJSONValues(t *testing.T) {
	for _, c := range [][3]string{
		{"long", "-9223372036854775808", "v=-9223372036854775808"},
		{"long", "9223372036854775808", "out of range for long"},
		{"long", "1e3", "v=1000"},
		{"long", "12.0", "v=12"},
		{"long", "1.5", "more digits after the point than long keeps"},
		{"long", "1e999999999", "out of range"},
		{"long", `"-12"`, "v=-12"},
		{"long", `"1.0"`, "v=1}"},
		{"integer", `"007"`, "v=7}"},
		{"integer", `"7.5"`, "more digits after the point"},
		{"integer", `" 7"`, `expected integer, not the string " 7"`},
		{"short", `""`, `expected short, not the string ""`},
		{"byte", `"128"`, "out of range for byte"},
		{"double", `"-1.5e+3"`, "v=-1500}"},
		{"json", `{"a": [1.10, 1e999]}`, `v={"a": [1.10, 1e999]}}`},
		{"json", `"a\n"`, `v="a\n"}`},
		{"json", `null`, "{}"},
		{"json not null", `null`, "it is required"},
		{"array<json>", `[true,{},null]`, "v=[true {} null]"},
		{"string", `{}`, "the type json takes any value"},
		{"timestamp", `"2024-03-05 10:11:12 UTC"`, "v=2024-03-05T10:11:12.000000Z"},
		{"timestamp", `"2024-03-05 10:11:12.5 -0330"`, "v=2024-03-05T13:41:12.500000Z"},
		{"timestamp", `"2024-03-05T10:11Z"`, "v=2024-03-05T10:11:00.000000Z"},
		{"timestamp", `"2024-03-05T1:11:12,5Z"`, "v=2024-03-05T01:11:12.500000Z"},
		{"timestamp", `"2024-03-05  10:11:12Z"`, "v=2024-03-05T10:11:12.000000Z"},
		{"timestamp(UTC)", `"2024-03-05 10:11:12 CST"`, "expected a timestamp such as"},
		{"timestamp(UTC)", `"2024-03-05 10:11:12 "`, "expected a timestamp such as"},
		{"timestamp(ms)", `"2024-03-05"`, "the column as timestamp(ms,UTC)"},
		{"timestamp(UTC)", `"2024-03-05"`, "v=2024-03-05T00:00:00.000000Z"},
		{"timestamp(+05:30)", `"2024-03-05 10:11"`, "v=2024-03-05T04:41:00.000000Z"},
		{"timestamp(Europe/Berlin)", `"2024-03-31 01:59:59"`, "v=2024-03-31T00:59:59.000000Z"},
		{"timestamp(Europe/Berlin)", `"2024-03-31 03:00:00"`, "v=2024-03-31T01:00:00.000000Z"},
		{"timestamp(Europe/Berlin)", `"2024-10-27T02:30:00+01:00"`, "v=2024-10-27T01:30:00.000000Z"},
		{"timestamp(ms,Europe/Berlin)", "1517966773840", "v=2018-02-07T01:26:13.840000Z"},
		{"timestamp", `"1517966773840"`, "register the column as timestamp(s),"},
		{"timestamp_ntz", `"2024-03-05"`, "v=2024-03-05 00:00:00.000000"},
		{"timestamp_ntz", `"2024-03-05 10:11:12Z"`, "expected a timestamp_ntz such as"},
		{"timestamp", `"2026-01-31T10:30:00+0100"`, "v=2026-01-31T09:30:00.000000Z"},
		{"long", "null", "{}"},
		{"long not null", "null", "it is required"},
		{"byte", "128", "out of range for byte"},
		{"float", "0.1", "v=0.1"},
		{"float", "1e39", "out of range for float"},
		{"double", `"-Infinity"`, "v=-Inf"},
		{"double", `"0x1p2"`, "expected double"},
		{"boolean", "false", "v=false"},
		{"boolean", "1", "expected boolean, not 1"},
		{"string", `"a\u00e9\n"`, "v=aé\n"},
		{"string", "5", "expected string, not 5"},
		{"string", "\"\xff\"", "it is not JSON: invalid UTF-8"},
		{"string", `"\ud800"`, "it is not JSON"},
		{"binary", `"aGk="`, "v=hi"},
		{"binary", `"hi!"`, "expected binary as base64"},
		{"decimal(5,2)", "-123.4", "v=-123.40"},
		{"decimal(5,2)", `"0.050"`, "v=0.05"},
		{"decimal(5,2)", "1234", "out of range for decimal(5,2)"},
		{"decimal(5,2)", "0.001", "more digits after the point"},
		{"decimal(5,2)", `"1,5"`, `expected a number, not "1,5"`},
		{"decimal(38,0)", "-" + strings.Repeat("9", 38), "v=-" + strings.Repeat("9", 38)},
		{"date", `"1969-12-31"`, "v=1969-12-31"},
		{"date", `"2026-02-30"`, `expected a date such as "2026-01-31"`},
		{"timestamp", `"2026-01-31T10:30:00.123456789+01:00"`, "v=2026-01-31T09:30:00.123456Z"},
		{"timestamp", `"1969-12-31 23:59:59.5+00"`, "v=1969-12-31T23:59:59.500000Z"},
		{"timestamp", `"2026-01-31 10:30:00+01:00"`, "v=2026-01-31T09:30:00.000000Z"},
		{"timestamp", `"2026-01-31T09:30:00"`, "the column as timestamp(UTC)"},
		{"timestamp", `"0000-01-01T00:00:00Z"`, "outside the years 1 to 9999"},
		{"timestamp_ntz", `"2026-01-31T09:30:00"`, "v=2026-01-31 09:30:00.000000"},
		{"timestamp", "1517966773840", "register the column as timestamp(s), timestamp(ms),"},
		{"timestamp(ms)", "1517966773840", "v=2018-02-07T01:26:13.840000Z"},
		{"timestamp(ms)", `"1517966773840"`, "v=2018-02-07T01:26:13.840000Z"},
		{"timestamp(ms)", "1.51796677384e12", "v=2018-02-07T01:26:13.840000Z"},
		{"timestamp(ms)", `"2026-01-31T09:30:00Z"`, "v=2026-01-31T09:30:00.000000Z"},
		{"timestamp(s)", "1517966773.8401239", "v=2018-02-07T01:26:13.840123Z"},
		{"timestamp(s)", "-0.0000001", "v=1969-12-31T23:59:59.999999Z"},
		{"timestamp(s)", "1517966773840", "outside the years 1 to 9999"},
		{"timestamp(s)", "18446744073710", "outside the years 1 to 9999"}, // its microseconds would wrap to 1970
		{"timestamp(s)", "1e999999999", "outside the years 1 to 9999"},
		{"timestamp(ns)", "-1", "v=1969-12-31T23:59:59.999999Z"},
		{"timestamp_ntz(us)", "1", "v=1970-01-01 00:00:00.000001"},
		{"date", "17569", "register the column as date(days)"},
		{"date(days)", "17569", "v=2018-02-07"},
		{"date(days)", `"2018-02-07"`, "v=2018-02-07"},
		{"date(days)", "1.5", "more digits after the point"},
		{"array<array<long>>", "[[1,null],[],null]", "v=[[1 null] [] null]"},
		{"array<long>", `[1,"x"]`, `field "v.1": expected long`},
		{"array<long>", `{}`, "expected array, not an object"},
		{"map<integer,string>", `{"7":"a"}`, "v=[7:a]"},
		{"map<integer,string>", `{"x":"a"}`, `field "v.x": its key: expected integer`},
		{"struct<a:long not null,b:string>", `{"b":"x"}`, `field "v.a": it is required`},
		{"struct<a:long>", `{"a":null,"a":2}`, `field "v.a": it is there twice`},
		{"struct<a:long>", `{"A":1}`, `field "v.A": the table has no such column`},
	} {
		check.Contains(t, decode(t, jsonFormat("v:"+c[0]), []byte(`{"v": `+c[1]+` }`)), c[2])
	}
}

func TestJSONThatIsNoRecord(t *testing.T) {
	for text, want := range map[string]string{
		``: "it is empty", `[1]`: "must be a JSON object, not an array", `{"v":1`: "it is not JSON", `{"v":1}{"v":2}`: "more follows",
	} {
		check.Contains(t, decode(t, jsonFormat("v:long"), []byte(text)), want)
	}
}

func TestRescueKeepsWhatDoesNotFit(t *testing.T) {
	format := jsonFormat("id:long not null,n:long,s:struct<a:long>,l:array<struct<a:long>>")
	format.Rescue = true
	check.Equal(t, decode(t, format, []byte(`{"id":1,"n":"x","a/b":[1, 2],"s":{"a":1,"b":2},"l":[{"a":1},7,{"a":true}],"_rescued":1}`)),
		`{id=1 s={a=1} l=[{a=1} null {}] _rescued={"n":"x","a~1b":[1, 2],"s/b":2,"l/1":7,"l/2/a":true,"_rescued":1}}`)
	check.Equal(t, decode(t, format, []byte(`{"id":1}`)), "{id=1}")
	check.Contains(t, decode(t, format, []byte(`{"id":"x"}`)), `field "id": expected long`)
}

func TestPostgresValues(t *testing.T) {
	numeric := func(precision, scale int32) int32 { return precision<<16 | scale + 4 }
	format := check.Must(record.FormatOf(check.Must(span.NewSchema("t", []span.Column{
		{Name: "any", PostgresType: "numeric", PostgresModifier: -1}, {Name: "price", PostgresType: "numeric", PostgresModifier: numeric(6, 2)},
		{Name: "data", PostgresType: "bytea"}, {Name: "day", PostgresType: "date"}, {Name: "doc", PostgresType: "jsonb"},
	}, nil))))
	check.Equal(t, column.Format(format.Columns()), "any:string,price:decimal(6,2),data:binary,day:date,doc:string,_rescued:string")
	check.Equal(t, decode(t, format, []byte(`{"any":1.50,"price":"NaN","data":"\\x6869","day":"infinity","doc":"null"}`)),
		`{any=1.50 data=hi doc=null _rescued={"price":"NaN","day":"infinity"}}`)
}

func TestARecordCannotTakeAllMemory(t *testing.T) {
	var fields []string
	for i := range 2000 {
		fields = append(fields, "f"+strconv.Itoa(i)+":string")
	}
	format := jsonFormat("v:array<struct<" + strings.Join(fields, ",") + ">>")
	check.Contains(t, decode(t, format, []byte(`{"v":[{}`+strings.Repeat(",{}", 100_000)+`]}`)), "more than the limit of 256 MiB")

	format = jsonFormat("m:map<string,array<long>>")
	format.Rescue = true
	paths := `{"m":{"` + strings.Repeat("k", 20_000) + `":[""` + strings.Repeat(`,""`, 10_000) + `]}}`
	check.Contains(t, decode(t, format, []byte(paths)), "rescued fields and their paths are over the limit of 32 MiB")
}

func TestARecordFaresTheSameInATableThatHasGrown(t *testing.T) {
	format := jsonFormat("who:struct<age:long>")
	format.Rescue = true
	batch := column.NewBatch(append(jsonFormat("who:struct<age:long,pet:string>").Fields, record.Rescued))
	check.OK(t, check.Must(format.NewDecoder(batch)).Decode([]byte(`{"who":{"pet":"cat"}}`), batch.AddRow()))
	check.Equal(t, showFields(batch.Columns, 0), `{who={} _rescued={"who/pet":"cat"}}`)
}

func FuzzJSON(f *testing.F) {
	f.Add([]byte(`{"n":1,"d":"1.5","s":{"t":"2026-01-31T09:30:00Z","x":[1]},"l":[["a"]],"m":{"1":true}}`))
	format := jsonFormat("n:long,d:decimal(9,3),s:struct<t:timestamp>,l:array<array<string>>,m:map<long,boolean>")
	format.Rescue = true
	f.Fuzz(func(t *testing.T, value []byte) {
		batch := column.NewBatch(format.Columns())
		if check.Must(format.NewDecoder(batch)).Decode(value, batch.AddRow()) != nil {
			return
		}
		if rescued := batch.Column("_rescued"); !json.Valid(value) || rescued.Valid(0) && !json.Valid(rescued.Bytes(0)) {
			t.Fatalf("it took %q as %s", value, showFields(batch.Columns, 0))
		}
	})
}
