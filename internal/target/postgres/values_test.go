//go:build postgres

package postgres_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

// mirror returns a source for a table of another name with the columns of a real one, and that one's rows.
func (r *rig) mirror(original, name string, key ...string) (source, []pg.Row) {
	var specs []string
	for spec := range strings.Lines(r.sql(`SELECT attname || ' ' || format_type(atttypid, NULL) || '/' || atttypmod
		FROM pg_attribute WHERE attrelid = '` + original + `'::regclass AND attnum > 0 ORDER BY attnum`)) {
		specs = append(specs, strings.TrimSpace(spec))
	}
	s := r.source(name, r.table(name, specs...).Columns(), key...)
	var rows []pg.Row
	for _, row := range check.Must(r.admin.Exec(r.t.Context(), "TABLE "+original).ReadAll())[0].Rows {
		rows = append(rows, row)
	}
	return s, rows
}

const everyType = `
	CREATE TYPE mood AS ENUM ('sad', 'it''s ok'); CREATE TYPE pair AS (a int, b text); CREATE DOMAIN short AS varchar(3);
	CREATE DOMAIN feeling AS mood;
	CREATE TABLE original (id serial, n numeric, fixed numeric(30, 10), big bigint, f4 real, f8 double precision, yes boolean,
		at timestamptz, local timestamp(3), day date, span interval, clock timetz, bytes bytea, ints int[], words text[], doc jsonb, loose json,
		mood mood, moods mood[], pair pair, short short, feeling feeling, spot point, padded char(5), bits bit(3), id2 uuid, net inet, cash money,
		during tstzrange, page xml, letter "char", word text);
	INSERT INTO original SELECT nextval('original_id_seq'), v.* FROM (VALUES
		(1.10, 12345678901234567890.0123456789, 9223372036854775807, 0.1::real, 0.1::float8 + 0.2, true, '2024-02-29 12:34:56.789012+05'::timestamptz,
			'2024-01-01 00:00:00.123'::timestamp, '0044-03-15 BC'::date, '1 year -2 days 00:00:00.000001'::interval, '12:00+05:30'::timetz, '\x00ff5c0a'::bytea,
			'[0:1][1:2]={{1,NULL},{3,4}}'::int[], ARRAY['a,b', NULL, 'NULL', '"\'], '{"a": [1.0, 1e400, "\"\n"]}'::jsonb, '{"b":1,  "b":2}'::json,
			'it''s ok'::mood, '{sad}'::mood[], (1, 'a "b"')::pair, 'abc'::short, 'sad'::feeling, '(1.5,-0)'::point, 'ab'::char(5), B'101',
			gen_random_uuid(), '10.0.0.1'::inet, 12.34::money, '[2020-01-01,)'::tstzrange, 'a<b/>'::xml, 'x'::"char", E'\\N\t\\.\r\n\\.\n''"; Zürich 😀\x01'),
		('NaN', 'NaN', -9223372036854775808, 'NaN', '-Infinity', false, 'infinity', '-infinity', 'infinity', '0', '24:00+00', '', '{}', '{""}', 'null', '""',
			NULL, '{}', (NULL, NULL)::pair, '', NULL, '(NaN,Infinity)', '', B'000', NULL, '::1/64', (-1)::money, 'empty', '', '', ''),
		('Infinity', 0, 0, '-0', 5e-324, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
			NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)) v, generate_series(1, 100)`

func TestEveryTypeIsKeptExactly(t *testing.T) {
	r := newRig(t)
	r.sql(everyType)
	for _, key := range [][]string{{"id"}, nil} {
		for _, size := range sizes {
			name := fmt.Sprint("copy_", len(key), "_", size)
			s, rows := r.mirror("original", name, key...)
			each := func(op span.Op) {
				for start := 0; start < max(size, 3); start += size {
					r.apply(many(size, func(i int) span.Mutation { return s.mutation(op, rows[start+i]) })...)
				}
			}
			each(span.OpPut)
			r.want("SELECT count(*) FROM original o JOIN "+name+" c ON o::text = c::text", fmt.Sprint(max(size, 3)))
			types := "SELECT format_type(atttypid, atttypmod), attnotnull AND attname <> 'id' FROM pg_attribute WHERE attnum > 0 AND attrelid = '%s'::regclass ORDER BY attnum"
			r.want(fmt.Sprintf(types, name), r.sql(fmt.Sprintf(types, "original")))
			each(span.OpDelete)
			r.want("SELECT count(*) FROM "+name, "0")
		}
	}
}

func TestATypeThatTheTargetLacksIsText(t *testing.T) {
	r := newRig(t)
	s := r.table("shop.t", "*id shop.mood", "moods mood[]", "far elsewhere.vector/3", "none ")
	r.apply(s.put("sad", "{sad}", "[1,2,3]", "x"))
	r.want("SELECT *, pg_typeof(id), pg_typeof(moods), pg_typeof(far) FROM shop.t", "sad|{sad}|[1,2,3]|x|text|text|text")
}

func TestNoValueIsCutOrRounded(t *testing.T) {
	r := newRig(t)
	r.sql("CREATE DOMAIN short AS varchar(3); CREATE DOMAIN cents AS numeric(5, 2)")
	for i, c := range []struct{ source, target, fits, lost string }{
		{"text", "varchar(3)", "abc", "abcd"},
		{"text", "varchar(3)", "ab ", "abc "},
		{"character varying/7", "varchar(3)", "abc", "abcd"},
		{"text", "char(3)", "a", "abcd"},
		{"text", "short", "abc", "abcd"},
		{"text[]", "short[]", "{abc}", "{abcd}"},
		{"text[]", "varchar(3)[]", "{abc}", "{abcd}"},
		{"text", "name", "abc", strings.Repeat("a", 64)},
		{"text", `"char"`, "a", "ab"},
		{"bit varying", "bit(3)", "101", "1011"},
		{"numeric", "numeric(5,2)", "1.5", "1.234"},
		{"numeric", "cents", "1.230", "1.234"},
		{"numeric[]", "numeric(5,2)[]", "{1.5}", "{1.234}"},
		{"numeric", "integer", "2", "2.5"},
		{"numeric", "double precision", "0.1", "0.12345678901234567890123"},
		{"bigint", "integer", "1", "3000000000"},
		{"integer", "numeric(5,2)", "5", "5000"},
		{"double precision", "real", "0.5", "0.123456789012"},
		{"timestamp with time zone", "timestamptz(0)", "2020-01-01 00:00:01+00", "2020-01-01 00:00:01.5+00"},
		{"timestamp without time zone", "date", "2020-01-01 00:00:00", "2020-01-01 12:00:00"},
		{"interval", "interval day", "2 days", "2 days 01:00:00"},
	} {
		name := fmt.Sprint("t", i)
		r.sql("CREATE TABLE " + name + " (id int PRIMARY KEY, v " + c.target + ")")
		s := r.table(name, "*id integer", "v "+c.source)
		for _, size := range sizes {
			good := many(size, func(i int) span.Mutation { return s.put(size+i, c.fits) })
			r.rejects(name, append(good[1:], s.put(0, c.lost))...)
			r.rejects(name, append(good[1:], s.put(0, c.lost), s.put(0, c.fits))...)
			r.apply(good...)
		}
	}
	r.rejects("column v is numeric(5,2), which would change '1.234' to '1.23'. Give it the type numeric", r.table("t10", "*id integer", "v numeric").put(1, "1.234"))
}

func TestNamesStayData(t *testing.T) {
	r := newRig(t)
	r.sql("CREATE TABLE bystander ()")
	for _, word := range []string{`a"; DROP TABLE bystander; --`, `it's $1 %s %I \ ?`, "Sch.ön\n😀", "excluded", "t", "u", "found", "c0", strings.Repeat("é", 31)} {
		for _, key := range [][]string{{word}, nil} {
			name := pg.Name{Schema: word, Table: word}
			r.sql("DROP SCHEMA IF EXISTS " + pg.Quote(word) + " CASCADE")
			columns := []span.Column{{Name: word, PostgresType: "text", PostgresModifier: -1}, {Name: "place", PostgresType: "text", PostgresModifier: -1}}
			s := r.source(name.String(), columns, key...)
			r.apply(s.truncate())
			r.sql("ALTER TABLE " + name.SQL() + " ALTER " + pg.Quote(word) + " TYPE varchar(80)")
			for _, size := range sizes {
				r.apply(many(size, func(i int) span.Mutation { return s.put(fmt.Sprint(word, i), word) })...)
				r.apply(many(size-1, func(i int) span.Mutation { return s.delete(fmt.Sprint(word, i+1), word) })...)
				r.want("TABLE "+name.SQL(), word+"0|"+word)
				r.apply(s.truncate())
			}
		}
	}
	for _, typ := range []string{"int); DROP TABLE bystander; --", "int DEFAULT 1", "text\x00", "record"} {
		r.rejects("typed", r.source("typed", []span.Column{{Name: "v", PostgresType: typ, PostgresModifier: -1}}).put(1))
	}
	r.want("SELECT count(*) FROM bystander", "0")
}

func TestNamesThatAreRejected(t *testing.T) {
	r := newRig(t)
	long := strings.Repeat("é", 32)
	r.apply(put("kv", "k", "1"))
	r.sql("CREATE VIEW peek AS SELECT * FROM logplayer.positions")
	for name, words := range map[string]string{
		long: "63 bytes", long + ".t": "63 bytes", `a"b`: "not a table", "a\x00": "not a table", "peek": "not a table",
		"logplayer.positions": "takes no mutations", `"logplayer".new`: "takes no mutations", "pg_catalog.pg_class": "takes no mutations",
		"pg_temp.t": "takes no mutations", "information_schema.sql_parts": "takes no mutations",
	} {
		r.rejects(words, span.Truncate(name))
		r.rejects(words, r.table(name, "log text").truncate())
	}
	r.rejects("63 bytes", r.table("t", long+" text").put(1))
	r.rejects("NUL", r.table("t", "a\x00b text").put(1))
	r.rejects("ctid", r.table("t", "ctid text").put(1))
	r.apply(put("pg_class", "k", "1"))
	r.want("SELECT value FROM public.pg_class", "1")
}

func TestRowsInAnySpelling(t *testing.T) {
	r := newRig(t)
	s := r.table("t", "*id integer", "v text")
	r.apply(s.raw(` { "v" : "a\u00e9\"" , "\u0069d" : 1 } `), s.raw(`{"id":"2","v":true}`), s.raw(`{"id":3,"v":""}`), s.raw(`{"v":null,"id":4}`))
	r.want("SELECT id, v, v IS NULL FROM t ORDER BY id", `1|aé"|f`, "2|t|f", "3||f", "4||t")
	for value, words := range map[string]string{
		``: "not a JSON object", `[]`: "not a JSON object", `{"id":1,"v":"a`: "not a JSON object", `{"id":1,"v":"a\`: "not a JSON object",
		`{"id":1,"v":"a"}}`: "not a JSON object", `{"id":1,"v":"a","v":"b"}`: "not a JSON object", `{"id":1,"v":"\ud800"}`: "not a JSON object",
		`{"id":1}`: `lacks column "v"`, `{"id":1,"v":1,"w":1}`: `"w", which is not a column`, `{"id":1,"v":{}}`: "array or object",
		`{"id":null,"v":1}`: "key is null", `{"id":1,"v":"\u0000"}`: "0x00", "{\"id\":1,\"v\":\"\xff\"}": "0xff", `{"id":"x","v":1}`: "integer",
	} {
		for _, size := range sizes {
			r.rejects(words, append(many(size-1, func(i int) span.Mutation { return s.put(100+i, "") }), s.raw(value))...)
		}
	}
	r.rejects("only a table with no schema", span.Add("t", []byte("1"), 1).WithSchema(s.ID()))
	transient(t, r.try([]span.Mutation{put("t", "1", "{}").WithSchema(7)}), "without the schema")
}

func TestKeyAndValueTables(t *testing.T) {
	r := newRig(t)
	add := func(key string, delta int64) span.Mutation { return span.Add("kv", []byte(key), delta) }
	r.apply(put("kv", "gone", "1"), span.Truncate("kv"), put("kv", "\x00\xff\\", `{"a": 1.10}`), put("kv", "", "null"), span.Put("kv", nil, []byte("true")),
		add("n", 5), add("n", -7), put("kv", "m", "40"), add("m", 2), add("d", 1), span.Delete("kv", []byte("d")), put("kv", "s", `"5"`))
	r.want("SELECT encode(key, 'escape'), value FROM kv ORDER BY key",
		"|null", `\000\377\\|{"a": 1.10}`, "m|42", "main/00000000000000000001/0000004|true", "n|-2", `s|"5"`)

	r.rejects(`key 's', which holds '"5"'`, add("s", 1))
	r.rejects("key 's'", add("s", 1), put("kv", "s", "1"))
	r.rejects("overflows", add("m", math.MaxInt64), add("m", -math.MaxInt64))
	r.rejects("overflows", add("new", math.MaxInt64), add("new", 1))
	r.apply(add("n", math.MaxInt64), add("n", 2))
	r.want("SELECT value FROM kv WHERE key = 'n'", "9223372036854775807")
	for _, value := range []string{"", "{", `"\u0000"`, "\xff", "1e999999"} {
		r.rejects("kv", put("kv", "k", value), put("kv", "k", "1"))
	}
	r.rejects("index row", put("kv", r.sql("SELECT string_agg(md5(n::text), '') FROM generate_series(1, 500) n"), "1"))
	r.rejects("no key", span.NewMutation(span.OpDelete, "kv", nil, []byte("{}")))
}

func TestTwoTablesOfTheLogNeverShareOne(t *testing.T) {
	r := newRig(t)
	r.sql("CREATE TABLE users (id int)")
	lookalike := r.table("public.rows", "*key bytea", "value jsonb")
	r.apply(put("public.kv", "k", "1"), lookalike.put(`\x00`, 1))
	r.rejects("with a schema", span.Truncate("public.rows"))
	r.rejects("with no schema", r.table("public.kv", "*key bytea", "value jsonb").truncate())
	r.rejects(`"public.kv" with no schema`, span.Truncate("kv"))
	r.rejects("key bytea and value jsonb", span.Truncate("users"))
	r.sql("DROP TABLE kv")
	r.apply(r.table("public.kv", "id integer").put(1))
}

func TestATopicWithTwoDotsIsOneTableInPublic(t *testing.T) {
	r := newRig(t)
	r.apply(put("shop.public.orders", "k", "1"))
	r.want(`SELECT value FROM public."shop.public.orders"`, "1")
}
