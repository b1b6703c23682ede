//go:build postgres

package postgres_test

import (
	"fmt"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

const (
	big = `CREATE TABLE big (id int PRIMARY KEY, n int NOT NULL, body text); INSERT INTO big SELECT i, 0, repeat('x', 100) FROM generate_series(1, 50000) i;
		CREATE TABLE other (id serial PRIMARY KEY);`
	// slowly keeps a copy under way until the test lifts the limit.
	slowly = "copy_bytes_per_second: 100KiB"
)

// copying waits until the copy of the first table has some rows, and returns its status.
func (r *rig) copying() (status *pb.TableStatus) {
	r.Helper()
	check.Eventually(r, patience, "some rows to be copied", func() bool {
		if tables := r.source().GetTables(); tables != nil {
			status = tables[0]
		}
		return status.GetCopiedRows() > 1000
	})
	return status
}

func TestCopyGoesOnWhereItWasAfterARestart(t *testing.T) {
	r := newRig(t, big+"ANALYZE big")
	r.start(r.config(slowly))
	status := r.copying()
	check.Equal(t, fmt.Sprint(status.GetState(), " ", status.GetEstimatedRows(), status.GetRowsPerSecond() > 0), "copying 50000 true")
	check.Equal(t, r.copySQL("SELECT to_regclass('big')"), "")
	r.restart()
	r.reload(r.config(""))
	copied := 0
	r.mutations(func(_ span.Entry, m span.Mutation) {
		if m.Op() == span.OpPut {
			copied++
		}
	})
	check.Equal(t, copied, 50000)
	r.sameDatabase()
}

func TestCopyMeetsMovesAndPartialUpdatesThroughRestarts(t *testing.T) {
	r := newRig(t, big+"UPDATE big SET body = "+largeText+" || id WHERE id % 2500 = 0; UPDATE big SET n = 1 WHERE id % 2500 = 0; CREATE SEQUENCE step")
	stop := r.write(`UPDATE big SET n = n + 1 WHERE id = (SELECT 2500 * (nextval('step') % 41 - 20));
		UPDATE big SET id = -id WHERE id = (SELECT 2500 * (nextval('step') * 7 % 41 - 20));
		DELETE FROM big WHERE id = (SELECT 1 + 2 * floor(random() * 25000)::int); INSERT INTO big VALUES (nextval('step') + 100000, 0, '')`)
	r.start(r.config("copy_workers: 3, copy_bytes_per_second: 5MiB") + "  - {name: kv, url: bolt://kv}")
	r.copying()
	r.restart()
	// On a slow machine these keys move faster than their rows can be read, and the copy ends only once they rest.
	check.Eventually(t, patience, "the copy's end, or many moves", func() bool {
		return r.source().GetState() == "live" || r.sql("SELECT last_value > 4500 FROM step") == "t"
	})
	stop()
	r.sameDatabase()
	r.sameInShard("kv")
}

func TestReadersSeeTheOldRowsDuringARepairAndOtherTablesGoOn(t *testing.T) {
	for name, c := range map[string]struct {
		own, kept string
		isSwapped bool
	}{
		"grants": {"CREATE ROLE reader; GRANT SELECT ON big TO reader", "SELECT has_table_privilege('reader', 'big', 'SELECT')", true},
		"view":   {"CREATE VIEW total AS SELECT sum(id) FROM big", "SELECT sum > 0 FROM total", false},
		"column": {"ALTER TABLE big ADD own int; UPDATE big SET own = id WHERE id < 9", "SELECT sum(own) = 36 FROM big", false},
		"index":  {"CREATE INDEX own ON big (n)", "SELECT to_regclass('own') IS NOT NULL", false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, big)
			r.start(r.config(""))
			r.sameDatabase()
			r.copySQL(c.own)
			const oidSQL = "SELECT 'big'::regclass::oid"
			oid := r.copySQL(oidSQL)
			r.reload(r.config(slowly))
			r.sql("ALTER TABLE big ALTER n TYPE bigint USING id")
			check.Equal(t, r.copying().GetState(), "repairing")
			r.sql("DELETE FROM big WHERE id > 40000; INSERT INTO other DEFAULT VALUES")
			check.Eventually(t, patience, "the other table's row", func() bool { return r.copySQL("TABLE other") == "1" })
			check.Equal(t, r.copySQL("SELECT count(*), max(n) FROM big"), "50000|0")
			check.Equal(t, r.sql("SELECT count(*) FROM pg_stat_activity WHERE xact_start < now() - '5s'::interval AND backend_type = 'client backend'"), "0")
			r.reload(r.config(""))
			r.same("(SELECT id, n, pg_typeof(n), body FROM big)")
			check.Equal(t, r.copySQL(c.kept), "t")
			check.Equal(t, c.isSwapped || r.copySQL(oidSQL) == oid, true)
		})
	}
}

func TestLargeRepairTakesTheTablesPlaceUnlessAReaderHasAnOlderSnapshot(t *testing.T) {
	r := newRig(t, big, "autovacuum = off")
	r.start(r.config(""))
	r.sameDatabase()
	const oidSQL = "SELECT 'big'::regclass::oid"
	oid, reader := r.copySQL(oidSQL), r.sessionIn("copy")
	pgtest.On(t, reader, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	r.sql("ALTER TABLE big ALTER n TYPE int USING 1")
	r.sameDatabase()
	check.Equal(t, pgtest.On(t, reader, "SELECT count(*), max(n) FROM big"), "50000|0")
	check.Equal(t, r.copySQL(oidSQL), oid)
	pgtest.On(t, reader, "COMMIT")
	r.sql("ALTER TABLE big ALTER n TYPE int USING 2")
	r.sameDatabase()
	check.Equal(t, r.copySQL(oidSQL) != oid, true)
}
