//go:build mysql

package mysql_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/target/mysql"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

func (r *rig) numbers(table string) source {
	return r.source(table, "id", postgres("id", "integer"), postgres("n", "integer"))
}

func TestRandomChangesEndAsTheyWouldOneByOne(t *testing.T) {
	r, random := newRig(t), rand.New(rand.NewPCG(1, 2))
	r.sql("CREATE TABLE own (k int PRIMARY KEY, n int, extra int)")
	for _, s := range []source{
		r.source("shop.plain", "k", native("k", "int"), native("n", "int")),
		r.source("shop.own", "k", native("k", "int"), native("n", "int")),
		r.source("shop.folded", "k", native("k", "varchar(9) COLLATE latin1_swedish_ci"), native("n", "int")),
		r.source("shop.keyless", "", native("k", "varchar(9) COLLATE latin1_swedish_ci"), native("n", "int")),
	} {
		rows, isKeyless := map[string][]string{}, len(s.Key()) == 0
		for range 10 {
			var entry, want []span.Mutation
			for range 100 {
				key := fmt.Sprint(random.IntN(20))
				row, deletes := []string{key, fmt.Sprint(random.IntN(3))}, random.IntN(3) == 0
				if s.Columns()[0].MySQLCollation != "" {
					row[0] = []string{"a", "A"}[random.IntN(2)] + key + strings.Repeat(" ", random.IntN(2))
				}
				if old := rows[key]; old != nil && (deletes || isKeyless) {
					entry = append(entry, s.delete(old...).AsReplaced())
				}
				if delete(rows, key); !deletes {
					rows[key], entry = row, append(entry, s.put(row...))
				}
			}
			r.apply(entry...)
			for _, row := range rows {
				want = append(want, s.put(row...))
			}
			r.shows(s, want...)
		}
	}
}

func TestNamesNeverMixTwoTables(t *testing.T) {
	r := newRig(t)
	long := strings.Repeat("x", 63)
	for _, name := range []string{"public.orders", "sales.orders", "public.a`b; --", `public."a.b"`, "s." + long, "s." + long[1:] + "y", "public.😀"} {
		s := r.numbers(name)
		r.apply(s.put("1", fmt.Sprint(r.at)))
		r.shows(s, s.put("1", fmt.Sprint(r.at-1)))
	}
	r.want("SELECT n FROM orders; SELECT n FROM sales_orders; SELECT n FROM `a``b; --`; SELECT n FROM `a.b`", "0", "1", "2", "3")
	other := r.source("shop.orders", "id", native("id", "int"))
	r.rejects(`it holds a source's table "public.orders", so it cannot also hold a source's table "shop.orders"`, other.put("1"))
	r.rejects("cannot also hold", r.numbers("public.sales_orders").copy(source{})...)
	r.rejects("cannot also hold the table", span.Put("public.orders", []byte("k"), nil))
	r.rejects("kept for the target's own tables", span.Truncate("LogPlayer_positions"))
	r.at++ // past a skip
	check.OK(t, r.store.Apply(t.Context(), r.log, span.Move(spantest.At(r.at-1), spantest.At(r.at))))
	r.apply(span.Alter(other.Schema, span.Alteration{Kind: span.DropTable}))
	r.want("SELECT n FROM orders", "0")
}

func TestMutationsWithNoSchema(t *testing.T) {
	r := newRig(t)
	put := func(key, value string) span.Mutation { return span.Put("kv", []byte(key), []byte(value)) }
	add := func(key string, n int64) span.Mutation { return span.Add("kv", []byte(key), n) }
	r.apply(put("gone", "1"), add("a", 9), span.Truncate("kv"), add("a", 1), put("b", "5"), add("b", 1), add("a", 1), put("", ""), put("A", `{"x":1}`))
	r.apply(add("a", 1), put("b", "7"), add("b", 1), add("c", 1), span.Delete("kv", []byte("c")), add("c", 4), span.Put("kv", nil, []byte("x")))
	r.want("SELECT * FROM kv ORDER BY 1", "|", `A|{"x":1}`, "a|3", "b|8", "c|4", "main/00000000000000000002/0000006|x")
	r.rejects("not a 64-bit integer", add("A", 1))
	r.rejects("overflows", add("a", 1<<63-1))
}

func TestARegisteredTableGetsItsColumnsAsTheyCome(t *testing.T) {
	r := newRig(t)
	put := func(columns, value string) span.Mutation {
		schema := check.Must(record.Table{Name: "t", Columns: check.Must(column.ParseList(columns)), Key: []string{"id"}}.Schema())
		r.schemas = r.schemas.With(schema)
		return span.Put("t", []byte("1"), []byte(value)).WithSchema(schema.ID())
	}
	const columns = "id:long,ok:boolean,p:decimal(6,2),data:binary,at:timestamp,ntz:timestamp_ntz,day:date,f:float,list:array<long>"
	const fields = `"ok":true,"p":1.5,"data":"YQ==","at":"2024-03-05T01:00:00+01:00","ntz":"2024-03-05T00:00:00.5","day":"2024-03-05","f":0.5,"list":[1]`
	last := put(columns+",note:string", `{"id":1,`+fields+`,"note":"x"}`)
	r.apply(put(columns, `{"id":1}`), put(columns, `{"id":2}`), last, span.Delete("t", []byte("2")).WithSchema(last.SchemaID()))
	r.want("SELECT * FROM t", "1|1|1.50|a|2024-03-05 00:00:00.000000|2024-03-05 00:00:00.500000|2024-03-05|0.5|[1]|x")
}

func TestATableThatCannotBeWrittenSafelyIsRejected(t *testing.T) {
	r := newRig(t)
	r.sql("CREATE TABLE a (id int PRIMARY KEY, n int) ENGINE = MyISAM; CREATE TABLE b (id int, n int); CREATE VIEW c AS SELECT * FROM b")
	r.rejectsUntilFixed("its engine is MyISAM", r.numbers("public.a").put("1", "1"))
	r.rejectsUntilFixed("no unique index on its source's key", r.numbers("public.b").put("1", "1"))
	r.rejects("it is a view", r.numbers("public.c").put("1", "1"))
}

func TestWhatTheUserHasAddedIsRespected(t *testing.T) {
	r := newRig(t)
	s := r.numbers("public.t")
	r.apply(s.put("1", "10"), s.put("2", "20"))
	r.sql(`ALTER TABLE t ADD own int DEFAULT 0, ADD twice int AS (n * 2), ADD UNIQUE (n), MODIFY n tinyint; UPDATE t SET own = id;
		CREATE TABLE child (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE); INSERT INTO child VALUES (2)`)
	r.rejects("a row with another key", s.put("3", "10"))
	r.rejects("Duplicate entry", s.put("2", "10"))
	r.rejects("Out of range", s.put("3", "300"))
	r.apply(s.put("1", "11"), s.put("3", "10"), s.delete("1").AsReplaced(), s.put("4", "11"), s.delete("2"), s.put("2", "21"))
	r.want("SELECT * FROM t ORDER BY id; SELECT * FROM child", "2|21|0|42", "3|10|0|20", "4|11|1|22", "2")

	wider := r.source("public.t", "id", postgres("id", "bigint"), postgres("n", "bigint"))
	r.sql("DROP TABLE child; CREATE TRIGGER noted BEFORE DELETE ON t FOR EACH ROW SET @seen = 1")
	r.rejectsUntilFixed("it has a trigger or a foreign key", wider.copy(s, wider.put("4", "1"), wider.put("5", "2"))...)
	r.want("SELECT * FROM t ORDER BY id", "4|1|1|2", "5|2|0|4")
	check.Contains(t, r.sql("SHOW CREATE TABLE t; SHOW TRIGGERS"), "`id` bigint", "`n` tinyint", "UNIQUE KEY", "noted")

	r.sql("DROP TRIGGER noted")
	rekeyed := r.source("public.t", "n", postgres("id", "bigint"), postgres("n", "bigint"))
	r.apply(rekeyed.copy(wider, rekeyed.put("4", "1"), rekeyed.put("4", "3"))...)
	r.want("SELECT * FROM t ORDER BY n", "4|1|1|2", "4|3|0|6")
	keyless := r.source("public.t", "", postgres("id", "bigint"), postgres("n", "bigint"))
	r.apply(keyless.copy(rekeyed, keyless.put("4", "1"))...)
	r.want("SELECT * FROM t; SELECT SUM(own) FROM logplayer_dropped_1_t", "4|1|0|2", "1")

	r.sql("DROP TABLE t")
	r.apply(keyless.put("7", "7"))
	r.shows(keyless, keyless.put("7", "7"))
}

func TestAPrimaryKeyOfTheUsersOutlastsAChangeOfTheSourcesKey(t *testing.T) {
	r := newRig(t)
	r.sql("CREATE TABLE t (own int AUTO_INCREMENT PRIMARY KEY, id int UNIQUE, n int)")
	before, after := r.numbers("public.t"), r.source("public.t", "n", postgres("id", "integer"), postgres("n", "integer"))
	r.apply(before.put("1", "10"))
	r.apply(after.alter(before, ""), after.put("2", "10"))
	r.want("SELECT * FROM t", "1|2|10")
	check.Contains(t, r.sql("SHOW CREATE TABLE t"), "PRIMARY KEY (`own`)")
}

func TestAColumnThatIsNarrowedWhileItRunsIsNoticedAtOnce(t *testing.T) {
	r := newRig(t)
	s := r.source("public.t", "id", postgres("id", "integer"), postgres("at", "timestamp without time zone"))
	r.apply(s.put("1", "2024-01-01 00:00:00.5"))
	r.sql("ALTER TABLE t MODIFY at datetime")
	r.rejects("it would be rounded", s.put("1", "2024-01-01 00:00:00.5"))
}

func TestMigrationsOfAMySQLSource(t *testing.T) {
	r := newRig(t)
	required := func(c span.Column) span.Column { c.Required = true; return c }
	const text = " COLLATE utf8mb4_general_ci"
	for _, key := range []string{"k", ""} {
		table := "shop.t" + key
		first := r.source(table, key, native("k", "varchar(9)"+text), native("e", "enum('a')"+text), required(native("n", "int")))
		r.apply(first.put("x", "", "1"))
		r.sql("ALTER TABLE t" + key + " ALTER n SET DEFAULT 5, ADD ahead int, COMMENT 'it''s mine'")
		second := r.source(table, key, withID(4, required(native("at", "timestamp"))), withID(1, native("k", "varchar(2000)"+text)),
			withID(2, required(native("state", "enum('a','b')"+text))), withID(3, native("n", "int")), withID(5, native("ahead", "int")))
		const zero = "0000-00-00 00:00:00+00"
		added := second.put(zero, strings.Repeat("y", 2000), "b", null, null)
		r.apply(second.alter(first, `{"at":"`+zero+`","ahead":3}`), added)
		r.shows(second, second.put(zero, "x", "", "1", "3"), added)
		r.want("SELECT DEFAULT(n) FROM t"+key+" LIMIT 1", "5")
		check.Contains(t, r.sql("SHOW CREATE TABLE t"+key), "(\n  `at` timestamp NOT NULL", "it''s mine")

		r.sql("ALTER TABLE t" + key + " ADD mine int DEFAULT 1")
		third := r.source(table, key, append(second.Columns(), withID(6, native("mine", "int")))...)
		r.rejects("it has one of its own with other values", third.alter(second, `{"mine":2}`))
		r.rejects("it has one of its own with other values", third.alter(second, ""))
		r.sql("ALTER TABLE t" + key + " DROP mine")
		r.apply(third.alter(second, `{"mine":2}`))
	}
}

func TestOnlyAnEntryWithDDLMustComeAlone(t *testing.T) {
	r := newRig(t)
	s := r.numbers("public.t")
	both := r.next([]span.Mutation{s.put("1", "1")}, s.copy(s, s.put("2", "2")))
	check.Equal(t, errors.Is(r.store.Apply(t.Context(), r.log, both), apply.ErrTooMuch), true)
	r.rejects(connector.NoRowToMerge, s.put("1", "1").AsPartial())
}

func TestRowsOfOthersAreRemovedOnlyByAReseed(t *testing.T) {
	r := newRig(t)
	r.sql("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (9, 9); CREATE TABLE apart AS SELECT 1 AS id")
	s, shared := r.numbers("public.t"), r.numbers("public.shared")
	r.apply(s.put("1", "1"), shared.put("1", "1"), span.Put("kv", []byte("a"), nil))
	r.rejects("rows that LogPlayer did not write", s.truncate())
	r.rejects("rows that LogPlayer did not write", s.copy(s)...)
	other := *r
	other.log, other.at = "other", 0
	other.apply(span.Truncate("kv")) // as the nodes of a pool do
	other.rejects("rows from the log main", shared.copy(source{})...)
	check.Equal(t, check.Must(r.store.Logs(t.Context())), []string{"main", "other"})

	// The source has gone on meanwhile.
	now := r.source("public.t", "id", postgres("id", "text"), postgres("m", "integer"))
	seeding := func(index uint64) span.Position { return span.NewPosition(connector.SeedingID, 1, index, 0) }
	check.OK(t, r.store.Empty(t.Context(), r.log, span.Move(spantest.At(r.at), seeding(1))))
	fill := spantest.Of(1, []span.Mutation{now.truncate(), now.put("a", "2"), shared.truncate(), shared.put("3", "3")})
	check.OK(t, r.store.Apply(t.Context(), r.log, check.Must(span.Decode(seeding(1), seeding(2), fill.Bytes())).WithSchemas(r.schemas)))
	r.want("SELECT * FROM t; SELECT * FROM shared; SELECT * FROM apart", "a|2", "3|3", "1")
	check.Equal(t, check.Must(r.store.Logs(t.Context())), []string{"main"})
}

// The sample has an entry that was cut after its ALTER TABLE, and a copy that is under way.
func TestTheFirstLayoutOpens(t *testing.T) {
	r := newRig(t)
	id := postgres("id", "integer")
	before, after := r.source("public.t", "", id, postgres("a", "integer")), r.source("public.t", "", id, withID(3, postgres("a", "integer")))
	copied := r.numbers("public.u")
	entry := []span.Mutation{before.put("2", "2"), after.alter(before, `{"a":7}`), copied.mark(span.EndCopy, source{})}
	r.sql(strings.TrimSpace(string(check.Must(os.ReadFile("testdata/format1.sql")))))
	r.sql("UPDATE t SET a = 8 WHERE id = 1") // which the ALTER TABLE would undo if it ran again
	r.at = 1
	check.Equal(t, check.Must(r.store.Position(t.Context(), r.log)), spantest.At(1))
	_, err := mysql.OpenView(t.Context(), r.url, r.log, nil)
	check.Error(t, err, "only a part of entry 2")
	r.apply(entry...)
	r.want("SELECT * FROM t ORDER BY id; SELECT * FROM u", "1|8", "2|7", "5|5")
	r.apply(after.truncate())

	r.sql("UPDATE logplayer_format SET version = 2")
	_, err = r.store.Position(t.Context(), r.log)
	check.Error(t, err, `has version "2"`, "Run the release that wrote it")
	check.Error(t, r.try(), `has version "2"`)
}

func TestDoctorsGrantIsEnough(t *testing.T) {
	r := newRig(t)
	r.sql("DROP USER IF EXISTS player; CREATE USER player IDENTIFIED BY 'secret'; CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1)")
	url := strings.Replace(shared.URL(r.database), "root", "player:secret", 1)
	faults := func() (found []exam.Finding) {
		target, _, err := mysql.Connector(url, "")
		check.OK(t, err)
		target.Check(t.Context(), &connector.TargetExam{
			Report: exam.Report{Found: &found}, Name: "copy", Log: r.log, CopiedTables: []string{"shop.orders"},
			CheckPosition: func(span.Position, func() (span.Position, error)) {},
		})
		return slices.DeleteFunc(found, func(f exam.Finding) bool { return f.Level != exam.Fault })
	}
	check.Contains(t, faults()[0].Text+faults()[0].Remedy, "run: GRANT")
	_, grant, _ := strings.Cut(faults()[0].Remedy, "run: ")
	r.sql(grant)
	for privilege := range strings.FieldsSeq("SELECT INSERT UPDATE DELETE CREATE ALTER DROP TRIGGER") {
		r.sql("REVOKE " + privilege + " ON " + r.database + ".* FROM player")
		check.Contains(t, faults()[0].Text+faults()[0].Remedy, privilege+" command denied", grant)
		r.want(grant+"; SHOW TABLES", "orders")
	}
	check.Contains(t, faults()[0].Text, "would remove the rows that are in orders")
	r.sql("DELETE FROM orders")
	check.Equal(t, len(faults()), 0)
	if !mysqltest.IsMariaDB() {
		r.sql("SET GLOBAL max_error_count = 0")
		found := faults()
		r.sql("SET GLOBAL max_error_count = DEFAULT")
		check.Contains(t, found[0].Remedy, "SET PERSIST max_error_count = 1024")
	}

	r.store = r.open(parseURL(url))
	before, after := r.source("shop.orders", "id", native("id", "int")), r.source("shop.sales", "id", native("id", "int"), native("n", "int"))
	r.apply(append(before.copy(source{}, before.put("2")), after.alter(before, `{"n":3}`))...)
	r.sql("REVOKE INSERT ON " + r.database + ".* FROM player")
	r.store = r.open(parseURL(url)) // a session of MariaDB keeps what it had on its database
	if err := r.try(after.put("4", "4")); err == nil || errors.As(err, new(apply.Rejected)) {
		t.Fatalf("a missing privilege is transient, and not %v", err)
	}
	r.want("SELECT * FROM sales", "2|3")
}
