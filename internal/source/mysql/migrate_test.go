//go:build mysql

package mysql_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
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
		"ALTER TABLE t ADD (b1 double NOT NULL DEFAULT 3, b2 bool DEFAULT b'1' NOT NULL), ADD b3 varchar(20) CHARACTER SET utf8mb4 DEFAULT 'a@b.c', ADD b4 int UNIQUE",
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
		"ALTER TABLE t MODIFY m bigint", "ALTER TABLE t ADD k date DEFAULT '20200101'", "SET sql_mode = ''; ALTER TABLE t MODIFY j int NOT NULL",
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
	check.Error(t, r.wait(), `its hidden column "ssn" was renamed to "number"`)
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
		CREATE TABLE u (id int AUTO_INCREMENT PRIMARY KEY, v varchar(5) CHARSET latin1); INSERT INTO t VALUES (1), (11); INSERT INTO u VALUES (1, 'é')`)
	r.follow("", toBolt)
	r.sql(`ALTER TABLE t REORGANIZE PARTITION p, q INTO (PARTITION a VALUES LESS THAN (5), PARTITION b VALUES LESS THAN MAXVALUE);
		ALTER TABLE u CHANGE id number int NOT NULL AUTO_INCREMENT, MODIFY v varchar(50) CHARACTER SET latin1`)
	check.Equal(t, r.copies(), nil)
	r.same()
}

func TestNoRenameLetsAHiddenColumnOut(t *testing.T) {
	const long = "a_table_with_a_name_as_long_as_those_that_frameworks_make_for_m2"
	for name, statements := range map[string]string{
		"its name is used again":              "ALTER TABLE t CHANGE ssn old text, ADD ssn varbinary(9)",
		"during a repair":                     "ALTER TABLE t MODIFY id bigint; ALTER TABLE t RENAME COLUMN ssn TO a; ALTER TABLE t RENAME COLUMN a TO b; ALTER TABLE t ADD ssn int",
		"a swap":                              "CREATE TABLE _t_new LIKE t; ALTER TABLE _t_new CHANGE ssn old text, ADD ssn int; INSERT INTO _t_new SELECT *, 1 FROM t; RENAME TABLE t TO _t_old, _t_new TO t",
		"a swap by dropping":                  "CREATE TABLE _t_new AS SELECT * FROM t; DROP TABLE t",
		"a name that is cut":                  "CREATE TABLE _" + long[:63] + " AS SELECT * FROM " + long,
		"a dump is loaded":                    "ALTER TABLE t RENAME COLUMN ssn TO tax; DROP TABLE t; CREATE TABLE t (id int, ssn int, tax text); INSERT INTO t (tax) VALUES ('secret')",
		"a table with no state":               "DROP TABLE t; CREATE TABLE t (ssn text); INSERT INTO t VALUES ('secret'); RENAME TABLE t TO kept",
		"another database":                    "CREATE DATABASE aside; RENAME TABLE t TO aside.t; RENAME TABLE aside.t TO back",
		"a guarded table is made again":       "RENAME TABLE t TO kept; DROP TABLE kept; CREATE TABLE kept (ssn text); INSERT INTO kept VALUES ('secret')",
		"a table of the user's is swapped in": "CREATE TABLE u LIKE t; ALTER TABLE u CHANGE ssn tax text, ADD ssn int; INSERT INTO u SELECT *, 1 FROM t; DROP TABLE t; RENAME TABLE u TO t",
		"its where, in two steps":             "ALTER TABLE w RENAME COLUMN n TO a; ALTER TABLE w CHANGE a b bigint, ADD n int DEFAULT 5",
		"its where, by a swap":                "ALTER TABLE w ADD m int DEFAULT 5; ALTER TABLE w CHANGE n m int, CHANGE m n int",
		"the column of its where":             "ALTER TABLE w CHANGE n old bigint, ADD n int DEFAULT 5",
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY, ssn varchar(9)); INSERT INTO t VALUES (1, 'secret'); CREATE TABLE "+long+" AS SELECT * FROM t; "+
				"CREATE TABLE w (id int PRIMARY KEY, n int, note text); INSERT INTO w VALUES (1, 1, 'secret')")
			r.follow("tables: ['*', {name: t, omit: [ssn]}, {name: "+long+", omit: [ssn]}, {name: w, where: 'n == 5'}]", "")
			r.Stop()
			r.sql(strings.ReplaceAll(statements, "aside", r.database+"_aside") + "; CREATE TABLE last (id int); INSERT INTO last VALUES (1)")
			r.restart()
			_ = r.wait() // which fails if a table is refused
			var logged string
			r.each(func(_ span.Entry, m span.Mutation) { logged += m.Table() + string(m.Value()) })
			check.Contains(t, logged, `last{"id":1}`)
			check.Equal(t, strings.Contains(logged, "secret"), false)
		})
	}
}

func TestWhatOnlyLooksLikeAnEscapeIsFollowed(t *testing.T) {
	r := newRig(t, `CREATE TABLE users (id int PRIMARY KEY, email text, address text); CREATE TABLE news (id int PRIMARY KEY, email text);
		CREATE TABLE _rates_new (id int PRIMARY KEY); INSERT INTO users VALUES (1, 'secret', 'a'); INSERT INTO _rates_new VALUES (1)`)
	r.follow("tables: [news, '_*', {name: users, omit: [email]}]", toBolt)
	r.sql("ALTER TABLE news RENAME COLUMN email TO address; ALTER TABLE users MODIFY id bigint")
	check.OK(t, r.wait())
	check.Equal(t, r.stored("kv"), map[string][]string{"users": {"address=a id=1"}, "_rates_new": {"id=1"}})
}

func TestRowsThatLoseTheirPartitionAreRemoved(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id) (PARTITION a VALUES IN (1), PARTITION b VALUES IN (2, 3)); INSERT INTO t VALUES (1), (2), (3)")
	r.follow("", toBolt)
	r.sql("ALTER TABLE t REORGANIZE PARTITION a, b INTO (PARTITION b VALUES IN (1, 2))")
	r.same()
}
