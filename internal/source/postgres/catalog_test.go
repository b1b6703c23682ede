//go:build postgres

package postgres_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/ops/report"
	"github.com/logplayer/logplayer/internal/testkit/check"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

const plain = "CREATE TABLE # (id int PRIMARY KEY, v int); INSERT INTO # VALUES (1, 1);"

func TestTableThatIsNotFitIsNotPublishedUntilItsStatementIsRun(t *testing.T) {
	r := newRig(t, `CREATE TABLE fine (id int PRIMARY KEY);
		CREATE TABLE keyless (v int); CREATE TABLE sharded (id int PRIMARY KEY, v int);
		CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE, v int); CREATE UNLOGGED TABLE fleeting (id int PRIMARY KEY);
		CREATE TABLE parts (v int) PARTITION BY HASH (v); CREATE TABLE "Part 0" PARTITION OF parts FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		INSERT INTO keyless VALUES (1); INSERT INTO deferred VALUES (1, 1), (2, 2); INSERT INTO parts VALUES (1)`)
	r.start(r.config("tables: [fine, keyless, {name: sharded, shard_by: v}, deferred, fleeting, parts]"))
	check.Error(t, r.wait(true), "table public.keyless of source shop is refused", "no primary key")
	r.table("public.fine", "live")
	const writes = "UPDATE keyless SET v = v + 1; UPDATE deferred SET id = 3 - id; UPDATE parts SET v = v + 1"
	r.sql(writes)
	check.Equal(t, r.sql("SELECT tablename FROM pg_publication_tables"), "fine")
	for name, why := range map[string]string{
		"keyless": "no primary key", "sharded": "not in its key",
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
	check.Equal(t, r.changes(), []string{"truncate public.t", row(1)})
	r.sql("UPDATE t SET id = 2")
	check.Equal(t, r.changes(), []string{`delete public.t 1 {"id":1}; ` + row(2)})
	r.same("t")
}

func TestGeneratedColumnIsThereOrNoCheckPasses(t *testing.T) {
	const function = "CREATE FUNCTION doubled(int) RETURNS int IMMUTABLE RETURN $1 * 2;"
	r := newRig(t, function+"CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (doubled(id)) STORED); INSERT INTO t VALUES (1)")
	r.start(r.config("tables: [t]"))
	if r.sql("SELECT current_setting('server_version_num')::int < 180000") == "t" {
		check.Contains(t, r.table("public.t", "incomplete"), "target copy lacks the generated column twice")
		r.delivered()
		_, differences := r.compare("copy")
		check.Equal(t, differences, []string{"public.t 1 has other values than in the source"})
		r.copySQL("ALTER TABLE t ADD twice int")
		check.Error(t, r.wait(true), "lacks the generated column twice")
		r.copySQL(function + "ALTER TABLE t DROP twice, ADD twice int GENERATED ALWAYS AS (doubled(id)) STORED")
	}
	r.same("t")
	equal, differences := r.compare("copy")
	check.Equal(t, fmt.Sprint(equal, differences), "1 []")
}

func TestChildrenComeWithTheirParentUnlessTheyAreLeftOut(t *testing.T) {
	r := newRig(t, "CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1)")
	r.follow("tables: [parent, '!kept_*']")
	r.sql("CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent); INSERT INTO child VALUES (2)")
	r.same("parent", "ONLY parent", "child")
	r.sql("CREATE TABLE kept_back (PRIMARY KEY (id)) INHERITS (parent); INSERT INTO kept_back VALUES (3)")
	check.Error(t, r.wait(true), "table public.parent of source shop is incomplete", "public.kept_back")
	check.Error(t, r.tryCompare("copy", func(*pb.CompareWithSourceResponse) {}), "incomplete", "public.kept_back")
	r.reload(r.config("tables: [parent]"))
	r.same("parent", "kept_back")
}

func TestDroppedTableThatTheConfigNamesIsReportedUntilItIsTakenOut(t *testing.T) {
	r := newRig(t, strings.ReplaceAll(plain, "#", "a")+strings.ReplaceAll(plain, "#", "b"))
	r.follow("tables: [a, b]")
	r.sql("DROP TABLE b")
	check.Error(t, r.wait(true), "there is no such table", "take it out of the source's `tables`")
	r.reload(r.config("tables: [a]"))
	r.sameDatabase()
	check.Equal(t, len(report.New(r.status(), time.Now()).Critical()), 0)
}

func TestReloadCopiesOnlyWhatItAddsOrPlacesAnew(t *testing.T) {
	r := newRig(t, strings.ReplaceAll(plain, "#", "a")+strings.ReplaceAll(plain, "#", "b")+strings.ReplaceAll(plain, "#", "c")+strings.ReplaceAll(plain, "#", "d"))
	r.follow("tables: [a, b, c]")
	r.reload(r.config("tables: [a, {name: b, shard_by: all}, d]"))
	check.Equal(t, r.copies(), map[string]span.Copy{"public.b": span.AskedCopy, "public.d": span.AskedCopy})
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
