package debezium_test

import (
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/row/debezium"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
	"github.com/logplayer/logplayer/span"
)

// mySQLTable has one column, c, which is NOT NULL.
func mySQLTable(typ string, o debezium.Options, key ...string) *debezium.Table {
	c := mysqltest.Sample{Type: typ}.Column("c")
	c.Required = true
	schema := check.Must(span.NewSchema("shop.t", []span.Column{c}, key))
	o.MySQL = debezium.IsOfMySQL(schema)
	return debezium.NewTable(schema, o)
}

// Where no comment says otherwise, Debezium 3.5 writes the same when it follows MySQL 8.4.
func TestTypesOfMySQL(t *testing.T) {
	const line = "01020000000200000000000000000000000000000000000000000000000000f03f000000000000f03f"
	for _, c := range []struct{ typ, value, want, schema string }{
		{"tinyint unsigned", `255`, `255`, `"int16"`},
		{"int unsigned", `4294967295`, `4294967295`, `"int64"`},
		{"bigint unsigned", `9223372036854775807`, `9223372036854775807`, `{"type":"int64","optional":false,"field":"c"}`},
		{"year", `2024`, `2024`, `"int32","optional":false,"name":"io.debezium.time.Year"`},
		{"year", `0`, `0`, "Year"}, // it has 1900 or 2000
		{"decimal(10,2)", `-99999999.90`, `"/av0HAo="`, `{"scale":"2","connect.decimal.precision":"10"}`},
		{"bit(1)", `true`, `true`, `"boolean"`},
		{"bit(9)", `"100000001"`, `"AQE="`, `Bits","version":1,"parameters":{"length":"9"}`},
		{"bit(64)", `"` + strings.Repeat("0", 61) + `101"`, `"BQAAAAAAAAA="`, `{"length":"64"}`},
		{"binary(3)", `"\\x00ff00"`, `"AP8A"`, `"bytes"`},
		{"json", `"null"`, `"null"`, "io.debezium.data.Json"},
		{"enum('a','it''s','x,y')", `"it's"`, `"it's"`, `Enum","version":1,"parameters":{"allowed":"a,it's,x\\,y"}`},
		{"set('a','b','c')", `"a,c"`, `"a,c"`, `EnumSet","version":1,"parameters":{"allowed":"a,b,c"}`},
		{"geometry", `"\\xe6100000` + line + `"`, `{"wkb":"AQIAAAACAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAPA/AAAAAAAA8D8=","srid":4326}`, "geometry.Geometry"},
		{"point", `"\\x000000000101000000000000000000f03f0000000000000040"`, `{"x":1.0,"y":2.0,"wkb":"AQEAAAAAAAAAAADwPwAAAAAAAABA","srid":null}`, "geometry.Point"},
		{"date", `"2024-02-29"`, `19782`, "time.Date"},
		{"date", `"0024-01-01"`, `-710762`, "time.Date"}, // it has 2024
		{"datetime", `"2024-01-02 03:04:05"`, `1704164645000`, "time.Timestamp"},
		{"datetime(3)", `"2024-01-02 03:04:05.12"`, `1704164645120`, "time.Timestamp"},
		{"datetime(6)", `"9999-12-31 23:59:59.999999"`, `253402300799999999`, "time.MicroTimestamp"},
		{"timestamp", `"2024-01-02 03:04:05+00"`, `"2024-01-02T03:04:05Z"`, "time.ZonedTimestamp"},
		{"timestamp(3)", `"2024-01-02 03:04:05.12+00"`, `"2024-01-02T03:04:05.120Z"`, "time.ZonedTimestamp"},
		{"time", `"-838:59:59"`, `-3020399000000`, "time.MicroTime"},
		{"time(1)", `"-00:00:00.5"`, `-500000`, "time.MicroTime"},
	} {
		table := mySQLTable(c.typ, debezium.Options{})
		check.Contains(t, check.Must(envelope(table, `{"c":`+c.value+`}`, false)), `"after":{"c":`+c.want+`}`, c.schema)
		check.Equal(t, len(table.AppendUnconverted(nil)), 0)
	}
}

func TestADayThatNoCalendarHasNeverBecomesAnother(t *testing.T) {
	for _, c := range [][2]string{
		{"date", "0000-00-00"}, {"date", "2024-00-00"}, {"date", "2023-02-29"}, {"datetime", "2024-01-00 00:00:00"}, {"timestamp(3)", "0000-00-00 00:00:00+00"},
	} {
		table, row := mySQLTable(c[0], debezium.Options{}), `{"c":"`+c[1]+`"}`
		check.Contains(t, check.Must(envelope(table, row, false)), `"after":{"c":null}`, `"optional":true,"name":"io.debezium.time.`)
		check.Equal(t, string(table.AppendUnconverted(nil)), row)

		deleted := check.Must(table.AppendValue(nil, &debezium.Event{Op: debezium.Delete, Before: check.Must(table.Read(nil, []byte(row)))}))
		check.Contains(t, string(deleted), `"before":{"c":null}`)
		check.Equal(t, string(table.AppendUnconverted(nil)), row)

		_, err := envelope(mySQLTable(c[0], debezium.Options{}, "c"), row, false)
		check.Error(t, err, c[1], "cannot be null")
	}
}
