//go:build mysql

package mysql_test

import (
	"fmt"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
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
		"ALTER TABLE t ADD (b1 double NOT NULL DEFAULT 3, b2 bool DEFAULT b'1' NOT NULL), ADD b3 varchar(20) CHARACTER SET utf8mb4 DEFAULT 'a@b.c', ADD b4 int UNIQUE",
		"ALTER TABLE t CHANGE b1 b6 double",
		"ALTER TABLE t ADD b5 date NOT NULL DEFAULT '2020-01-31'",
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
		"ALTER TABLE t MODIFY b6 double(4,0)", "ALTER TABLE t MODIFY m bigint", "ALTER TABLE t ADD k date DEFAULT '20200101'", "SET sql_mode = ''; ALTER TABLE t MODIFY j int NOT NULL",
		"ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (m)", "ALTER TABLE t CONVERT TO CHARACTER SET latin1", "ALTER TABLE t CHANGE a j int, CHANGE j a int NOT NULL",
		"ALTER TABLE t ADD l int AS (m * 2)", "DROP INDEX i2 ON t; DROP INDEX b4 ON t; ALTER TABLE t PARTITION BY RANGE (m) (PARTITION p VALUES LESS THAN (9), PARTITION q VALUES LESS THAN MAXVALUE); " +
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
		check.Equal(t, r.changes()[0], "copy t") // and no drop before that
		r.sql("DROP TABLE " + names[1])
		r.same()
	}
}

func TestOldRowsGetWhatTheServerGaveThem(t *testing.T) {
	statements := []string{"SET sql_mode = ''; ALTER TABLE t ADD a text DEFAULT ''"}
	if mysqltest.IsMariaDB() {
		statements = append(statements, "ALTER TABLE t ADD b int NOT NULL DEFAULT 1, ALTER b SET DEFAULT 2", "ALTER TABLE t ALTER b SET DEFAULT 4, DROP b, ADD b int DEFAULT 3",
			"SET sql_mode = EMPTY_STRING_IS_NULL; ALTER TABLE t ADD c char(1) DEFAULT ''")
	}
	r := newRig(t, plain+"; INSERT INTO t VALUES (1, 1)")
	r.follow("", toBolt)
	for _, statement := range statements {
		r.sql(statement)
		r.same()
	}
}

func TestUpkeepOfALargeTableCopiesNothing(t *testing.T) {
	r := newRig(t, `CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY) PARTITION BY RANGE (id) (PARTITION p VALUES LESS THAN (9), PARTITION q VALUES LESS THAN MAXVALUE);
		CREATE TABLE u (id int AUTO_INCREMENT PRIMARY KEY, v varchar(5) CHARSET latin1); INSERT INTO t VALUES (1), (11); INSERT INTO u VALUES (1, 'é');
		CREATE TABLE g (id int PRIMARY KEY, a text, b text AS (concat(a, 'z')) VIRTUAL); INSERT INTO g (id, a) VALUES (1, 'a')`)
	r.follow("", toBolt)
	r.sql(`ALTER TABLE t REORGANIZE PARTITION p, q INTO (PARTITION a VALUES LESS THAN (5), PARTITION b VALUES LESS THAN MAXVALUE);
		ALTER TABLE u CHANGE id number int NOT NULL AUTO_INCREMENT, MODIFY v varchar(50) CHARACTER SET latin1; ALTER TABLE g ADD x int`)
	check.Equal(t, r.copies(), nil)
	r.same()
}

func TestRowsThatLoseTheirPartitionAreRemoved(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id) (PARTITION a VALUES IN (1), PARTITION b VALUES IN (2, 3)); INSERT INTO t VALUES (1), (2), (3)")
	r.follow("", toBolt)
	r.sql("ALTER TABLE t REORGANIZE PARTITION a, b INTO (PARTITION b VALUES IN (1, 2))")
	r.same()
}
