//go:build mysql

package mysql_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// Each migration is made once while the daemon runs, and all of them again while it is down.
func TestMigrations(t *testing.T) {
	const create = "CREATE TABLE t (id int PRIMARY KEY, v varchar(5), e enum('a','b'), n int); INSERT INTO t VALUES (1, 'x', 'b', 1)"
	cheap := []string{
		"ALTER TABLE t ADD a int",
		"/* app */ ALTER TABLE t ADD c bigint unsigned NOT NULL DEFAULT '7' AFTER id, ADD d varchar(9) NOT NULL DEFAULT 'it''s, (x' FIRST, ALGORITHM=COPY",
		"ALTER TABLE t ALTER COLUMN c DROP DEFAULT, ADD f decimal(6,2) DEFAULT -1.5, ADD g enum('p','q') NOT NULL, ADD h text NOT NULL, ADD i bool DEFAULT TRUE",
		"ALTER TABLE t MODIFY v varchar(500) COMMENT 'longer', MODIFY e enum('a','b','c')",
		"ALTER TABLE t CHANGE N m int, RENAME COLUMN a TO z",
		"ALTER TABLE t DROP z, DROP COLUMN c, DROP h, ADD INDEX i1 (m), ENGINE=InnoDB",
		"SET sql_mode = 'ANSI_QUOTES'; ALTER TABLE \"t\" ADD \"a\" int DEFAULT 3",
		"CREATE UNIQUE INDEX i2 ON t (m, id); DROP INDEX i1 ON t; OPTIMIZE TABLE t",
		"RENAME TABLE t TO u; UPDATE u SET m = 8; ALTER TABLE u RENAME TO t, ADD j int",
	}
	r := newRig(t, create)
	r.follow("", toBolt)
	for i, statement := range cheap {
		r.sql(statement + fmt.Sprintf("; UPDATE t SET v = '%d'", i))
		check.Equal(t, fmt.Sprint(statement, r.copies()), statement+"[]")
		r.same()
	}
	r.sql("DROP TABLE t; " + create)
	check.Equal(t, r.copies(), []string{"t"})
	r.Stop()
	for i, statement := range cheap {
		r.sql(statement + fmt.Sprintf("; UPDATE t SET v = '%d'", i))
	}
	r.restart()
	check.Equal(t, r.copies(), nil)
	r.same()

	for _, statement := range []string{
		"ALTER TABLE t MODIFY m bigint", "ALTER TABLE t ADD k date DEFAULT '2020-01-01'", "SET sql_mode = ''; ALTER TABLE t MODIFY j int NOT NULL",
		"ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (m)", "ALTER TABLE t CONVERT TO CHARACTER SET latin1", "ALTER TABLE t CHANGE a j int, CHANGE j a int NOT NULL",
		"ALTER TABLE t ADD l int AS (m * 2)", "DROP INDEX i2 ON t; ALTER TABLE t PARTITION BY RANGE (m) (PARTITION p VALUES LESS THAN (9), PARTITION q VALUES LESS THAN MAXVALUE); " +
			"INSERT INTO t (id, m, a) VALUES (2, 20, 0); ALTER TABLE t TRUNCATE PARTITION p",
	} {
		r.sql(statement)
		check.Equal(t, fmt.Sprint(statement, r.copies()), statement+"[t]")
		r.same()
	}
	r.sql("CREATE TABLE made (PRIMARY KEY (id)) SELECT id FROM t; DROP TABLE t")
	r.same()
}

func TestASwapByRenamingIsAMigration(t *testing.T) {
	r := newRig(t, plain+"; INSERT INTO t VALUES (1, 1)")
	r.follow("", toBolt)
	for i, names := range [][2]string{{"_t_gho", "_t_del"}, {"_t_new", "_t_old"}} {
		r.sql(fmt.Sprintf("CREATE TABLE %s LIKE t; INSERT INTO %[1]s SELECT * FROM t; ALTER TABLE %[1]s ADD c%d int DEFAULT 5", names[0], i))
		check.Equal(t, r.changes(), nil)
		r.sql(fmt.Sprintf("RENAME TABLE t TO %s, %s TO t; INSERT INTO t (id) VALUES (%d)", names[1], names[0], i+2))
		check.Equal(t, r.changes(), []string{"copy t"}) // and no drop
		r.sql("DROP TABLE " + names[1])
		r.same()
	}
}

func TestFilters(t *testing.T) {
	r := newRig(t, `CREATE TABLE people (id int PRIMARY KEY, ssn varchar(9), mail varchar(9), land char(2)); INSERT INTO people VALUES (1, 'secret', 'secret', 'DE'), (2, 'secret', NULL, 'FR');
		CREATE TABLE audit_1 (id int PRIMARY KEY); INSERT INTO audit_1 VALUES (1)`)
	const keys = `hash_key: 0123456789abcdef, tables: ['*', '!audit_*', {name: people, omit: [%s], hash: [mail], where: "land == 'DE'", as: eu.people}]`
	r.start(r.config(fmt.Sprintf(keys, "ssn"), toBolt))
	check.OK(t, r.wait())
	r.sql("UPDATE people SET land = IF(id = 1, 'FR', 'DE'); ALTER TABLE people CHANGE ssn tax varchar(9), RENAME COLUMN land TO country; UPDATE people SET tax = 'secret2'")
	check.OK(t, r.wait())
	check.Equal(t, r.stored("kv"), map[string][]string{"eu.people": {"country=DE id=2 mail=<nil>"}})

	r.sql("ALTER TABLE people CHANGE tax number char(20)")
	check.Error(t, r.wait(), `its hidden column "tax" is gone, and the new column "number" may have those values`)
	r.reload(r.config(fmt.Sprintf(keys, "number"), ""))
	check.OK(t, r.wait())
	r.sql("RENAME TABLE people TO persons")
	r.awaitSource("a refusal", func(s *pb.SourceStatus) bool {
		return len(s.GetTables()) == 2 && strings.Contains(s.GetTables()[1].GetError(), "a pattern would now send what those keep back")
	})
	hashes := 0
	r.each(func(_ span.Entry, m span.Mutation) {
		check.Equal(t, strings.Contains(string(m.Value()), "secret"), false)
		hashes += strings.Count(string(m.Value()), `"mail":"`)
	})
	check.Equal(t, hashes, 1)
}
