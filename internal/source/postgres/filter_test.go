//go:build postgres

package postgres_test

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector/all"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// Every value that must stay in the database has the word secret in it.
const (
	people = `CREATE TABLE people (id int PRIMARY KEY, name text, ssn text NOT NULL, email text); CREATE INDEX ON people (name) WHERE ssn <> '';
		INSERT INTO people VALUES (1, 'a', 'secret 1', 'secret@a'), (2, 'b', 'secret 2', NULL);`
	hashKey = "a key that is long enough"
	hasKey  = "hash_key: " + hashKey + ", "
)

func hashOf(key, value string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(value))
	return fmt.Sprintf("%x", mac.Sum(nil))
}

// checkNoLeak looks in the daemon's files and status, and in a dump of the target.
func (r *rig) checkNoLeak() {
	r.Helper()
	places := map[string][]byte{
		"status":     []byte(r.status().String()),
		"the target": check.Must(r.server.Command("pg_dump", r.server.URL("copy")).Output()),
	}
	check.OK(r, filepath.WalkDir(r.Config.Data, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			places[path], _ = os.ReadFile(path) // a temporary one may have gone
		}
		return err
	}))
	for place, content := range places {
		if i := bytes.Index(content, []byte("secret")); i >= 0 {
			r.Errorf("%s has %q", place, content[max(i-100, 0):min(i+100, len(content))])
		}
	}
	check.Equal(r, len(places) > 3, true)
}

func (r *rig) verified() {
	r.Helper()
	check.OK(r, r.wait(false))
	_, differences := r.compare("copy")
	check.Equal(r, differences, nil)
}

func TestOmittedAndHashedColumnsStayInThroughMigrations(t *testing.T) {
	upAndDown(t, func(t *testing.T, daemonIsUp bool) {
		r := newRig(t, people)
		r.copySQL("CREATE TABLE people (id int PRIMARY KEY, name text)")
		r.follow(hasKey + "tables: [{name: people, omit: [ssn], hash: [email]}]")
		r.verified()
		check.Equal(t, r.copySQL("TABLE people ORDER BY id"), "1|a|"+hashOf(hashKey, "secret@a")+"\n2|b|")
		if !daemonIsUp {
			r.Stop()
		}
		for _, statements := range []string{
			"INSERT INTO people VALUES (3, 'c', 'secret 3', 'secret@a'); UPDATE people SET ssn = 'secret' || " + largeText + " FROM generate_series(1, 1) i WHERE id = 1",
			"UPDATE people SET name = 'A' WHERE id = 1",
			"ALTER TABLE people RENAME ssn TO tax_id; ALTER TABLE people RENAME email TO mail; UPDATE people SET tax_id = 'secret 4', mail = 'secret@b' WHERE id = 2",
			"ALTER TABLE people ADD ssn text DEFAULT 'secret 5'; UPDATE people SET ssn = 'secret 6' WHERE id = 3",
			"ALTER TABLE people REPLICA IDENTITY FULL; ALTER TABLE people ALTER tax_id TYPE varchar USING tax_id || '!'; DELETE FROM people WHERE id = 3",
			"CREATE TABLE next (LIKE people INCLUDING ALL); INSERT INTO next TABLE people; DROP TABLE people; ALTER TABLE next RENAME TO people",
		} {
			r.sql(statements)
			if daemonIsUp {
				r.verified()
			} else if strings.Contains(statements, "FULL") { // the new table's columns are known only by their names
				r.restart()
				r.verified()
				r.Stop()
			}
		}
		r.restart()
		r.verified()
		check.Equal(t, r.copySQL("TABLE people ORDER BY id"), "1|A|"+hashOf(hashKey, "secret@a")+"\n2|b|"+hashOf(hashKey, "secret@b"))
		r.act(pb.Action_ACTION_RESEED, "copy")
		r.verified()
		r.checkNoLeak()
	})
}

func TestOnlyKeepsOutWhatIsAddedLater(t *testing.T) {
	r := newRig(t, people+"CREATE TABLE log (id int, what text, card text); ALTER TABLE log REPLICA IDENTITY FULL; INSERT INTO log VALUES (1, 'x', 'secret'), (1, 'x', 'secret 2')")
	r.follow("tables: [{name: people, only: [id, name]}, {name: log, only: [id, what]}]")
	r.sql(`ALTER TABLE people ADD card text DEFAULT 'secret'; ALTER TABLE people RENAME name TO called; INSERT INTO people VALUES (3, 'c', 'secret');
		CREATE TYPE kind AS ENUM ('label'); ALTER TABLE people ADD kind kind; DELETE FROM log WHERE card = 'secret'`)
	r.verified()
	check.Equal(t, r.copySQL("SELECT json_agg(p ORDER BY id)::jsonb FROM people p"), `[{"id": 1, "called": "a"}, {"id": 2, "called": "b"}, {"id": 3, "called": "c"}]`)
	check.Equal(t, r.copySQL("TABLE log"), "1|x")
	r.checkNoLeak()
}

func TestStatusTellsOfAColumnThatATableWithOmitGains(t *testing.T) {
	r := newRig(t, people)
	r.follow("tables: [{name: people, omit: [ssn, email]}]")
	r.sql("ALTER TABLE people ADD phone text")
	problem := func() string { r.verified(); return r.table("public.people", "live") }
	check.Contains(t, problem(), `has since gained "phone"`)
	r.act(pb.Action_ACTION_RECOPY, "shop", "people")
	check.Equal(t, problem(), "")
}

func TestFilterThatCannotHoldSendsNothing(t *testing.T) {
	r := newRig(t, people+`CREATE TABLE keyed (ssn text PRIMARY KEY); INSERT INTO keyed VALUES ('secret');
		CREATE TABLE derived (id int PRIMARY KEY, ssn text, last text GENERATED ALWAYS AS (right(ssn, 6)) STORED); INSERT INTO derived VALUES (1, 'secret');
		CREATE TABLE typed (id int PRIMARY KEY, note text); ALTER TABLE typed REPLICA IDENTITY FULL; INSERT INTO typed VALUES (1, 'secret')`)
	r.start(r.config(`tables: [{name: people, omit: [SSN_]}, {name: keyed, omit: [ssn]}, {name: derived, omit: [ssn]}, {name: typed, where: "id == 'one'"}]`))
	check.Contains(t, r.table("public.people", "refused"), `name the column "SSN_", which it has never had`)
	check.Contains(t, r.table("public.keyed", "refused"), `hide column "ssn", by which its rows are found`)
	check.Contains(t, r.table("public.derived", "refused"), `the generated column "last"`)
	check.Contains(t, r.table("public.typed", "refused"), "mismatched types int and string")
	r.delivered()
	r.checkNoLeak()
}

func TestRowsDoNotGetRoundTheirFilters(t *testing.T) {
	upAndDown(t, func(t *testing.T, daemonIsUp bool) {
		r := newRig(t, people+`CREATE TABLE cards (id int PRIMARY KEY, number text) PARTITION BY RANGE (id); CREATE TABLE cards_1 PARTITION OF cards DEFAULT;
			CREATE TABLE staff (id int PRIMARY KEY, pay text); INSERT INTO cards VALUES (1, 'secret')`)
		r.follow("tables: ['*', {name: people, omit: [ssn, email]}, {name: cards, omit: [number]}, {name: staff, omit: [pay]}]")
		if !daemonIsUp {
			r.Stop()
		}
		r.sql(`ALTER TABLE people RENAME TO persons; UPDATE persons SET ssn = 'secret 7'; ALTER TABLE cards DETACH PARTITION cards_1; UPDATE cards_1 SET number = 'secret 8';
			CREATE TABLE bosses (PRIMARY KEY (id)) INHERITS (staff); INSERT INTO bosses VALUES (1, 'secret')`)
		for range 2 {
			if !daemonIsUp {
				r.restart()
			}
			check.Contains(t, r.table("public.persons", "refused"), "its rows have had the filters of public.people")
			check.Contains(t, r.table("public.cards_1", "refused"), "its rows have had the filters of public.cards")
			r.table("public.bosses", "live")
			r.delivered()
			r.checkNoLeak()
		}
		r.reload(r.config("tables: ['*', {name: persons, omit: [ssn, email]}, {name: 'cards*', omit: [number]}, {name: staff, omit: [pay]}]"))
		r.verified()
		check.Equal(t, r.copySQL("SELECT (SELECT count(*) FROM persons), (SELECT count(*) FROM cards_1), (SELECT count(*) FROM bosses)"), "2|1|1")
		r.checkNoLeak()
	})
}

func TestRenamedTableKeepsItsFiltersOrIsRefused(t *testing.T) {
	upAndDown(t, func(t *testing.T, daemonIsUp bool) {
		var schema string
		for _, name := range []string{"kept", "rewritten", "named", "chosen"} {
			schema += strings.ReplaceAll("CREATE TABLE # (id int PRIMARY KEY, pw text, ssn text); ALTER TABLE # REPLICA IDENTITY FULL; INSERT INTO # VALUES (1, 'secret');", "#", name)
		}
		r := newRig(t, schema+"UPDATE named SET ssn = 'secret'; UPDATE chosen SET ssn = 'secret'")
		r.follow("tables: [{name: '*', omit: [pw]}, {name: named, omit: [ssn]}, {name: chosen, where: id > 1}]")
		r.sql("ALTER TABLE kept RENAME pw TO word; ALTER TABLE rewritten RENAME pw TO word")
		r.verified()
		if !daemonIsUp {
			r.Stop()
		}
		r.sql(`ALTER TABLE kept RENAME TO kept_2; ALTER TABLE named RENAME TO named_2; ALTER TABLE chosen RENAME TO chosen_2;
			ALTER TABLE rewritten ALTER id TYPE bigint; ALTER TABLE rewritten RENAME TO rewritten_2`)
		if !daemonIsUp {
			r.restart()
		}
		for _, name := range []string{"rewritten", "named", "chosen"} {
			check.Contains(t, r.table("public."+name+"_2", "refused"), "its rows have had the filters of public."+name)
		}
		r.table("public.kept_2", "live")
		r.delivered()
		r.checkNoLeak()
	})
}

func TestNoEntryLiftsAPatternsOrAParentsFilter(t *testing.T) {
	r := newRig(t, people+`CREATE TABLE plain (id int PRIMARY KEY); CREATE TABLE open (id int PRIMARY KEY, ssn text); INSERT INTO open VALUES (1, 'public');
		CREATE TABLE staff (id int PRIMARY KEY, pay text); CREATE TABLE bosses (PRIMARY KEY (id)) INHERITS (staff); CREATE TABLE clerks (note text, PRIMARY KEY (id)) INHERITS (staff);
		INSERT INTO bosses VALUES (1, 'secret'); INSERT INTO clerks VALUES (2, 'secret')`)
	r.start(r.config(`tables: [{name: "*", omit: [ssn]}, {name: people, only: [id, ssn]}, {name: plain, shard_by: id}, "!open", open,
		{name: staff, omit: [pay]}, "!bosses", {name: bosses, shard_by: id}, {name: clerks, omit: [note]}]`))
	check.Contains(t, r.table("public.clerks", "refused"), "it inherits from public.staff")
	r.table("public.plain", "live")
	r.sql("ALTER TABLE plain ADD ssn text; INSERT INTO plain VALUES (1, 'secret')")
	r.delivered()
	check.Equal(t, r.copySQL("SELECT (TABLE plain), (SELECT count(*) FROM people), (SELECT ssn FROM open), (TABLE bosses)"), "1|2|public|1")
	r.checkNoLeak()
}

func TestWhereThatOnlyLooksLikeAPatternsDoesNotLiftIt(t *testing.T) {
	var schema string
	for _, name := range []string{"longer", "either"} {
		schema += strings.ReplaceAll("CREATE TABLE # (id int PRIMARY KEY, a varchar(9)); INSERT INTO # VALUES (0, 'a'), (5, 'secret');", "#", name)
	}
	r := newRig(t, schema)
	key := filepath.Join(t.TempDir(), "key")
	check.OK(t, os.WriteFile(key, []byte(hashKey+"\n"), 0o600))
	r.follow("hash_key_file: " + key + `, tables: [{name: "*", where: id < 1}, {name: longer, hash: [a], where: id < 10}, {name: either, where: "id < 1 || id == 5 // both"}]`)
	r.verified()
	check.Equal(t, r.copySQL("TABLE longer UNION ALL TABLE either"), "0|"+hashOf(hashKey, "a")+"\n0|a")
	r.checkNoLeak()
}

func TestChangedFilterRepairsItsTableAndNoOther(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY, a text, b int); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 'x', 1), (2, 'y', 2);"+
		"CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (1)")
	r.follow("")
	for _, c := range []struct{ key, keys, rows string }{
		{hashKey, "omit: [a]", "1|1\n2|2"},
		{hashKey, "where: b > 1", "2|2|y"},
		{hashKey, "hash: [b], where: b < 2", "1|" + hashOf(hashKey, "1") + "|x"},
		{hashKey + "2", "hash: [b], where: b < 2", "1|" + hashOf(hashKey+"2", "1") + "|x"},
		{hashKey, "shard_by: id", "1|1|x\n2|2|y"},
	} {
		r.reload(r.config("hash_key: " + c.key + ", tables: [other, {name: t, " + c.keys + "}]"))
		r.verified()
		check.Equal(t, r.copySQL("TABLE t ORDER BY id"), c.rows)
		check.Equal(t, len(r.copies()), 1)
	}
	// What is written before the daemon has its new filter does not leave either.
	r.Stop()
	r.sql("INSERT INTO t VALUES (3, 'secret', 3)")
	r.Config.Sources = check.Must(config.Parse(strings.NewReader(r.config("tables: [{name: t, omit: [a]}]")), r.Config.Data, all.Connectors)).Sources
	r.restart()
	r.verified()
	r.checkNoLeak()
}

func TestNoChangeOfTheConfigLetsAHiddenColumnOut(t *testing.T) {
	var schema string
	for _, name := range []string{"renamed", "tested", "listed", "hashed"} {
		schema += strings.ReplaceAll("CREATE TABLE # (id int PRIMARY KEY, a text, b text); ALTER TABLE # REPLICA IDENTITY FULL; INSERT INTO # VALUES (1, NULL, 'secret');", "#", name)
	}
	r := newRig(t, schema)
	const patterns = hasKey + "tables: ['*', {name: 'hash*', hash: [b]}, "
	r.follow(patterns + `{name: renamed, omit: [b]}, {name: tested, omit: [a], where: "a == 'yes'"}, {name: listed, only: [id, a]}]`)
	r.sql(`ALTER TABLE tested RENAME a TO old; ALTER TABLE tested ADD a text; ALTER TABLE listed RENAME a TO old; ALTER TABLE listed ADD a text, ADD c text;
		ALTER TABLE hashed RENAME b TO c`)
	r.verified()
	r.Stop()
	r.sql("ALTER TABLE renamed RENAME TO kept; UPDATE listed SET old = 'secret'; INSERT INTO tested VALUES (2, 'yes', 'secret', 'no'), (3, 'no', 'open', 'yes')")
	after := patterns + `{name: tested, omit: [a], where: "a in ['yes']"}, {name: listed, only: [id, a, c]}, {name: hashed, only: [id, c]}]`
	r.Config.Sources = check.Must(config.Parse(strings.NewReader(r.config(after)), r.Config.Data, all.Connectors)).Sources
	r.restart()
	check.Contains(t, r.table("public.kept", "refused"), "its rows have had the filters of public.renamed")
	r.delivered()
	check.Equal(t, r.copySQL("SELECT t, l, h FROM tested t, listed l, hashed h"), "(3,open)|(1,,)|(1,"+hashOf(hashKey, "secret")+")")
	r.checkNoLeak()
}

func TestRowsComeAndGoAsTheyMatch(t *testing.T) {
	r := newRig(t, `CREATE TABLE t (id int PRIMARY KEY, country char(3), price numeric, is_open bool, body text); ALTER TABLE t REPLICA IDENTITY FULL;
		INSERT INTO t VALUES (1, 'DE', 10.5, true, 'a'), (2, 'DE', NULL, true, 'secret'), (3, NULL, 20, NULL, 'secret');
		INSERT INTO t SELECT 4, 'FR', 20, true, `+largeText+` FROM generate_series(1, 1) i`)
	r.follow(`tables: [{name: t, omit: [country], where: "country == 'DE' && price > 10 && is_open"}]`)
	for _, statements := range []string{
		"SELECT",
		"UPDATE t SET country = 'DE' WHERE id = 4",
		"UPDATE t SET price = 10, body = 'secret' WHERE id = 1; DELETE FROM t WHERE id = 3",
		"UPDATE t SET id = 5 WHERE id = 4; INSERT INTO t VALUES (6, 'FR', 99, true, 'secret'), (7, 'DE', 99, true, 'b')",
		"ALTER TABLE t RENAME price TO cost; UPDATE t SET id = 8, cost = 0 WHERE id = 7",
	} {
		r.sql(statements)
		r.verified()
		price := r.sql("SELECT attname FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum = 3")
		check.Equal(t, r.copySQL("SELECT id, md5(body) FROM t ORDER BY id"), r.sql("SELECT id, md5(body) FROM t WHERE country = 'DE' AND "+price+" > 10 AND is_open ORDER BY id"))
	}
	r.checkNoLeak()
}

func TestWhereAgreesWithSQL(t *testing.T) {
	conditions := [][2]string{
		{"n != 1", "n <> 1"}, {"n == nil", "n IS NULL"}, {"n != nil && n < 2 || s == 'b'", "n < 2 OR s = 'b'"}, {"n in [1, 3]", "n IN (1, 3)"},
		{"n not in [1]", "n NOT IN (1)"}, {"!(n == 1)", "NOT (n = 1)"}, {"b", "b"}, {"!b", "NOT b"}, {"!(b && n > 1)", "NOT (b AND n > 1)"},
		{"not (b || s startsWith 'a')", "NOT (b OR s LIKE 'a%')"}, {"(n ?? 0) < 2", "coalesce(n, 0) < 2"}, {"n % 2 == 1", "n % 2 = 1"},
		{"lower(s) == 'a'", "lower(s) = 'a'"}, {"d >= '2024-02-01'", "d >= '2024-02-01'"}, {"big == 9007199254740993", "big = 9007199254740993"},
	}
	schema, tables := "", []string{}
	for i, c := range conditions {
		schema += fmt.Sprintf(`CREATE TABLE t%d AS SELECT row_number() OVER () id, * FROM unnest('{1,2,NULL}'::int[]) n, unnest('{A,b,NULL}'::text[]) s,
			unnest('{t,f,NULL}'::bool[]) b, unnest('{2024-01-31,2024-02-01,NULL}'::date[]) d, unnest('{9007199254740992,9007199254740993}'::bigint[]) big;
			ALTER TABLE t%[1]d REPLICA IDENTITY FULL;`, i)
		tables = append(tables, fmt.Sprintf("{name: t%d, where: %q}", i, c[0]))
	}
	r := newRig(t, schema)
	r.follow("tables: [" + strings.Join(tables, ", ") + "]")
	r.verified()
	for i, c := range conditions {
		query := fmt.Sprintf("SELECT count(*), sum(id * id) FROM t%d", i)
		if got, want := r.copySQL(query), r.sql(query+" WHERE "+c[1]); got != want {
			t.Errorf("%s takes %s, and %s takes %s", c[0], got, c[1], want)
		}
	}
}

func TestWhereThatFailsOnARowIsReportedAndSparesTheSource(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY, code text); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, '5')")
	r.follow(`tables: [{name: t, omit: [code], where: "int(code) > 1"}]`)
	r.sql("INSERT INTO t VALUES (2, 'secret'), (3, '7')")
	check.Contains(t, r.table("public.t", "diverged"), "its table's `where` fails on it")
	r.delivered()
	r.checkNoLeak()
	r.sql("UPDATE t SET code = '9' WHERE id = 2")
	r.act(pb.Action_ACTION_RECOPY, "shop", "t")
	r.verified()
	check.Equal(t, r.copySQL("SELECT count(*) FROM t"), "3")
}

func TestTwoDatabasesWithTheSameTablesFeedOneTarget(t *testing.T) {
	const schema = `CREATE TYPE mood AS ENUM ('sad', 'ok');
		CREATE TABLE t (id int PRIMARY KEY, a text, m mood); CREATE INDEX ON t (a); INSERT INTO t VALUES (1, current_database(), 'sad');
		CREATE TABLE p (id int PRIMARY KEY) PARTITION BY HASH (id); CREATE TABLE p_0 PARTITION OF p FOR VALUES WITH (MODULUS 1, REMAINDER 0); INSERT INTO p VALUES (1)`
	r := newRig(t, schema)
	r.sql("CREATE DATABASE west")
	pgtest.SQL(t, r.server.URL("west"), schema)
	r.start(fmt.Sprintf(`
sources:
  - {name: shop, url: %q, tables: [{name: "public.*", as: "east.*"}]}
  - {name: west, url: %q, tables: [{name: "public.*", as: "public.west_*"}, {name: p, as: other}]}
targets: [{name: copy, url: %q}]`, r.server.URL("postgres"), r.server.URL("west"), r.server.URL("copy")))
	for _, statements := range []string{"SELECT", "ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (2, 'b'); INSERT INTO p VALUES (2); CREATE TABLE n (id int PRIMARY KEY)"} {
		r.sql(statements)
		pgtest.SQL(t, r.server.URL("west"), statements)
		check.Must(r.admin.Wait(t.Context(), &pb.WaitRequest{Sources: []string{"shop", "west"}}))
		r.verified()
	}
	check.Equal(t, r.copySQL("SELECT string_agg(oid::regclass::text, ' ' ORDER BY oid::regclass::text) FROM pg_class WHERE relkind IN ('r', 'p') AND NOT relispartition "+
		"AND relnamespace::regnamespace::text IN ('east', 'public')"), "east.n east.p east.u other west_n west_u")
	check.Equal(t, r.copySQL("SELECT e.a, w.a, (SELECT count(*) FROM other) FROM east.u e JOIN west_u w USING (id) WHERE id = 1"), "postgres|west|2")
	check.Equal(t, r.copySQL("SELECT count(*) FROM pg_indexes WHERE indexdef LIKE '%(a)'"), "2")
	r.sql("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'")
	r.verified()
	check.Equal(t, r.copySQL("SELECT e.m, w.m FROM east.u e JOIN west_u w USING (id) WHERE id = 1"), "blue|sad")
}

func TestFiltersThatMakeNoSenseAreRefusedWithTheConfig(t *testing.T) {
	for keys, want := range map[string]string{
		"tables: [{name: t, omit: [a], only: [b]}]":                        "either omit or only",
		hasKey + "tables: [{name: t, omit: [a], hash: [a]}]":               "in both omit and hash",
		"tables: [{name: t, hash: [a]}]":                                   "has no key for that",
		"hash_key: secret":                                                 "fewer than 16 bytes",
		"hash_key_file: nowhere":                                           "no such file",
		"tables: [{name: t, only: []}]":                                    "the list is empty",
		`tables: [{name: t, where: "a = 1 AND b IS NULL"}]`:                "It is not SQL",
		"tables: [{name: 'a*', as: b}]":                                    "one * in both or in neither",
		"tables: [{name: 'a*', omit: [x]}, '*']":                           "without its filters",
		"tables: [{name: 'a*', where: n < 1}, {name: '*', where: n < 10}]": "without its filters",
		"tables: [a, {name: b, as: a}]":                                    "listed twice",
		"tables: [{name: a, as: logplayer.a}]":                             "LogPlayer uses itself",
	} {
		_, err := config.Parse(strings.NewReader("sources: [{name: shop, url: 'postgres://127.0.0.1:1/shop', "+keys+"}]"), t.TempDir(), all.Connectors)
		check.Error(t, err, want)
		check.Equal(t, strings.Contains(err.Error(), "secret"), false)
	}
}
