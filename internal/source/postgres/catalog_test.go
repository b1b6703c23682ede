//go:build postgres

package postgres_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/ops/report"
	"github.com/logplayer/logplayer/internal/testkit/check"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

const (
	plain       = "CREATE TABLE # (id int PRIMARY KEY, v int); INSERT INTO # VALUES (1, 1);"
	partitioned = "CREATE TABLE # (id int PRIMARY KEY, v int) PARTITION BY LIST (id); CREATE TABLE #_1 PARTITION OF # FOR VALUES IN (1); INSERT INTO # VALUES (1, 1);"
)

func TestMigrationsThatSendNoRowsAreNoticed(t *testing.T) {
	cases := map[string]struct{ schema, migration, cause string }{
		"default":   {plain, "ALTER TABLE # ADD w int DEFAULT 5", `column "w" was added with a default`},
		"volatile":  {plain, "ALTER TABLE # ADD w float DEFAULT random(); ALTER TABLE # ALTER w DROP DEFAULT", "added with a default"},
		"type":      {plain, "ALTER TABLE # ALTER v TYPE bigint", `the type of column "v"`},
		"using":     {plain, "ALTER TABLE # ALTER v TYPE int USING v + 1", "the table rewritten"},
		"column":    {plain, "ALTER TABLE # RENAME v TO w", `"v" was renamed to "w"`},
		"keycolumn": {plain, "ALTER TABLE # RENAME id TO w", "renamed"},
		"table":     {plain, "ALTER TABLE # RENAME TO #_new", "renamed to public.t_table_new"},
		"again":     {plain, "ALTER TABLE # DROP v; ALTER TABLE # ADD v int", "dropped and added again"},
		"remade":    {plain, "DROP TABLE #; " + plain, "it was dropped"},
		"key":       {plain, "ALTER TABLE # DROP CONSTRAINT #_pkey, ADD PRIMARY KEY (v)", "its key was changed"},
		"nokey":     {plain, "ALTER TABLE # DROP CONSTRAINT #_pkey", "lost its replica identity"},
		"outandin":  {plain, "ALTER PUBLICATION logplayer_shop DROP TABLE #; ALTER PUBLICATION logplayer_shop ADD TABLE #", "out of the publication"},
		"label":     {"CREATE TYPE #_e AS ENUM ('a'); CREATE TABLE # (id #_e PRIMARY KEY);", "ALTER TYPE #_e RENAME VALUE 'a' TO 'b'", "a label"},
		"attach":    {partitioned + "CREATE TABLE #_2 (LIKE # INCLUDING ALL);", "ALTER TABLE # ATTACH PARTITION #_2 FOR VALUES IN (2)", "was attached"},
		"detach":    {partitioned, "ALTER TABLE # DETACH PARTITION #_1", "detached"},
		"reattach":  {partitioned, "ALTER TABLE # DETACH PARTITION #_1; UPDATE #_1 SET v = 2; ALTER TABLE # ATTACH PARTITION #_1 FOR VALUES IN (1)", "was attached"},
		"unseen":    {plain, "ALTER TABLE # ADD w int; UPDATE # SET w = 1; ALTER TABLE # DROP w; ALTER TABLE # ADD w int", "came and went unseen"},
		"latefull": {partitioned + "ALTER TABLE # REPLICA IDENTITY FULL; ALTER TABLE #_1 REPLICA IDENTITY FULL;",
			"CREATE TABLE #_2 PARTITION OF # FOR VALUES IN (2); INSERT INTO # VALUES (2, 0); UPDATE # SET v = 3; ALTER TABLE #_2 REPLICA IDENTITY FULL", "was left out"},
		"parts": {partitioned, "ALTER TABLE # ADD w int DEFAULT 5", "added with a default"},

		"add":       {plain, "ALTER TABLE # ADD w int; ALTER TABLE # ALTER w SET DEFAULT 5", ""},
		"passing":   {plain, "ALTER TABLE # ADD w int; ALTER TABLE # DROP w", ""},
		"drop":      {plain, "ALTER TABLE # DROP v", ""},
		"truncate":  {plain, "TRUNCATE #", ""},
		"index":     {plain, "CREATE INDEX ON # (v); ALTER TABLE # ALTER v SET NOT NULL, REPLICA IDENTITY FULL", ""},
		"newlabel":  {"CREATE TYPE #_e AS ENUM ('a'); CREATE TABLE # (id #_e PRIMARY KEY);", "ALTER TYPE #_e ADD VALUE 'b'", ""},
		"partition": {partitioned, "CREATE TABLE #_2 PARTITION OF # FOR VALUES IN (2)", ""},
	}
	var schema, migrations, tables []string
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		table := "t_" + name
		schema, tables = append(schema, strings.ReplaceAll(cases[name].schema, "#", table)), append(tables, table)
		migrations = append(migrations, strings.ReplaceAll(cases[name].migration, "#", table))
	}
	r := newRig(t, strings.Join(schema, ""))
	r.follow("tables: [" + strings.Join(tables, ", ") + "]")
	r.sql(strings.Join(migrations, ";"))
	r.table("public.t_default", "diverged")
	r.restart() // the marks are durable
	for name, c := range cases {
		if c.cause == "" {
			check.Equal(t, r.table("public.t_"+name, "live"), "")
		} else {
			check.Contains(t, r.table("public.t_"+name, "diverged"), c.cause, "logplayer source recopy shop public.t_"+name)
		}
	}
	check.Error(t, r.wait(true), "table public.t_again of source shop is diverged")
	r.sql("UPDATE t_nokey SET v = 2") // which PostgreSQL would refuse if the table were still published

	r.act(pb.Action_ACTION_RECOPY, "shop", "t_default", "t_using", "t_remade", "t_attach")
	r.delivered()
	r.sameNow("t_default", "t_using", "t_remade", "t_attach")
	check.Equal(t, r.table("public.t_default", "live"), "")
}

func TestTableThatIsNotFitIsNotPublishedUntilItsStatementIsRun(t *testing.T) {
	r := newRig(t, `CREATE TABLE fine (id int PRIMARY KEY);
		CREATE TABLE keyless (v int); CREATE TABLE toast (id int PRIMARY KEY, body text); CREATE TABLE sharded (id int PRIMARY KEY, v int);
		CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE, v int); CREATE UNLOGGED TABLE fleeting (id int PRIMARY KEY);
		CREATE TABLE parts (v int) PARTITION BY HASH (v); CREATE TABLE "Part 0" PARTITION OF parts FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		INSERT INTO keyless VALUES (1); INSERT INTO deferred VALUES (1, 1), (2, 2); INSERT INTO parts VALUES (1)`)
	r.start(r.config("tables: [fine, keyless, toast, {name: sharded, shard_by: v}, deferred, fleeting, parts]"))
	check.Error(t, r.wait(true), "table public.keyless of source shop is refused", "no primary key")
	r.table("public.fine", "live")
	const writes = "UPDATE keyless SET v = v + 1; UPDATE deferred SET id = 3 - id; UPDATE parts SET v = v + 1"
	r.sql(writes)
	check.Equal(t, r.sql("SELECT tablename FROM pg_publication_tables"), "fine")
	for name, why := range map[string]string{
		"keyless": "no primary key", "toast": `"body" can hold a large value`, "sharded": "not in its key",
		"deferred": "no primary key", "fleeting": "unlogged", "parts": `public."Part 0"`,
	} {
		problem := r.table("public."+name, "refused")
		check.Contains(t, problem, why)
		_, statement, _ := strings.Cut(problem, "Run: ")
		r.sql(statement)
	}
	check.OK(t, r.wait(true))
	r.sql(writes)
	r.same("keyless", "deferred", "parts")
}

func TestWhatCannotBeASourcesTableIsNamed(t *testing.T) {
	r := newRig(t, `CREATE ROLE app LOGIN REPLICATION; GRANT CREATE ON DATABASE postgres TO app;
		CREATE TABLE mine (id int PRIMARY KEY); CREATE TABLE unowned (LIKE mine INCLUDING ALL); CREATE TABLE secret (LIKE mine INCLUDING ALL);
		CREATE TABLE policed (LIKE mine INCLUDING ALL); ALTER TABLE policed ENABLE ROW LEVEL SECURITY; CREATE VIEW v AS SELECT 1;
		CREATE TABLE typo (LIKE mine INCLUDING ALL); ALTER TABLE mine OWNER TO app; GRANT SELECT ON unowned, policed, typo TO app`)
	r.start(strings.Replace(r.config("tables: [mine, unowned, secret, policed, v, Mine, {name: typo, shard_by: nope}]"), "postgres@", "app@", 1))
	r.table("public.mine", "live")
	for name, why := range map[string]string{
		"secret": `GRANT SELECT ON "public"."secret" TO app`, "policed": "ALTER ROLE app BYPASSRLS", "v": "not a table", "Mine": "no such table", "typo": `no column "nope"`,
	} {
		check.Contains(t, r.table("public."+name, "refused"), why)
	}
	_, statement, _ := strings.Cut(r.table("public.unowned", "refused"), "Have its owner run: ")
	r.sql(statement)
	r.table("public.unowned", "live")
}

func TestGeneratedColumnsNeverBreakTheUsersUpdates(t *testing.T) {
	r := newRig(t, `CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1)`)
	r.copySQL("CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED)")
	r.start(r.config("tables: [t]"))
	row := func(id int) string {
		if r.sql("SELECT current_setting('server_version_num')::int >= 180000") == "t" {
			return fmt.Sprintf(`put public.t %d {"id":%[1]d,"twice":%d}`, id, 2*id)
		}
		return fmt.Sprintf(`put public.t %d {"id":%[1]d}`, id)
	}
	check.Equal(t, r.changes(), []string{"truncate public.t; " + row(1)})
	r.sql("UPDATE t SET id = 2")
	check.Equal(t, r.changes(), []string{`delete public.t 1 {"id":1}; ` + row(2)})
	r.same("t")
}

func TestGeneratedColumnIsThereOrNoCheckPasses(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED); INSERT INTO t VALUES (1)")
	r.start(r.config("tables: [t]"))
	if r.sql("SELECT current_setting('server_version_num')::int < 180000") == "t" {
		check.Contains(t, r.table("public.t", "incomplete"), "target copy lacks the generated column twice")
		r.delivered()
		_, differences := r.compare("copy")
		check.Equal(t, differences, []string{"public.t 1 has other values than in the source"})
		r.copySQL("ALTER TABLE t ADD twice int")
		check.Error(t, r.wait(true), "lacks the generated column twice")
		r.copySQL("ALTER TABLE t DROP twice, ADD twice int GENERATED ALWAYS AS (id * 2) STORED")
	}
	r.same("t")
	equal, differences := r.compare("copy")
	check.Equal(t, fmt.Sprint(equal, differences), "1 []")
}

func TestParentIsIncompleteUntilItsChildrenAreListed(t *testing.T) {
	r := newRig(t, "CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1)")
	r.follow("tables: [parent]")
	r.sql("CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent); INSERT INTO child VALUES (2)")
	check.Error(t, r.wait(true), "table public.parent of source shop is incomplete", "public.child")
	check.Error(t, r.tryCompare("copy", func(*pb.CompareWithSourceResponse) {}), "incomplete", "public.child")
	r.reload(r.config("tables: [parent, child]"))
	r.delivered()
	_, statement, _ := strings.Cut(r.table("public.parent", "incomplete"), "Run there: ")
	r.copySQL(statement)
	r.same("parent", "ONLY parent", "child")
}

func TestRemedyForADroppedTableLeavesNoProblem(t *testing.T) {
	r := newRig(t, strings.ReplaceAll(plain, "#", "a")+strings.ReplaceAll(plain, "#", "b"))
	r.follow("tables: [a, b]")
	r.sql("DROP TABLE b")
	check.Error(t, r.wait(true), "it was dropped", "Take it out of the source's `tables`")
	_, err := r.admin.Act(t.Context(), &pb.ActRequest{Action: pb.Action_ACTION_RESEED, Name: "copy", Confirmed: true})
	check.Error(t, err, "cannot reseed target copy", "it was dropped")
	r.reload(r.config("tables: [a]"))
	r.same("a")
	check.Equal(t, len(report.New(r.status(), time.Now()).Critical()), 0)
}

func TestReloadCopiesOnlyWhatItAddsOrPlacesAnew(t *testing.T) {
	r := newRig(t, strings.ReplaceAll(plain, "#", "a")+strings.ReplaceAll(plain, "#", "b")+strings.ReplaceAll(plain, "#", "c")+strings.ReplaceAll(plain, "#", "d"))
	r.follow("tables: [a, b, c]")
	r.reload(r.config("tables: [a, {name: b, shard_by: all}, d]"))
	check.Equal(t, r.changes(), []string{`truncate public.b; put public.b 1 {"id":1,"v":1}`, `truncate public.d; put public.d 1 {"id":1,"v":1}`})
	check.Equal(t, r.sql("SELECT string_agg(tablename, '' ORDER BY tablename) FROM pg_publication_tables"), "abd")
}

func TestRenamedTableThatIsListedUnderBothNamesFeedsTheNewOne(t *testing.T) {
	r := newRig(t, strings.ReplaceAll(plain, "#", "z"))
	r.follow("tables: [z]")
	r.sql("ALTER TABLE z RENAME TO b")
	r.reload(r.config("tables: [z, b]"))
	for id := range 6 {
		r.sql(fmt.Sprintf("INSERT INTO b VALUES (%d, 0)", id+2))
		r.delivered()
		r.sameNow("b")
		r.restart()
	}
}

func TestAnothersPublicationIsLeftAlone(t *testing.T) {
	r := newRig(t, strings.ReplaceAll(plain, "#", "a")+strings.ReplaceAll(plain, "#", "theirs")+"CREATE PUBLICATION news FOR TABLE theirs")
	r.start(r.config("slot: news, tables: [a]"))
	check.Error(t, r.wait(true), "the publication news exists", "another `slot`")
	check.Equal(t, r.sql("SELECT tablename FROM pg_publication_tables"), "theirs")
}
