//go:build mysql

package mysql_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

const family = `CREATE TABLE a (id varchar(9) PRIMARY KEY, v int);
	CREATE TABLE b (id int PRIMARY KEY, a varchar(9), FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE ON UPDATE CASCADE);
	CREATE TABLE c (id int PRIMARY KEY, b int, up int, FOREIGN KEY (b) REFERENCES b (id) ON DELETE SET NULL ON UPDATE SET NULL, FOREIGN KEY (up) REFERENCES c (id) ON DELETE CASCADE);
	CREATE TABLE d (b int, n int, PRIMARY KEY (b, n), FOREIGN KEY (b) REFERENCES b (id) ON DELETE CASCADE ON UPDATE CASCADE)`

// awaitView returns once the source can follow a cascade without a copy.
func (r *rig) awaitView() {
	check.Eventually(r, patience, "a cascade with no copy", func() bool {
		r.sql("INSERT INTO a VALUES ('probe', 0); DELETE FROM a WHERE id = 'probe'")
		return r.copies() == nil
	})
}

func TestCascadesArriveWithTheirTransaction(t *testing.T) {
	r := newRig(t, family+"; INSERT INTO a VALUES ('x', 0); INSERT INTO b VALUES (1, 'X'); INSERT INTO c VALUES (1, 1, NULL); INSERT INTO d VALUES (1, 1)")
	r.follow("tables: [b, c, d]", "")
	r.awaitView()
	r.sql("UPDATE a SET v = 1; UPDATE a SET id = 'y'; BEGIN; INSERT INTO b VALUES (2, 'Y'); DELETE FROM a; COMMIT")
	check.Equal(t, r.changes(), []string{
		`put b {"id":1,"a":"y"}`,
		`put b {"id":2,"a":"Y"}; put c {"id":1,"b":null,"up":null}; delete d {"b":1,"n":1}; delete b {"id":1}; delete b {"id":2}`,
	})
	r.sql("INSERT INTO a VALUES ('z', 0); INSERT INTO b VALUES (3, 'z'); SET foreign_key_checks = 0; DELETE FROM a")
	check.Equal(t, r.changes(), []string{`put b {"id":3,"a":"z"}`})
}

func TestCascadesToATableWithNoKeyCopyNothing(t *testing.T) {
	const create = "CREATE TABLE IF NOT EXISTS k (b int, v int, FOREIGN KEY (b) REFERENCES b (id) ON DELETE CASCADE ON UPDATE CASCADE)"
	r := newRig(t, family+"; "+create+"; INSERT INTO b (id) VALUES (1), (2); INSERT INTO k VALUES (1, 1), (1, 1), (1, 1), (1, NULL), (2, 2)")
	r.follow("tables: [b, k]", "")
	r.awaitView()
	r.sql(create + "; BEGIN; DELETE FROM k WHERE v = 1 LIMIT 2; INSERT INTO k VALUES (1, 5); UPDATE k SET b = 1 WHERE v = 2; UPDATE b SET id = 3 WHERE id = 1; DELETE FROM b; COMMIT")
	lines := r.changes()
	check.Equal(t, len(lines), 1)
	_, last, _ := strings.Cut(lines[0], `put b {"id":3,"a":null}; `)
	check.Equal(t, slices.Sorted(strings.SplitSeq(last, "; ")), []string{
		`delete b {"id":2}`, `delete b {"id":3}`, `delete k {"b":3,"v":1}`, `delete k {"b":3,"v":2}`, `delete k {"b":3,"v":5}`, `delete k {"b":3,"v":null}`,
	})
}

// Only SQL can tell whether a table with no key has each row as often as its source.
func TestRandomCascadesToATableWithNoKey(t *testing.T) {
	r := newRig(t, family+`; CREATE TABLE k (b int, other int, FOREIGN KEY (b) REFERENCES b (id) ON DELETE CASCADE ON UPDATE CASCADE,
		FOREIGN KEY (other) REFERENCES b (id) ON DELETE SET NULL ON UPDATE SET NULL)`)
	r.follow("", fmt.Sprintf("targets: [{name: copy, url: %q, tables: [%s.k]}]", r.server.URL(r.database+"_copy"), r.database))
	r.awaitView()
	r.writeInRounds([]string{
		"INSERT INTO b (id) VALUES (#)", "INSERT INTO b (id) VALUES (#)", "INSERT INTO k VALUES (#, #)", "INSERT INTO k SELECT id, id FROM b LIMIT #", "INSERT INTO k VALUES (#, NULL)",
		"DELETE FROM k WHERE b = # LIMIT 1", "UPDATE k SET b = # WHERE other = # LIMIT 1", "UPDATE b SET id = # WHERE id = #", "DELETE FROM b WHERE id = #",
	}, func() {
		check.OK(t, r.wait())
		check.Equal(t, r.sql("SELECT * FROM "+r.database+"_copy.k ORDER BY 1, 2"), r.sql("SELECT * FROM k ORDER BY 1, 2"))
	})
	if mysqltest.IsMariaDB() { // whose snapshots leave no doubt
		check.Equal(t, r.copies(), nil)
	}
}

func TestRandomCascades(t *testing.T) {
	r := newRig(t, family)
	r.follow("", toBolt)
	r.awaitView()
	r.writeInRounds([]string{
		"INSERT INTO a VALUES ('k#', 0)", "INSERT INTO b VALUES (#, 'K#')", "INSERT INTO c VALUES (#, #, NULL)", "INSERT INTO c VALUES (#, #, #)", "INSERT INTO d VALUES (#, #)",
		"INSERT INTO b VALUES (#, 'k#')", "INSERT INTO d VALUES (#, #)", "INSERT INTO a VALUES ('K#', 1)", "UPDATE c SET up = #, b = # WHERE id = #", "UPDATE b SET a = 'k#' WHERE id = #",
		"UPDATE a SET id = 'K#' WHERE id = 'k#'", "UPDATE b SET id = # WHERE id = #", "DELETE FROM a WHERE id = 'k#'", "DELETE FROM c WHERE id IN (#, #)", "REPLACE INTO b VALUES (#, 'k#')",
	}, r.same)
	check.Equal(t, r.copies(), nil)
}

// writeInRounds runs statements at random in two sessions, with a small number for each #.
func (r *rig) writeInRounds(statements []string, compare func()) {
	var count atomic.Int64
	next := func() string {
		count.Add(1)
		statement := statements[rand.IntN(len(statements))]
		for strings.Contains(statement, "#") {
			statement = strings.Replace(statement, "#", fmt.Sprint(rand.IntN(12)), 1)
		}
		return statement
	}
	// Once the rows are right, a wrong cascade could soon be overwritten. So they are compared often.
	for round := range int64(12) {
		first, second := r.write(next), r.write(next)
		check.Eventually(r, patience, "writes", func() bool { return count.Load() > 300*(round+1) })
		first()
		second()
		compare()
	}
}

func TestACascadeThatTheSourceHasMissedCausesARepair(t *testing.T) {
	r := newRig(t, family+"; INSERT INTO a VALUES ('x', 0), ('y', 0); INSERT INTO b VALUES (1, 'x'), (2, 'y'); INSERT INTO d VALUES (1, 1), (2, 2)")
	r.follow("", toBolt)
	r.Stop()
	r.sql("UPDATE a SET v = 1")
	r.restart()
	check.Equal(t, r.copies(), nil)
	r.Stop()
	r.sql("DELETE FROM a WHERE id = 'x'; ALTER TABLE d DROP FOREIGN KEY d_ibfk_1")
	r.restart()
	check.Equal(t, r.copies(), []string{"b", "c", "d"})
	r.same()
	r.Stop()
	r.sql("ALTER TABLE d ADD CONSTRAINT brief FOREIGN KEY (b) REFERENCES b (id) ON DELETE CASCADE; DELETE FROM b; ALTER TABLE d DROP FOREIGN KEY brief")
	r.restart()
	r.same()
}

func TestASurveyThatFindsAChildLockedLosesNoCascade(t *testing.T) {
	r := newRig(t, family+"; INSERT INTO a VALUES ('x', 0); INSERT INTO b VALUES (1, 'x'); INSERT INTO d VALUES (1, 1)")
	r.follow("", toBolt)
	r.awaitView()
	locker := r.session()
	mysqltest.On(t, locker, "LOCK TABLES d WRITE")
	r.sql("CREATE TABLE other (id int PRIMARY KEY)")
	r.awaitSource("a survey", func(s *pb.SourceStatus) bool { return len(s.GetTables()) == 5 })
	mysqltest.On(t, locker, "DO SLEEP(0.6); UNLOCK TABLES; DELETE FROM b") // by when a view is open
	r.same()
}
