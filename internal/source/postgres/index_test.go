//go:build postgres

package postgres_test

import (
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

const (
	indexed = `CREATE EXTENSION pg_trgm; CREATE TABLE t (id int PRIMARY KEY, a int UNIQUE, b text, r int4range, EXCLUDE USING gist (r WITH &&));
		CREATE INDEX by_b ON t (lower(b) DESC) INCLUDE (a) WHERE a > 0; CREATE INDEX "odd ""USING x" ON t USING gin (b gin_trgm_ops);
		INSERT INTO t SELECT i, i, 'row ' || i FROM generate_series(1, 25000) i;
		CREATE TABLE p (id int PRIMARY KEY, a int) PARTITION BY RANGE (id); CREATE TABLE p_1 PARTITION OF p DEFAULT; CREATE INDEX by_a ON p (a);`
	indexesSQL = `SELECT pg_get_indexdef(indexrelid) FROM pg_index JOIN pg_class c ON c.oid = indrelid
		WHERE relnamespace = 'public'::regnamespace AND NOT relispartition AND NOT indisprimary ORDER BY 1`
)

func TestIndexesAreFollowed(t *testing.T) {
	upAndDown(t, func(t *testing.T, daemonIsUp bool) {
		r := newRig(t, indexed)
		r.follow("")
		sameIndexes := func() { r.sameDatabase(); check.Equal(t, r.copySQL(indexesSQL), r.sql(indexesSQL)) }
		sameIndexes()
		r.copies()
		for _, statements := range []string{
			"UPDATE t SET a = -a WHERE id < 3; UPDATE t SET a = 3 + a WHERE id < 3", // which swaps two unique values
			"ALTER TABLE t DROP CONSTRAINT t_a_key; UPDATE t SET a = 1 WHERE id < 5",
			"INSERT INTO p VALUES (1, 1), (2, 1); INSERT INTO t (id, b) VALUES (0, 'row 1'); DELETE FROM t WHERE id = 0; CREATE UNIQUE INDEX early ON t (b)",
			"CREATE UNIQUE INDEX CONCURRENTLY one_b ON t (b)",
			"REINDEX INDEX CONCURRENTLY one_b",
			"ALTER TABLE t ADD UNIQUE USING INDEX one_b",
			"ALTER INDEX by_a RENAME TO x; ALTER INDEX by_b RENAME TO by_a; ALTER INDEX x RENAME TO by_b",
			"ALTER TABLE t RENAME b TO c; CREATE INDEX ON t (c, a); ALTER TABLE t RENAME TO u",
			"DROP INDEX by_a; CREATE INDEX by_a ON u (id, a); ALTER TABLE p DROP a",
		} {
			if !daemonIsUp {
				r.Stop()
			}
			r.sql(statements)
			if !daemonIsUp {
				r.restart()
			}
			sameIndexes()
		}
		check.Equal(t, len(r.copies()), 0)
		check.Equal(t, r.status().GetTargets()[0].GetFailures(), 0)

		// Nothing of the user's is in the way, so the copy takes the table's place.
		const oid = "SELECT 'u'::regclass::oid"
		before := r.copySQL(oid)
		r.sql("ALTER TABLE u ALTER a TYPE bigint USING id + 1; CREATE UNIQUE INDEX ON u (a)")
		sameIndexes()
		check.Equal(t, r.copySQL(oid) != before, true)
		r.act(pb.Action_ACTION_RESEED, "copy")
		sameIndexes()
	})
}

func TestAnIndexIsBuiltAfterTheRowsThatDoNotFitItAreGone(t *testing.T) {
	r := newRig(t, `CREATE TABLE t (id int PRIMARY KEY, b text);
		INSERT INTO t SELECT 1, string_agg(md5(i::text), '') FROM generate_series(1, 150) i`)
	r.follow("")
	r.sameDatabase()
	r.act(pb.Action_ACTION_PAUSE, "copy") // so that it gets both steps in one span
	r.sql("DELETE FROM t")
	check.OK(t, r.wait(true))
	r.sql("CREATE INDEX by_b ON t (b)")
	check.OK(t, r.wait(true))
	r.act(pb.Action_ACTION_RESUME, "copy")
	r.sameDatabase()
	check.Equal(t, r.copySQL(indexesSQL), r.sql(indexesSQL))
}

func TestAnIndexIsBuiltOnceNoSnapshotSeesTheRowThatDoesNotFitIt(t *testing.T) {
	r := newRig(t, `CREATE TABLE t (id int PRIMARY KEY, b int); INSERT INTO t VALUES (1, 0)`)
	r.follow("")
	r.sameDatabase()
	reader := r.sessionIn("copy")
	pgtest.On(t, reader, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
	r.sql("DELETE FROM t")
	r.sql("VACUUM t")
	r.sql("CREATE INDEX inverse ON t ((1 / b))")
	r.same("t")
	check.Equal(t, r.copySQL(indexesSQL), "")
	pgtest.On(t, reader, "COMMIT")
	r.restart()
	r.sql("INSERT INTO t VALUES (2, 1)")
	r.same("t")
	check.Equal(t, r.copySQL(indexesSQL), r.sql(indexesSQL))
}

func TestUsersOwnChoiceOfIndexesStays(t *testing.T) {
	r := newRig(t, `CREATE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1'; CREATE TABLE t (id int PRIMARY KEY, a int, b int);
		CREATE INDEX by_a ON t (a); CREATE INDEX by_b ON t (b); CREATE INDEX unmakable ON t (f(a)); INSERT INTO t VALUES (1, 2, 3)`)
	r.copySQL("CREATE TABLE t (id int PRIMARY KEY, a int, b int); CREATE INDEX own_a ON t (a)")
	const names = "SELECT string_agg(indexname, ' ' ORDER BY indexname) FROM pg_indexes WHERE tablename = 't'"
	r.follow("")
	r.same("t")
	check.Equal(t, r.copySQL(names), "by_b own_a t_pkey")
	r.copySQL("DROP INDEX by_b")
	r.sql("DROP INDEX by_a; ALTER TABLE t ADD c int")
	r.same("t")
	check.Equal(t, r.copySQL(names), "own_a t_pkey")

	r.reload(strings.Replace(r.config(""), "name: copy,", "name: copy, indexes: false,", 1))
	r.sql("CREATE INDEX ON t (c)")
	r.same("t")
	check.Equal(t, r.copySQL(names), "own_a t_pkey")
}

func TestVerifyComparesColumnTypes(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY, a int); INSERT INTO t VALUES (1, 2)")
	r.follow("")
	r.verified()
	r.copySQL("ALTER TABLE t ALTER a TYPE smallint")
	_, differences := r.compare("copy")
	check.Contains(t, strings.Join(differences, "\n"), `has column "a" as smallint, and not as integer`)
}
