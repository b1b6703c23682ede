//go:build mysql

package mysql_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
	"github.com/logplayer/logplayer/span"
)

// A sample is a type, a value in SQL, and that value in the log.
type sample struct{ typ, value, want string }

var samples = []sample{
	{"tinyint", "-128", "-128"}, {"bool", "2", "2"}, {"tinyint(1) unsigned", "255", "255"}, {"smallint", "-32768", "-32768"}, {"mediumint", "-8388608", "-8388608"},
	{"mediumint unsigned", "16777215", "16777215"}, {"int(8) zerofill", "42", "42"}, {"bigint", "-9223372036854775808", "-9223372036854775808"},
	{"bigint unsigned", "18446744073709551615", "18446744073709551615"}, {"year", "0", "0"}, {"year", "2155", "2155"},
	{"decimal(65,30)", "-12345678901234567890123456789012345.000000000100000000020000000003", "-12345678901234567890123456789012345.000000000100000000020000000003"},
	{"decimal(10,2) zerofill", "0.5", "0.50"}, {"decimal(20,0)", "1000000000000000000", "1000000000000000000"}, {"decimal(3,3)", "-0.001", "-0.001"},
	{"float", "1.2345678", "1.2345678"}, {"float", "16777216", "1.6777216e+07"}, {"double", "0.1e0 + 0.2e0", "0.30000000000000004"}, {"double", "-1e-300", "-1e-300"},
	{"double(8,2)", "12.34", "12.34"}, {"bit(1)", "1", "true"}, {"bit(9)", "5", `"000000101"`}, {"bit(64)", "1 << 63", `"1` + strings.Repeat("0", 63) + `"`},
	{"char(5)", "'a  '", `"a"`}, {"char(255)", "'😀'", `"😀"`}, {"varchar(5)", "'a\\0 '", `"a\u0000 "`}, {"varchar(300)", "''", `""`}, {"longtext", `'"\\'`, `"\"\\"`},
	{"binary(4)", "x'0100'", `"\\x01000000"`}, {"varbinary(4)", "x''", `"\\x"`}, {"mediumblob", "x'ff00'", `"\\xff00"`},
	{"enum('a','é''s') CHARSET latin1", "2", `"é's"`}, {"enum('a')", "'none'", `""`}, {"enum('😀','b')", "1", `"😀"`},
	{"set('a','b','c','d','e','f','g','h','i')", "'i,a'", `"a,i"`}, {"set('a')", "''", `""`}, {"set('a','b') CHARSET ucs2", "'a,b'", `"a,b"`},
	{"date", "'0000-00-00'", `"0000-00-00"`}, {"date", "'2020-02-00'", `"2020-02-00"`}, {"date", "'9999-12-31'", `"9999-12-31"`},
	{"datetime", "'0000-00-00'", `"0000-00-00 00:00:00"`}, {"datetime(6)", "'1000-01-01 23:59:50.000010'", `"1000-01-01 23:59:50.00001"`},
	{"datetime(3)", "'2020-01-01 00:00:10'", `"2020-01-01 00:00:10"`}, {"timestamp(1) NULL", "'2038-01-19 05:14:07.5'", `"2038-01-19 03:14:07.5+00"`},
	{"timestamp NULL", "0", `"0000-00-00 00:00:00+00"`}, {"time", "'-838:59:59'", `"-838:59:59"`}, {"time(6)", "'100:00:00.000001'", `"100:00:00.000001"`},
	{"time(1)", "'-00:00:00.1'", `"-00:00:00.1"`}, {"time(3)", "'-25:00:01.25'", `"-25:00:01.25"`}, {"time(6)", "'-00:00:01.999999'", `"-00:00:01.999999"`},
	{"point", "POINT(1, 2)", `"\\x000000000101000000000000000000f03f0000000000000040"`}, {"int", "NULL", "null"},
	{"int AS (id + 1) VIRTUAL", "DEFAULT", "2"}, {"int AS (id + 2) STORED", "DEFAULT", "3"}, {"int INVISIBLE", "4", "4"},
}

var mariaDBSamples = []sample{
	{"uuid", "'123e4567-e89b-12d3-a456-426655440000'", `"123e4567-e89b-12d3-a456-426655440000"`}, {"inet6", "'1:0:2::'", `"1:0:2::"`}, {"inet4", "'10.1.0.0'", `"10.1.0.0"`},
	{"json", `'{"a":  1}'`, `"{\"a\":  1}"`}, {"text UNIQUE", "'hashed'", `"hashed"`},
}

// valuesOf returns the values of the puts that are copied, and of those that are streamed. The statements fill the table t.
func (r *rig) valuesOf(fill string) (copied, streamed []map[string]json.RawMessage) {
	r.sql(fill)
	r.start(r.config("", ""))
	check.OK(r, r.wait())
	r.sql("DELETE FROM t; " + fill)
	check.OK(r, r.wait())
	r.each(func(_ span.Entry, m span.Mutation) {
		var row map[string]json.RawMessage
		if m.Op() != span.OpPut {
			return
		}
		check.OK(r, json.Unmarshal(m.Value(), &row))
		if m.Copied() {
			copied = append(copied, row)
		} else {
			streamed = append(streamed, row)
		}
	})
	check.Equal(r, len(streamed), len(copied))
	return copied, streamed
}

func TestValuesAreExact(t *testing.T) {
	all, columns, names, values := samples, "id int PRIMARY KEY", "id", "1"
	if mysqltest.IsMariaDB() {
		all = slices.Concat(all, mariaDBSamples)
	} else {
		all = slices.Concat(all, []sample{{"double", "-0e0", "-0"}, {"float", "-0e0", "-0"}})
	}
	for i, s := range all {
		columns, names, values = fmt.Sprintf("%s, c%d %s", columns, i, s.typ), fmt.Sprintf("%s, c%d", names, i), values+", "+s.value
	}
	if !mysqltest.IsMariaDB() {
		columns += ", INDEX ((id + 7))"
	}
	copied, streamed := newRig(t, "CREATE TABLE t ("+columns+")").valuesOf("SET sql_mode = '', time_zone = '+02:00'; INSERT INTO t (" + names + ") VALUES (" + values + ")")
	for i, s := range all {
		if name := fmt.Sprint("c", i); string(copied[0][name]) != s.want || string(streamed[0][name]) != s.want {
			t.Errorf("%s %s is %s when copied and %s when streamed, and not %s", s.typ, s.value, copied[0][name], streamed[0][name], s.want)
		}
	}
}

// A copy has the server's own text, which the stream must make of the binary form.
func TestJSONIsAsTheServerWritesIt(t *testing.T) {
	documents := []string{
		`'{"b":[1,-70000,4294967295,-5000000000,18446744073709551615,true,false,null,{}],"":[],"aa":{"é😀":"\\"\\\\/\\b\\f\\n\\r\\t\\u0000\\u001f\\u007f"}}'`,
		`'[0.0,-0.0,1.5,100000.0,1e14,1e15,123456789012345678.0,1234567890123456.7,1e-5,1e-15,1.25e-16,1.7976931348623157e308]'`, `'"text"'`, `'null'`, `'65535'`,
		`JSON_ARRAY(1.10, -0.001, CAST('2020-01-02' AS DATE), CAST('2020-01-02 03:04:05.6' AS DATETIME(3)), CAST('-100:00:01.5' AS TIME(1)), CAST(65535 AS UNSIGNED))`,
		`JSON_OBJECT('wide', REPEAT('x', 70000), 'n', JSON_ARRAY(70000, REPEAT('y', 70000), -70000))`,
	}
	if !mysqltest.IsMariaDB() {
		documents = append(documents, "JSON_ARRAY(x'00ff', CAST(REPEAT('z', 114) AS BINARY), CAST(REPEAT('z', 200) AS BINARY))")
	}
	var rows []string
	for i, document := range documents {
		rows = append(rows, fmt.Sprintf("(%d, %s)", i, document))
	}
	copied, streamed := newRig(t, "CREATE TABLE t (id int PRIMARY KEY, j json)").valuesOf("INSERT INTO t VALUES " + strings.Join(rows, ", "))
	check.Equal(t, len(copied), len(documents))
	for i := range copied {
		check.Equal(t, string(streamed[i]["j"]), string(copied[i]["j"]))
	}
}

func TestEveryCharacterSet(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY)")
	const text = `a?\\[~ éßžЖΩאعก€ｱ‾日本語한국丂😀`
	charsets := strings.Fields(r.sql("SELECT character_set_name FROM information_schema.character_sets WHERE character_set_name <> 'binary'"))
	var columns, values, selected []string
	for _, charset := range charsets {
		columns, values = append(columns, fmt.Sprintf("ADD `%s` char(40) CHARSET %[1]s", charset)), append(values, fmt.Sprintf("CONVERT('%s' USING %s)", text, charset))
		selected = append(selected, fmt.Sprintf("CONVERT(`%s` USING utf8mb4)", charset))
	}
	r.sql("ALTER TABLE t " + strings.Join(columns, ", "))
	copied, streamed := r.valuesOf("SET sql_mode = ''; INSERT INTO t VALUES (1, " + strings.Join(values, ", ") + ")")
	check.Equal(t, len(charsets) >= 39, true)
	for i, want := range strings.Split(r.sql("SELECT "+strings.Join(selected, ", ")+" FROM t"), "|") {
		for _, row := range []map[string]json.RawMessage{copied[0], streamed[0]} {
			var got string
			check.OK(t, json.Unmarshal(row[charsets[i]], &got))
			check.Equal(t, charsets[i]+" "+got, charsets[i]+" "+want)
		}
	}
}

func TestBytesThatAreNoTextMarkTheirTable(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY, v varchar(9) CHARSET cp1251)")
	r.follow("", toBolt)
	r.sql("SET sql_mode = ''; INSERT INTO t VALUES (1, x'98'), (2, 'b')")
	check.Error(t, r.wait(), "is diverged", "the row with id = 1", "no text in their column's character set")
	r.sql("UPDATE t SET v = 'a' WHERE id = 1")
	r.startOver()
	r.same()
}

func TestEveryKindOfKeyIsCopiedInChunks(t *testing.T) {
	var statements []string
	for i, key := range [][2]string{
		{"decimal(9,2)", "n / 100 - 5"}, {"double", "n / 7e0"}, {"float", "n / 7e0"}, {"bit(16)", "n"}, {"varbinary(9)", "UNHEX(LEFT(MD5(n), 12))"},
		{"datetime(3)", "'2020-01-01' + INTERVAL n * 1000 MICROSECOND"}, {"timestamp", "FROM_UNIXTIME(n)"}, {"time", "SEC_TO_TIME(n * 200 - 300000)"},
		{"char(9) CHARSET utf16", "LEFT(MD5(n), 9)"}, {"set('a','b','c','d','e','f','g','h','i','j','k','l')", "n"},
	} {
		statements = append(statements, fmt.Sprintf("CREATE TABLE t%d (k %s PRIMARY KEY); INSERT INTO t%[1]d SELECT %[3]s FROM %s", i, key[0], key[1], numbers(2500)))
	}
	r := newRig(t, strings.Join(statements, "; "))
	r.start(r.config("", toBolt))
	check.OK(t, r.wait())
	puts := 0
	r.each(func(_ span.Entry, m span.Mutation) {
		if m.Op() == span.OpPut {
			puts++
		}
	})
	check.Equal(t, puts, 2500*len(statements))
	for _, rows := range r.stored("kv") {
		check.Equal(t, len(rows), 2500)
	}
}
