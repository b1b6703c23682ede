//go:build mysql

package mysql_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
	"github.com/logplayer/logplayer/span"
)

// nativeRows returns a column of each of a MySQL source's types, and rows of their extreme values.
func nativeRows() (columns []span.Column, rows [][]string) {
	rows = make([][]string, 4)
	for i, sample := range mysqltest.Samples {
		columns = append(columns, sample.Column(fmt.Sprint("c", i)))
		for n, value := range append(sample.Values[:], null) {
			rows[n] = append(rows[n], value)
		}
	}
	return columns, rows
}

func TestEachNativeTypeComesBackAndIsFoundByItsValue(t *testing.T) {
	r := newRig(t)
	columns, rows := nativeRows()
	s := r.source("shop.everything", "", columns...)
	var puts, deletes []span.Mutation
	for _, row := range rows {
		puts, deletes = append(puts, s.put(row...)), append(deletes, s.delete(row...))
	}
	r.apply(s.copy(source{}, slices.Concat(puts, puts)...)...)
	r.apply(deletes...)
	r.shows(s, puts...)
	r.apply(deletes...)
	r.shows(s)
}

func TestEachNativeTypeCanBeADefault(t *testing.T) {
	r := newRig(t)
	columns, rows := nativeRows()
	for n, row := range rows[:2] {
		table, id := fmt.Sprint("shop.t", n), native("id", "int")
		before, after := r.source(table, "id", id), r.source(table, "id", append([]span.Column{id}, columns...)...)
		whole := after.put(append([]string{"1"}, row...)...)
		r.apply(before.put("1"), after.alter(before, string(whole.Value())))
		r.shows(after, whole)
	}
}

func TestEachNativeTypeCanBeAKey(t *testing.T) {
	r := newRig(t)
	for i, sample := range mysqltest.Samples {
		if sample.Type == "json" || sample.Type == "geometry" {
			continue
		}
		s := r.source(fmt.Sprint("shop.t", i), "k", sample.Column("k"), native("n", "int"))
		a, b := sample.Values[0], sample.Values[2]
		r.apply(s.put(a, "1"), s.put(b, "2"))
		r.apply(s.delete(a), s.put(b, "3"))
		r.shows(s, s.put(b, "3"))
	}
}

func TestAValueThatWouldChangeIsRejected(t *testing.T) {
	r := newRig(t)
	type trial struct{ from, into, good, stored, bad string }
	trials := []trial{
		{"text", "varchar(3)", "abc", "abc", "abc "},
		{"text", "char(3)", "ab", "ab", "ab "},
		{"text", "tinytext", "a ", "a ", strings.Repeat("a", 255) + " "},
		{"text", "text CHARACTER SET latin1", "é", "é", "ł"},
		{"text", "varchar(9) CHARACTER SET utf8mb3", "ł", "ł", "😀"},
		{"text", "enum('a','b')", "b", "b", "B"},
		{"text", "enum('a','b')", "a", "a", "2"},
		{"text", "set('a','b')", "a,b", "a,b", "a,c"},
		{"text", "int", "12", "12", "12 apples"},
		{"text", "int", "1", "1", "1); DROP TABLE t; --"},
		{"bytea", "binary(2)", `\x6162`, "ab", `\x61`},
		{"bytea", "tinyblob", `\x61`, "a", `\x` + strings.Repeat("00", 256)},
		{"numeric", "decimal(5,2)", "1.500", "1.50", "1.505"},
		{"numeric", "decimal(5,2)", "-999.99", "-999.99", "1000"},
		{"numeric", "decimal(65,30)", "0", "0." + strings.Repeat("0", 30), "NaN"},
		{"numeric", "int", "2.0", "2", "2.5"},
		{"numeric", "double", "0.1", "0.1", "0.10000000000000000001"},
		{"bigint", "tinyint unsigned", "255", "255", "-1"},
		{"bigint", "double", "9007199254740992", "9.007199254740992e+15", "9007199254740993"},
		{"integer", "year", "2024", "2024", "24"},
		{"double precision", "float", "0.5", "0.5", "0.1"},
		{"double precision", "double", "1e+300", "1e+300", "Infinity"},
		{"double precision", "double(7,2)", "1.25", "1.25", "1.255"},
		{"double precision", "bigint", "1e+15", "1000000000000000", "1e-05"},
		{"real", "float", "1.5", "1.5", "NaN"},
		{"timestamp with time zone", "datetime(3)", "2024-01-02 03:04:05.12+00", "2024-01-02 03:04:05.120", "2024-01-02 03:04:05.1234+00"},
		{"timestamp with time zone", "timestamp NULL", "2024-01-02 03:04:05+00", "2024-01-02 03:04:05", "1960-01-02 03:04:05+00"},
		{"timestamp without time zone", "date", "2024-01-02 00:00:00", "2024-01-02", "2024-01-02 00:00:01"},
		{"date", "date", "9999-12-31", "9999-12-31", "0044-03-15 BC"},
		{"date", "date", "0001-01-01", "0001-01-01", "infinity"},
		{"text", "date", "2024-01-02T00:00:00.0", "2024-01-02", "2024-01-02.0"},
		{"text", "datetime", "2024-01-02", "2024-01-02 00:00:00", "24-01-02 03:04:05"},
		{"text", "datetime", "2024-01-02T03:04:05", "2024-01-02 03:04:05", "2024-01-02 03:04:05."},
		{"text", "time(1)", "-100:00:00.50", "-100:00:00.5", "10:00"},
		{"time without time zone", "time", "24:00:00", "24:00:00", "12:00:00.5"},
		{"interval", "time", "-838:59:59", "-838:59:59", "839:00:00"},
		{"interval", "time", "01:00:00", "01:00:00", "1 day"},
		{"bigint", "int NOT NULL AUTO_INCREMENT UNIQUE", "0", "0", null},
	}
	if !mysqltest.IsMariaDB() {
		trials = append(trials, trial{"jsonb", "json", "[0.1]", "[0.1]", "[0.1" + strings.Repeat("0", 30) + "1]"}, trial{"json", "json", "{}", "{}", `{"a":1,"a":2}`})
	}
	var columns, definitions = []span.Column{postgres("id", "integer")}, "id int PRIMARY KEY"
	good, stored := []string{"1"}, []string{"1"}
	for i, c := range trials {
		columns, definitions = append(columns, postgres(fmt.Sprint("c", i), c.from)), fmt.Sprintf("%s, c%d %s", definitions, i, c.into)
		good, stored = append(good, c.good), append(stored, c.stored)
	}
	r.sql("CREATE TABLE t (" + definitions + ")")
	s := r.source("public.t", "id", columns...)
	r.apply(s.put(good...))
	for i, c := range trials {
		row := slices.Clone(good)
		row[i+1] = c.bad
		r.rejects(fmt.Sprint("c", i), s.put(row...))
	}
	r.want("SELECT * FROM t", strings.Join(stored, "|"))
}

func TestNumbersInJSONKeepEveryDigit(t *testing.T) {
	r := newRig(t)
	documents := []string{
		`{"": [], "a": {}, "b": [19.90, "it's (\\ \"é😀\u0000", true, false, null, -1], "c(": 0.333333333333333333333333}`, `97.60325290039485`,
		`[0.0, -0.0, 100000.0, 1e15, 1234567890123456.8, 1.25e-16, 1.7976931348623157e308, 5e-324, 18446744073709551615, 18446744073709551616, 0.0000000000000001]`,
	}
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 400 {
		scale := math.Pow10(i % 14)
		documents = append(documents, "["+strconv.FormatFloat((math.Floor(random.Float64()*1e3)+1)/scale, 'f', -1, 64)+"]", fmt.Sprint("[", 1+random.Float64()*100, "]"))
	}
	s := r.source("shop.t", "", native("id", "int"), native("j", "json"))
	var puts, deletes []span.Mutation
	for i, document := range documents {
		puts, deletes = append(puts, s.put(fmt.Sprint(i), document)), append(deletes, s.delete(fmt.Sprint(i), document))
	}
	r.apply(puts...)
	r.want("SELECT j FROM t ORDER BY id", strings.Join(documents, "\n"))
	r.apply(deletes...)
	r.shows(s)
}

func TestTheRemedyForAValueWorksAlsoDuringACopy(t *testing.T) {
	r := newRig(t)
	for _, key := range []string{"id", ""} {
		s := r.source("public.t"+key, key, postgres("id", "integer"), postgres("n", "numeric"), postgres("at", "date"))
		rows := []span.Mutation{s.put("1", "1.50", "2024-01-02"), s.put("2", "NaN", "2024-01-03")}
		r.rejectsUntilFixed(`table "t`+key+`": column "n", of type decimal(65,30), cannot hold "NaN"`, s.copy(source{}, rows...)...)
		r.shows(s, rows...)
		r.apply(s.copy(s, rows...)...)
		r.shows(s, rows...)
	}
}

func TestKeysOfPostgresThatDifferOnlyByCaseOrSpacesStayApart(t *testing.T) {
	r := newRig(t)
	r.sql("CREATE TABLE own (k varchar(9) PRIMARY KEY) COLLATE utf8mb4_bin")
	for _, table := range []string{"made", "own"} {
		s := r.source("public."+table, "k", postgres("k", "text"))
		puts := []span.Mutation{s.put("a"), s.put("A"), s.put("a "), s.put("á"), s.put(""), s.put(" ")}
		if table == "own" {
			r.rejectsUntilFixed("different keys of the source may be equal", puts...)
		} else {
			r.apply(puts...)
		}
		r.apply(s.delete("a"), s.delete(" "))
		r.want("SELECT CONCAT('[', k, ']') FROM "+table+" ORDER BY k", "[]", "[A]", "[a ]", "[á]")
	}
}

func TestKeysThatAreEqualUnderTheSourcesCollationAreOne(t *testing.T) {
	r := newRig(t)
	s := r.source("shop.t", "k", native("k", "varchar(9) COLLATE utf8mb4_general_ci"), native("n", "int"))
	r.apply(s.put("a", "1"), s.put("b", "1"), s.put("c", "1"))
	r.apply(s.delete("a").AsReplaced(), s.put("A", "2"), s.put("B", "2"), s.put("d", "2"), s.delete("D"), s.put("C", "2"), s.put("c", "3"), s.put("C", "4"))
	r.shows(s, s.put("A", "2"), s.put("B", "2"), s.put("C", "4"))
}

func TestACollationThatTheServerLacksMergesNoKeys(t *testing.T) {
	r := newRig(t)
	lacked := map[bool]string{true: "utf8mb4_0900_as_ci", false: "utf8mb4_uca1400_nopad_as_ci"}[mysqltest.IsMariaDB()]
	s := r.source("shop.t", "k", native("k", "varchar(9) COLLATE "+lacked), native("v", "text COLLATE "+lacked))
	puts := []span.Mutation{s.put("a", "X"), s.put("á", "y"), s.put("a ", "y")}
	r.apply(puts...)
	r.shows(s, puts...)
	r.want("SELECT k FROM t WHERE v = 'x'", "a")
}

func TestLongKeys(t *testing.T) {
	r := newRig(t)
	long := strings.Repeat("x", 800)
	s := r.source("public.t", "a,b,c", postgres("a", "text"), postgres("b", "bytea"), postgres("c", "uuid"))
	const id = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
	r.apply(s.put(long[:366], `\x00`, id))
	r.rejects("cut short", s.put(long, `\x00`, id))

	s = r.source("shop.prefixed", "k", native("k", "text COLLATE utf8mb4_bin"), native("n", "int"))
	r.apply(s.put(long+"a", "1"), s.put(long+"a", "2"))
	r.rejects("a row with another key", s.put(long+"b", "3"))
	r.shows(s, s.put(long+"a", "2"))
}

func TestManyVarcharsFitInARow(t *testing.T) {
	r := newRig(t)
	var columns []span.Column
	var row []string
	for i := range 120 {
		length := []int32{60, 1000}[i%2]
		columns = append(columns, span.Column{Name: fmt.Sprint("c", i), PostgresType: "character varying", PostgresModifier: length + 4})
		row = append(row, strings.Repeat("😀", int(length)))
	}
	s := r.source("public.wide", "", columns...)
	r.apply(s.put(row...))
	r.shows(s, s.put(row...))
}

func TestStatementsStayWithinTheServersLimit(t *testing.T) {
	r := newRig(t)
	was := r.sql("SELECT @@global.max_allowed_packet; SET GLOBAL max_allowed_packet = 16384")
	defer r.sql("SET GLOBAL max_allowed_packet = " + was)
	s := r.source("public.t", "id", postgres("id", "integer"), postgres("v", "text"))
	var puts, deletes []span.Mutation
	for i := range 3000 {
		puts, deletes = append(puts, s.put(fmt.Sprint(i), `it's \ here`)), append(deletes, s.delete(fmt.Sprint(i+1)))
	}
	r.apply(puts...)
	r.apply(deletes...)
	r.shows(s, puts[0])
	r.rejectsUntilFixed("max_allowed_packet is 16384", s.put("0", strings.Repeat("x", 20000)))
	check.Equal(t, r.sql("SELECT LENGTH(v) FROM t"), "20000")
}
