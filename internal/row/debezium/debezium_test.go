package debezium_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/row/debezium"
	"github.com/logplayer/logplayer/internal/testkit/check"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// e2e/kafkatarget compares the types that every PostgreSQL has with Debezium itself. These are the others.

func tableOf(c *pb.Column) *debezium.Table {
	c.Name, c.PostgresModifier = "c", -1
	described := &pb.Schema{Table: "public.t", Columns: []*pb.Column{c}}
	for name, extension := range map[string]string{"geometry": "postgis", "vector": "vector", "sparsevec": "vector", "hstore": "hstore"} {
		described.PostgresTypes = append(described.PostgresTypes, &pb.PostgresType{Schema: "public", Name: name, Extension: extension})
	}
	return debezium.NewTable(check.Must(span.DecodeSchema(check.Must(proto.Marshal(described)))), debezium.Options{Server: "s", Name: "n", Bare: true})
}

func envelope(t *debezium.Table, row string, partial bool) (string, error) {
	after, err := t.Read(nil, []byte(row))
	if err != nil {
		return "", err
	}
	b, err := t.AppendValue(nil, &debezium.Event{Op: debezium.Create, After: after, Partial: partial})
	return string(b), err
}

func TestTypesOfExtensionsAndOfOtherSources(t *testing.T) {
	for _, c := range []struct {
		column      *pb.Column
		value, want string
	}{
		{&pb.Column{PostgresType: "public.geometry"}, `"0101000020E6100000000000000000F03F0000000000000040"`, `{"wkb":"AQEAACDmEAAAAAAAAAAA8D8AAAAAAAAAQA==","srid":4326}`},
		{&pb.Column{PostgresType: "public.vector"}, `"[1,2.5]"`, `[1.0,2.5]`},
		{&pb.Column{PostgresType: "public.sparsevec"}, `"{1:1,3:2.5}/5"`, `{"dimensions":5,"vector":[[1,1.0],[3,2.5]]}`},
		{&pb.Column{PostgresType: "other.vector"}, `"[1,2.5]"`, `"[1,2.5]"`},
		{&pb.Column{LogicalType: "decimal(5,2)"}, `1.5`, `"AJY="`},
		{&pb.Column{LogicalType: "timestamp_ntz"}, `"1970-01-01 00:00:01.5"`, `1500000`},
		{&pb.Column{LogicalType: "enum"}, `"a"`, `"a"`},
		{&pb.Column{PostgresType: "interval"}, `"178000000 years"`, `null`},
		{&pb.Column{PostgresType: "timestamp without time zone"}, `"294276-12-31 23:59:59"`, `null`},
	} {
		table := tableOf(c.column)
		check.Contains(t, check.Must(envelope(table, `{"c":`+c.value+`}`, false)), `"after":{"c":`+c.want+`}`)
		check.Equal(t, strings.Contains(string(table.AppendUnconverted(nil)), c.value), c.want == "null")
	}
}

func TestWhatTheFormatCannotHoldIsRefused(t *testing.T) {
	table := tableOf(&pb.Column{PostgresType: "numeric", Required: true})
	for row, cause := range map[string]string{
		`{"c":"NaN"}`: `column "c" has "NaN"`, `{"d":1}`: `no column "d"`, `[]`: "not a JSON object", `{"c":`: "EOF", `{}`: "no placeholder",
	} {
		_, err := envelope(table, row, true)
		check.Error(t, err, cause)
	}
}

var fuzzedTypes = []string{
	"text", "boolean", "integer", "real", "numeric", "bytea", "date", "interval", "point", "bit varying", "time with time zone", "time without time zone",
	"timestamp with time zone", "timestamp without time zone", "public.geometry", "public.vector", "public.sparsevec", "public.hstore", "text[]", "numeric[]", "date[]",
}

// A producer may append any value under a source's schema.
func FuzzEveryEnvelopeIsJSON(f *testing.F) {
	for _, value := range []string{`""`, `1`, `"-"`, `"{\"a"`, `"{"`, `"{,}"`, `{}`, `"2024-01-01 00:00:00.1234567+00"`, `"\"a\"=>NULL"`, `"xinfinity"`} {
		f.Add(`{"c":` + value + `}`)
	}
	var tables []*debezium.Table
	for _, name := range fuzzedTypes {
		tables = append(tables, tableOf(&pb.Column{PostgresType: name}))
	}
	names := slices.Clone(fuzzedTypes)
	for _, name := range []string{"bit(9)", "point", "geometry", "time", "datetime", "timestamp", "enum('a')", "bigint unsigned"} {
		names, tables = append(names, "MySQL's "+name), append(tables, mySQLTable(name, debezium.Options{}))
	}
	f.Fuzz(func(t *testing.T, row string) {
		for i, table := range tables {
			if text, err := envelope(table, row, false); err == nil && (!json.Valid([]byte(text)) || !utf8.ValidString(text)) {
				t.Errorf("%s: %s", names[i], text)
			}
		}
	})
}
