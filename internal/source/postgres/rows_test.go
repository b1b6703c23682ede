//go:build postgres

package postgres_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

const exotic = `INSERT INTO v VALUES
	(%[1]d1, true, 9223372036854775807, 123456789012345678901234567890.000000000000000000010, 0.1, '2026-03-29 01:30:00.123456+02', '1 mon -2 days 3.5 s',
		'\x00ff', '{{1,NULL},{3,4}}', '{"a": [1.50, null]}', ' {"a":1,"a":2} ', 'sad', 5, E'tab\t"quote" \\ é 😀'),
	(%[1]d2, false, -9223372036854775808, 'NaN', '-Infinity', 'infinity', '0', '', '[2:3]={1,2}', 'null', '"x"', 'ok', NULL, ''),
	(%[1]d3, NULL, NULL, '-Infinity', '-0', '0044-03-15 12:00 BC', NULL, NULL, '{}', NULL, NULL, NULL, NULL, NULL)`

// The server's own defaults are the worst for reading values back.
func TestValuesAreExactWhetherCopiedOrStreamed(t *testing.T) {
	r := newRig(t, `CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE DOMAIN price AS numeric(6, 2);
		CREATE TABLE v (id int PRIMARY KEY, b bool, big bigint, n numeric, f float8, at timestamptz, i interval,
			raw bytea, list int[], jb jsonb, j json, m mood, p price, s text);
		ALTER TABLE v REPLICA IDENTITY FULL;`+fmt.Sprintf(exotic, 1),
		"DateStyle = 'SQL, DMY'", "TimeZone = 'Asia/Kathmandu'", "IntervalStyle = sql_standard", "extra_float_digits = -5", "bytea_output = escape")
	r.start(r.config("tables: [v]"))
	rows := func() (values []string) {
		r.entries(func(e span.Entry) {
			for m := range e.Mutations() {
				schema, _ := e.Schema(m)
				check.Equal(t, schema.Columns()[12], span.Column{Name: "p", ID: 13, LogicalType: "decimal(6,2)", PostgresType: "numeric", PostgresModifier: 6<<16 + 2 + 4})
				if _, rest, ok := strings.Cut(string(m.Value()), ","); ok {
					values = append(values, rest)
				}
			}
		})
		return values
	}
	want := []string{
		`"b":true,"big":9223372036854775807,"n":123456789012345678901234567890.000000000000000000010,"f":0.1,"at":"2026-03-28 23:30:00.123456+00",` +
			`"i":"1 mon -2 days +00:00:03.5","raw":"\\x00ff","list":"{{1,NULL},{3,4}}","jb":"{\"a\": [1.50, null]}","j":" {\"a\":1,\"a\":2} ",` +
			`"m":"sad","p":5.00,"s":"tab\t\"quote\" \\ é 😀"}`,
		`"b":false,"big":-9223372036854775808,"n":"NaN","f":"-Infinity","at":"infinity","i":"00:00:00","raw":"\\x","list":"[2:3]={1,2}",` +
			`"jb":"null","j":"\"x\"","m":"ok","p":null,"s":""}`,
		`"b":null,"big":null,"n":"-Infinity","f":-0,"at":"0044-03-15 06:18:44+00 BC","i":null,"raw":null,"list":"{}","jb":null,"j":null,"m":null,"p":null,"s":null}`,
	}
	check.Equal(t, rows(), want)
	r.sql(fmt.Sprintf(exotic, 2))
	check.Equal(t, rows(), want)
	r.same("v")
}

func TestEachChangeBecomesWholeRows(t *testing.T) {
	r := newRig(t, `CREATE TABLE pair (a int, b varchar(5), v int, PRIMARY KEY (b, a));
		CREATE TABLE item (id int PRIMARY KEY, owner int, v int); ALTER TABLE item REPLICA IDENTITY FULL;
		CREATE TABLE bag (v int); ALTER TABLE bag REPLICA IDENTITY FULL;
		CREATE TABLE part (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF part FOR VALUES FROM (0) TO (10); CREATE TABLE high PARTITION OF part DEFAULT;
		CREATE SCHEMA "Odd"; CREATE TABLE "Odd"."a.b ""c"";" ("x""; --" int PRIMARY KEY);
		CREATE TABLE other (v int)`)
	r.follow(`tables: [pair, {name: item, shard_by: owner}, bag, part, 'Odd."a.b ""c"";"'], outbox: ['mail*']`)
	for _, step := range [][]string{
		{`INSERT INTO pair VALUES (1, 'x', 0); INSERT INTO other VALUES (1); UPDATE pair SET v = 1`,
			`put public.pair ["x",1] {"a":1,"b":"x","v":0}; put public.pair ["x",1] {"a":1,"b":"x","v":1}`},
		{`UPDATE pair SET a = 2`, `delete public.pair ["x",1] {"b":"x","a":1}; put public.pair ["x",2] {"a":2,"b":"x","v":1}`},
		{`INSERT INTO other VALUES (2)`},
		{`BEGIN; INSERT INTO pair VALUES (9, 'y', 0); ROLLBACK`},
		{`INSERT INTO item VALUES (1, 7, 0); UPDATE item SET v = 1`, `put public.item 1 {"id":1,"owner":7,"v":0}; put public.item 1 {"id":1,"owner":7,"v":1}`},
		{`UPDATE item SET owner = NULL`, `delete public.item 1 {"id":1}; put public.item 1 {"id":1,"owner":null,"v":1}`},
		{`INSERT INTO bag VALUES (1), (1); UPDATE bag SET v = 2 WHERE ctid = '(0,1)'`,
			`put public.bag {"v":1}; put public.bag {"v":1}; delete public.bag {"v":1}; put public.bag {"v":2}`},
		{`INSERT INTO part VALUES (1, 0); UPDATE part SET id = 11`, `put public.part 1 {"id":1,"v":0}; delete public.part 1 {"id":1}; put public.part 11 {"id":11,"v":0}`},
		{`INSERT INTO "Odd"."a.b ""c"";" VALUES (1)`, `put Odd."a.b ""c"";" 1 {"x\"; --":1}`},
		{`DELETE FROM pair; SELECT pg_logical_emit_message(true, 'mail', '{"to": 1}'), pg_logical_emit_message(true, 'unlisted', '')`,
			`delete public.pair ["x",2] {"b":"x","a":2}; put outbox.mail {"to": 1}`},
		{`BEGIN; SELECT pg_logical_emit_message(false, 'mail.now', 'even so'); ROLLBACK`, `put outbox."mail.now" even so`},
		{`TRUNCATE item, other, part; INSERT INTO part VALUES (2, 0)`, `truncate public.item; truncate public.part; put public.part 2 {"id":2,"v":0}`},
	} {
		r.sql(step[0])
		check.Equal(t, strings.Join(r.changes(), "\n"), strings.Join(step[1:], "\n"))
		if strings.Contains(step[0], "emit") {
			r.restart() // it does not come again
		}
	}
	r.same("pair", "item", "bag", "part", `"Odd"."a.b ""c"";"`)
}

func TestRowsLieWhereTheirPlacementSays(t *testing.T) {
	r := newRig(t, `CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (id int, parent bigint, PRIMARY KEY (parent, id));
		CREATE TABLE everywhere (id int PRIMARY KEY); CREATE TABLE bag (id int); ALTER TABLE bag REPLICA IDENTITY FULL`)
	r.follow("tables: [parent, {name: child, shard_by: parent}, {name: everywhere, shard_by: all}, bag]")
	r.sql(`INSERT INTO parent VALUES (42); INSERT INTO child VALUES (1, 42); INSERT INTO everywhere VALUES (1); INSERT INTO bag VALUES (1); DELETE FROM child`)
	var places []string
	r.entries(func(e span.Entry) {
		for m := range e.Mutations() {
			places = append(places, fmt.Sprintln(span.Place(e, m)))
		}
	})
	hashOf42, _ := span.Place(span.Entry{}, span.Put("t", []byte("42"), nil))
	with42 := fmt.Sprintln(hashOf42, false)
	check.Equal(t, places, []string{with42, with42, "0 true\n", "0 false\n", with42})
}

func TestOverlappingTransactionsAndCopyArriveInCommitOrder(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY)")
	r.follow("tables: [t]")
	first := r.session()
	pgtest.On(t, first, "BEGIN; INSERT INTO t VALUES (1)")
	check.Must(r.session().CopyFrom(t.Context(), strings.NewReader("2\n3\n"), "COPY t FROM STDIN"))
	check.Equal(t, r.changes(), []string{`put public.t 2 {"id":2}; put public.t 3 {"id":3}`})
	r.restart() // with the checkpoint past the first one's insert
	pgtest.On(t, first, "COMMIT")
	check.Equal(t, r.changes(), []string{`put public.t 1 {"id":1}`})
}

func TestUpdateOfAKeyOrOfAKeylessRowStaysAnUpdate(t *testing.T) {
	r := newRig(t, `CREATE TABLE keyed (id int PRIMARY KEY, v int); CREATE TABLE keyless (id int, v int); ALTER TABLE keyless REPLICA IDENTITY FULL;
		INSERT INTO keyed VALUES (1, 0); INSERT INTO keyless VALUES (1, 0), (5, NULL)`)
	r.follow("tables: [keyed, keyless]")
	r.same("keyed", "keyless")
	r.copySQL(`CREATE TABLE fired (n serial, what text);
		CREATE FUNCTION note() RETURNS trigger AS $$BEGIN INSERT INTO public.fired (what) VALUES (TG_OP || ' ' || TG_TABLE_NAME); RETURN NULL; END$$ LANGUAGE plpgsql`)
	for _, table := range []string{"keyed", "keyless"} {
		r.copySQL(strings.ReplaceAll(`ALTER TABLE # ADD own text; UPDATE # SET own = 'was ' || id;
			CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON # FOR EACH ROW EXECUTE FUNCTION note(); ALTER TABLE # ENABLE REPLICA TRIGGER note`, "#", table))
	}
	r.sql("UPDATE keyed SET id = 2, v = 1; UPDATE keyless SET id = id + 1")
	check.OK(t, r.wait(false))
	check.Equal(t, r.copySQL("TABLE keyed UNION ALL TABLE keyless ORDER BY 1, 2"), "2|0|was 1\n2|1|was 1\n6||was 5")
	check.Equal(t, r.copySQL("SELECT string_agg(what, ', ' ORDER BY n) FROM fired"), "UPDATE keyed, UPDATE keyless, UPDATE keyless")
}

func TestEachRowKeepsTheColumnsThatItHad(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY, gone bigint)")
	r.follow("tables: [t]")
	r.act(pb.Action_ACTION_PAUSE, "copy")
	r.Stop() // so that the source is behind too
	r.sql("INSERT INTO t VALUES (1, 1)")
	r.sql("ALTER TABLE t ADD added int; INSERT INTO t VALUES (2, 2, 2); ALTER TABLE t DROP gone; INSERT INTO t VALUES (3, 3)")
	r.restart()
	check.Equal(t, r.changes(), []string{
		`put public.t 1 {"id":1,"gone":1}`, `put public.t 2 {"id":2,"gone":2,"added":2}; put public.t 3 {"id":3,"added":3}`,
	})
	r.act(pb.Action_ACTION_RESUME, "copy")
	r.same("t")
	check.Equal(t, r.table("public.t", "live"), "")
}
