//go:build mysql

package mysql_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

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

func TestNoRenameLetsAHiddenColumnOut(t *testing.T) {
	const long = "a_table_with_a_name_as_long_as_those_that_frameworks_make_for_m2"
	rotation := "DO 0"
	for i := range 110 {
		rotation += fmt.Sprintf("; CREATE TABLE next LIKE t; RENAME TABLE t TO t_%d, next TO t", i)
	}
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
		"a refused table is swapped":          "RENAME TABLE t TO kept; CREATE TABLE _kept_gho AS SELECT * FROM kept; RENAME TABLE kept TO _kept_del, _kept_gho TO kept",
		"the same in two steps":               "RENAME TABLE t TO kept; CREATE TABLE _kept_gho AS SELECT * FROM kept; RENAME TABLE kept TO _kept_del; RENAME TABLE _kept_gho TO kept",
		"a partition is exchanged":            "CREATE TABLE kept LIKE t; ALTER TABLE t PARTITION BY HASH (id) PARTITIONS 1; ALTER TABLE t EXCHANGE PARTITION p0 WITH TABLE kept",
		"it is exchanged for a partition":     "CREATE TABLE kept LIKE t; ALTER TABLE kept PARTITION BY HASH (id) PARTITIONS 1; ALTER TABLE kept EXCHANGE PARTITION p0 WITH TABLE t",
		"a followed table takes its place":    "RENAME TABLE t TO tmp, open TO t, tmp TO open; RENAME TABLE open TO kept",
		"a long rotation":                     rotation,
		"its where, in two steps":             "ALTER TABLE w RENAME COLUMN n TO a; ALTER TABLE w CHANGE a b bigint, ADD n int DEFAULT 5",
		"its where, by a swap":                "ALTER TABLE w ADD m int DEFAULT 5; ALTER TABLE w CHANGE n m int, CHANGE m n int",
		"the column of its where":             "ALTER TABLE w CHANGE n old bigint, ADD n int DEFAULT 5",
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY, ssn varchar(9)); INSERT INTO t VALUES (1, 'secret'); CREATE TABLE "+long+" AS SELECT * FROM t; "+
				"CREATE TABLE open LIKE t; CREATE TABLE w (id int PRIMARY KEY, n int, note text); INSERT INTO w VALUES (1, 1, 'secret')")
			r.follow("tables: ['*', {name: t, omit: [ssn]}, {name: "+long+", omit: [ssn]}, {name: w, where: 'n == 5'}]", "")
			r.Stop()
			r.sql(strings.ReplaceAll(statements, "aside", r.database+"_aside"))
			r.restart()
			r.checkNoLeak()
		})
	}
}

// checkNoLeak adds a table, which must be in the log, unlike any secret.
func (r *rig) checkNoLeak() (logged string) {
	r.Helper()
	r.sql("CREATE TABLE last (id int); INSERT INTO last VALUES (1)")
	_ = r.wait() // which fails if a table is refused
	r.each(func(_ span.Entry, m span.Mutation) { logged += m.Table() + string(m.Value()) })
	check.Contains(r, logged, `last{"id":1}`)
	if strings.Contains(logged, "secret") {
		r.Fatal(logged)
	}
	return logged
}

// Each migration is made while the daemon is down, and it comes back with other tables in its config.
func TestNoChangeOfTheConfigLetsAHiddenColumnOut(t *testing.T) {
	const reuse = "ALTER TABLE t RENAME COLUMN vis TO old; ALTER TABLE t ADD vis varchar(9) DEFAULT 'public'"
	for name, c := range map[string]struct{ before, whileUp, whileDown, after, wanted string }{
		"its filter changes at a swap": {
			before: "{name: t, omit: [ssn]}", whileDown: "CREATE TABLE n LIKE t; RENAME TABLE t TO kept, n TO t", after: "{name: t, omit: [ssn, vis]}",
		},
		"its entry goes at a rename":      {before: "{name: t, omit: [ssn], as: eu.t}", whileDown: "RENAME TABLE t TO kept", after: "'!x'"},
		"only lists a hashed one's case":  {before: "{name: '*', hash: [ssn]}, {name: t, only: [id, SSN]}", wanted: `"Ssn":"`},
		"only lists a hashed one's later": {before: "{name: '*', hash: [ssn]}", whileUp: "ALTER TABLE t RENAME COLUMN ssn TO tax", after: "{name: '*', hash: [ssn]}, {name: t, only: [id, tax]}", wanted: `{"id":1,"tax":"`},
		"its where is written anew": {
			before: `{name: t, omit: [vis], where: "vis == 'public'"}`, whileUp: reuse, after: `{name: t, omit: [vis], where: "vis in ['public', 'shared']"}`,
			whileDown: "UPDATE t SET vis = 'private'; INSERT INTO t VALUES (2, 'secret', 'public', 'private'), (3, 'open', NULL, 'shared')", wanted: `{"id":3,"Ssn":"open"}`,
		},
		"its only is written anew": {before: "{name: t, only: [vis, id]}", whileUp: reuse, whileDown: "UPDATE t SET old = 'secret'; ALTER TABLE t ADD x int", after: "{name: t, only: [vis, id, x]}", wanted: `"x":null`},
		"a shadow outlasts its table": {
			before: "{name: '*', omit: [ssn]}", whileDown: "CREATE TABLE u LIKE t; CREATE TABLE _t_new LIKE t; ALTER TABLE _t_new CHANGE ssn tax text; INSERT INTO _t_new SELECT * FROM t; DROP TABLE t",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY, Ssn varchar(9), vis varchar(9)); INSERT INTO t VALUES (1, 'secret', NULL)")
			keys := func(tables string) string { return "hash_key: 0123456789abcdef, tables: ['*', " + tables + "]" }
			r.start(r.config(keys(c.before), ""))
			check.OK(t, r.wait())
			r.sql(cmp.Or(c.whileUp, "DO 0"))
			check.OK(t, r.wait())
			r.Stop()
			r.sql(cmp.Or(c.whileDown, "DO 0"))
			r.configure(r.config(keys(cmp.Or(c.after, c.before)), ""))
			r.restart()
			check.Contains(t, r.checkNoLeak(), c.wanted)
		})
	}
}

func TestACapitalThatCanMatchNoTableHalts(t *testing.T) {
	r := newOwnRig(t, "CREATE TABLE Users (ssn text); INSERT INTO Users VALUES ('secret')", mysqltest.FoldNames)
	r.start(r.config("tables: ['*', '!Users']", ""))
	r.awaitHalt(`Write "users"`)
	r.reload(r.config("tables: ['*', '!users']", ""))
	r.checkNoLeak()
}

func TestWhatOnlyLooksLikeAnEscapeIsFollowed(t *testing.T) {
	r := newRig(t, `CREATE TABLE users (id int PRIMARY KEY, email text, address text); CREATE TABLE news (id int PRIMARY KEY, email text);
		CREATE TABLE _rates_new (id int PRIMARY KEY); INSERT INTO users VALUES (1, 'secret', 'a'); INSERT INTO _rates_new VALUES (1)`)
	r.follow("tables: [news, '_*', {name: users, omit: [email]}]", toBolt)
	r.sql("ALTER TABLE news RENAME COLUMN email TO address; ALTER TABLE users MODIFY id bigint")
	check.OK(t, r.wait())
	check.Equal(t, r.stored("kv"), map[string][]string{"users": {"address=a id=1"}, "_rates_new": {"id=1"}})

	r.sql("CREATE TABLE _users_new LIKE users; ALTER TABLE _users_new CHANGE email mail text; DROP TABLE _users_new; ALTER TABLE users ADD mail int; ALTER TABLE users MODIFY id int")
	check.OK(t, r.wait())
}

func TestAPatternThatHashesTheNewNameFollowsARename(t *testing.T) {
	r := newRig(t, "CREATE TABLE users (id int PRIMARY KEY, email text); INSERT INTO users VALUES (1, 'secret')")
	const keys = "hash_key: 0123456789abcdef, tables: [{name: '*', hash: [%s]}]"
	r.follow(fmt.Sprintf(keys, "email"), "")
	r.sql("ALTER TABLE users RENAME COLUMN email TO mail")
	check.OK(t, r.wait())
	r.reload(r.config(fmt.Sprintf(keys, "mail"), ""))
	check.OK(t, r.wait())
	r.sql("ALTER TABLE users MODIFY id bigint, RENAME TO people")
	check.OK(t, r.wait())
	check.Contains(t, r.checkNoLeak(), `people{"id":1,"mail":"`)
}

func TestTheWarningOfAGainedColumnIsNoObstacleToARepair(t *testing.T) {
	r := newRig(t, "CREATE TABLE users (id int PRIMARY KEY, ssn text); INSERT INTO users SELECT n, 'secret' FROM "+numbers(20_000))
	r.follow("tables: [{name: users, omit: [ssn]}]", "")
	r.sql("ALTER TABLE users ADD phone text; ALTER TABLE users MODIFY id bigint")
	check.Equal(t, r.copies(), []string{"users"})
	table := r.status().GetSources()[0].GetTables()[0]
	check.Equal(t, table.GetState(), "live")
	check.Contains(t, table.GetError(), `has since gained "phone"`)
}
