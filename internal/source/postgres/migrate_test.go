//go:build postgres

package postgres_test

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/logplayer/logplayer/internal/target/bolt"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// In these, # stands for the name of the case's table.
const (
	rows    = "INSERT INTO # SELECT i, i, 'row ' || i FROM generate_series(1, 30) i;"
	keyed   = "CREATE TABLE # (id int PRIMARY KEY, a int, b varchar(10));" + rows
	ranges  = "CREATE TABLE #_1 PARTITION OF # FOR VALUES FROM (0) TO (10); CREATE TABLE #_2 PARTITION OF # FOR VALUES FROM (10) TO (100);"
	parted  = "CREATE TABLE # (id int PRIMARY KEY, a int, b varchar(10)) PARTITION BY RANGE (id);" + ranges + rows
	keyless = "CREATE TABLE # (id int, a int, b varchar(10)) PARTITION BY RANGE (id); ALTER TABLE # REPLICA IDENTITY FULL;" + ranges + rows
	toUUID  = "ALTER id TYPE uuid USING md5(id::text)::uuid"
	moods   = "CREATE TYPE #_e AS ENUM ('sad', 'ok'); CREATE TABLE # (id int PRIMARY KEY, m #_e); INSERT INTO # VALUES (1, 'sad'), (2, 'ok');"
	large   = "CREATE TABLE # (id int PRIMARY KEY, a int, body text); INSERT INTO # SELECT i, 0, " + largeText + " FROM generate_series(1, 3) i;"
)

// What a migration may cost a PostgreSQL target.
const (
	noCopy        = span.NoCopy
	partitionCopy = span.PartitionCopy
	wholeCopy     = span.RepairCopy
)

// Each line of a migration is a transaction.
var migrations = map[string]struct {
	schema, steps string
	may           span.Copy
}{
	"add_default":   {keyed, "ALTER TABLE # ADD c text NOT NULL DEFAULT 'it''s'\nINSERT INTO # VALUES (99, 1, 'b', 'own')", noCopy},
	"add_unwritten": {keyed, "ALTER TABLE # ADD c int", noCopy},
	"add_list":      {keyed, `ALTER TABLE # ADD c text[] DEFAULT '{"a,b",NULL}', ADD d timestamptz DEFAULT now()`, noCopy},
	"add_between":   {keyed, "UPDATE # SET a = 0 WHERE id = 1; ALTER TABLE # ADD c int DEFAULT 5; UPDATE # SET c = 6 WHERE id = 2\nALTER TABLE # ALTER c SET DEFAULT 7", noCopy},
	"rename":        {keyed, "ALTER TABLE # RENAME a TO z\nUPDATE # SET z = 0 WHERE id = 1", noCopy},
	"rename_key":    {keyed, "ALTER TABLE # RENAME id TO z\nDELETE FROM # WHERE z = 1", noCopy},
	"drop":          {keyed, "ALTER TABLE # DROP b", noCopy},
	"rename_table":  {keyed, "UPDATE # SET a = 0 WHERE id = 1\nALTER TABLE # RENAME TO #_new\nDELETE FROM #_new WHERE id = 2", noCopy},
	"widen":         {keyed, "ALTER TABLE # ALTER b TYPE varchar(40)\nUPDATE # SET b = repeat('x', 40) WHERE id = 1", noCopy},
	"vacuum":        {keyed, "VACUUM FULL #\nCLUSTER # USING #_pkey", noCopy},
	"not_null":      {keyed, "ALTER TABLE # ALTER a SET NOT NULL\nALTER TABLE # ALTER b SET NOT NULL\nALTER TABLE # ALTER b DROP NOT NULL; UPDATE # SET b = NULL", noCopy},
	"labels":        {moods, "ALTER TYPE #_e ADD VALUE 'glad' BEFORE 'ok'\nALTER TYPE #_e RENAME VALUE 'sad' TO 'blue'\nINSERT INTO # VALUES (3, 'glad'), (4, 'blue')", noCopy},
	"label_of_old":  {moods + "ALTER TABLE # REPLICA IDENTITY FULL;", "ALTER TYPE #_e RENAME VALUE 'sad' TO 'blue'; DELETE FROM # WHERE id = 1", noCopy},
	"create":        {keyed, "CREATE TABLE #_new AS TABLE #; ALTER TABLE #_new ADD PRIMARY KEY (id)\nUPDATE #_new SET a = 0", noCopy},
	"drop_table":    {keyed, "UPDATE # SET a = 0\nDROP TABLE #", noCopy},
	"large":         {large, "UPDATE # SET a = 1\nUPDATE # SET id = 9 WHERE id = 1", noCopy},
	"index":         {keyed, "CREATE INDEX ON # (a); ALTER TABLE # REPLICA IDENTITY FULL; TRUNCATE #;" + rows, noCopy},
	"passing":       {keyed, "ALTER TABLE # ADD c int; ALTER TABLE # DROP c", noCopy},

	"truncate_part":   {parted, "TRUNCATE #_1\nINSERT INTO # VALUES (1, 0, 'again')", noCopy},
	"truncate_parts":  {parted, "TRUNCATE #; INSERT INTO # VALUES (1, 0, 'again')", noCopy},
	"detach":          {parted, "ALTER TABLE # DETACH PARTITION #_1\nUPDATE #_1 SET a = 0", noCopy},
	"drop_part":       {parted, "DROP TABLE #_1\nCREATE TABLE #_1 PARTITION OF # FOR VALUES FROM (0) TO (5); INSERT INTO # VALUES (1, 0, 'again')", noCopy},
	"into_default":    {parted + "CREATE TABLE #_3 PARTITION OF # DEFAULT;", "INSERT INTO # VALUES (500, 0, ''); DROP TABLE #_1; INSERT INTO # VALUES (1, 0, 'default')", noCopy},
	"new_part":        {parted, "CREATE TABLE #_3 PARTITION OF # DEFAULT; UPDATE # SET id = 500 WHERE id = 1\nCREATE TABLE #_4 PARTITION OF # FOR VALUES FROM (100) TO (200)", noCopy},
	"part_column":     {parted, "ALTER TABLE # ADD c int DEFAULT 5\nUPDATE # SET c = 6 WHERE id IN (1, 11)\nALTER TABLE # RENAME id TO z\nALTER TABLE #_1 RENAME TO #_first", noCopy},
	"unseen_part":     {parted, "CREATE TABLE #_3 PARTITION OF # DEFAULT\nINSERT INTO # VALUES (500, 0, '')\nDROP TABLE #_3", wholeCopy},
	"attach":          {parted, "CREATE TABLE #_3 (b varchar(10), a int, id int PRIMARY KEY); INSERT INTO #_3 VALUES ('b', 1, 500)\nALTER TABLE # ATTACH PARTITION #_3 DEFAULT\nINSERT INTO # VALUES (501, 2, 'c')", partitionCopy},
	"reattach":        {parted, "ALTER TABLE # DETACH PARTITION #_1; UPDATE #_1 SET a = 0; ALTER TABLE # ATTACH PARTITION #_1 FOR VALUES FROM (0) TO (10)", partitionCopy},
	"unlogged":        {parted, "ALTER TABLE #_1 SET UNLOGGED; UPDATE #_1 SET a = 0; DELETE FROM #_1 WHERE id = 1; ALTER TABLE #_1 SET LOGGED", partitionCopy},
	"unlogged_load":   {parted, "TRUNCATE #_1; ALTER TABLE #_1 SET UNLOGGED; INSERT INTO # VALUES (1, 0, ''); ALTER TABLE #_1 SET LOGGED", partitionCopy},
	"keyless_part":    {keyless, "CREATE TABLE #_3 PARTITION OF # DEFAULT; INSERT INTO # VALUES (500, 0, '')\nUPDATE # SET a = 1", partitionCopy},
	"keyless_detach":  {keyless, "TRUNCATE #_2\nALTER TABLE # DETACH PARTITION #_1", noCopy},
	"full_part":       {parted + "ALTER TABLE # REPLICA IDENTITY FULL;", "CREATE TABLE #_3 PARTITION OF # DEFAULT; INSERT INTO # VALUES (500, 0, ''); UPDATE # SET a = 1", noCopy},
	"nested":          {parted, "CREATE TABLE #_3 PARTITION OF # DEFAULT PARTITION BY HASH (id); CREATE TABLE #_4 PARTITION OF #_3 FOR VALUES WITH (MODULUS 1, REMAINDER 0)\nUPDATE # SET id = id + 500 WHERE id < 5\nTRUNCATE #_3", noCopy},
	"partition_later": {keyed, "ALTER TABLE # RENAME TO #_old; CREATE TABLE # (LIKE #_old INCLUDING ALL) PARTITION BY RANGE (id);" + ranges + "INSERT INTO # TABLE #_old; DROP TABLE #_old", wholeCopy},

	"volatile":      {keyed, "ALTER TABLE # ADD c uuid DEFAULT gen_random_uuid()", wholeCopy},
	"using":         {keyed, "ALTER TABLE # ALTER a TYPE int USING a * 100", wholeCopy},
	"bigint":        {keyed, "ALTER TABLE # ALTER id TYPE bigint\nINSERT INTO # VALUES (1e12, 0, '')", wholeCopy},
	"retype":        {keyed, "ALTER TABLE # ALTER b TYPE int USING length(b)", wholeCopy},
	"again":         {keyed, "ALTER TABLE # DROP a; ALTER TABLE # ADD a int", wholeCopy},
	"swap":          {keyed, "ALTER TABLE # RENAME a TO c; ALTER TABLE # RENAME b TO a; ALTER TABLE # RENAME c TO b", wholeCopy},
	"remade":        {keyed, "DROP TABLE #; CREATE TABLE # (id text PRIMARY KEY, z int); INSERT INTO # VALUES ('x', 1)", wholeCopy},
	"new_key":       {keyed, "ALTER TABLE # DROP CONSTRAINT #_pkey, ADD PRIMARY KEY (b, a)", wholeCopy},
	"duplicate":     {keyed, "ALTER TABLE # REPLICA IDENTITY FULL, DROP CONSTRAINT #_pkey\nINSERT INTO # VALUES (1, -1, '')\nDELETE FROM # WHERE a = -1\nALTER TABLE # ADD PRIMARY KEY (id)", wholeCopy},
	"renamed_back":  {keyed, "ALTER TABLE # RENAME a TO z\nUPDATE # SET z = 0\nALTER TABLE # RENAME z TO a", wholeCopy},
	"unseen":        {keyed, "ALTER TABLE # ADD c int; UPDATE # SET c = 1; ALTER TABLE # DROP c; ALTER TABLE # ADD c int", wholeCopy},
	"key_label":     {moods + "ALTER TABLE # DROP id, ADD PRIMARY KEY (m);", "ALTER TYPE #_e RENAME VALUE 'sad' TO 'blue'", wholeCopy},
	"key_label_old": {moods + "ALTER TABLE # DROP id, ADD PRIMARY KEY (m);", "ALTER TYPE #_e RENAME VALUE 'sad' TO 'blue'; DELETE FROM # WHERE m = 'blue'", wholeCopy},
	"type_to_table": {moods, "ALTER TABLE # ALTER m TYPE text; DROP TYPE #_e\nCREATE TABLE #_e (name text PRIMARY KEY)", wholeCopy},
	"table_to_type": {keyed + "CREATE TABLE #_e (id int PRIMARY KEY);", "DROP TABLE #_e; CREATE TYPE #_e AS ENUM ('a'); ALTER TABLE # ADD m #_e; UPDATE # SET m = 'a'", wholeCopy},
	"new_domain":    {"CREATE DOMAIN #_d AS varchar(2); CREATE TABLE # (id int PRIMARY KEY, a #_d); INSERT INTO # VALUES (1, 'a');", "ALTER TABLE # ALTER a TYPE text; DROP DOMAIN #_d; CREATE DOMAIN #_d AS varchar(50); ALTER TABLE # ALTER a TYPE #_d\nUPDATE # SET a = 'longer'", wholeCopy},
	"new_enum":      {moods, "ALTER TYPE #_e RENAME TO #_old; CREATE TYPE #_e AS ENUM ('ok', 'sad'); ALTER TABLE # ALTER m TYPE #_e USING m::text::#_e; DROP TYPE #_old", wholeCopy},
	"part_retyped":  {parted, "DROP TABLE #; CREATE TABLE # (id bigint PRIMARY KEY, a int, b varchar(10)) PARTITION BY RANGE (id);" + ranges + rows, wholeCopy},
	"child_key": {keyed + "CREATE TABLE #_child (PRIMARY KEY (id)) INHERITS (#); INSERT INTO #_child VALUES (1, 2, 'b');",
		// PostgreSQL 18 cannot retype both at once.
		"ALTER TABLE #_child NO INHERIT #; ALTER TABLE # " + toUUID + "; ALTER TABLE #_child " + toUUID + "; ALTER TABLE #_child INHERIT #", wholeCopy},
	"collation":  {keyed + `ALTER TABLE # ADD c text COLLATE "POSIX";`, `ALTER TABLE # ALTER b TYPE text COLLATE "C", ADD d text COLLATE "C"` + "\nALTER TABLE # ALTER c TYPE text", noCopy},
	"out_and_in": {keyed, "ALTER PUBLICATION logplayer_shop DROP TABLE #; UPDATE # SET a = 0; ALTER PUBLICATION logplayer_shop ADD TABLE #", wholeCopy},

	"generated":       {keyed, "ALTER TABLE # ADD g int GENERATED ALWAYS AS (a * 2) STORED\nUPDATE # SET a = 0 WHERE id = 1\nALTER TABLE # RENAME a TO z\nALTER TABLE # RENAME g TO h", wholeCopy},
	"generated_null":  {keyed + "ALTER TABLE # ADD g int NOT NULL GENERATED ALWAYS AS (a * 2) STORED;", "ALTER TABLE # ALTER g DROP NOT NULL; UPDATE # SET a = NULL WHERE id = 1\nUPDATE # SET a = 1; ALTER TABLE # ALTER g SET NOT NULL", noCopy},
	"drop_generated":  {keyed + "ALTER TABLE # ADD g int GENERATED ALWAYS AS (a * 2) STORED;", "ALTER TABLE # DROP a CASCADE; DELETE FROM # WHERE id = 1", noCopy},
	"drop_expression": {keyed + "ALTER TABLE # ADD g int GENERATED ALWAYS AS (a * 2) STORED;", "ALTER TABLE # ALTER g DROP EXPRESSION\nUPDATE # SET g = 0 WHERE id = 1", wholeCopy},
	"generated_name":  {keyed + "ALTER TABLE # ADD g int GENERATED ALWAYS AS (a * 2) STORED;", "ALTER TABLE # RENAME b TO z; ALTER TABLE # RENAME g TO b; DELETE FROM # WHERE id = 1", wholeCopy},
	"was_generated":   {keyed + "ALTER TABLE # ADD g int GENERATED ALWAYS AS (a * 2) STORED;", "DROP TABLE #; CREATE TABLE # (id int PRIMARY KEY, a int, b text, g text); INSERT INTO # VALUES (1, 1, 'b', 'g')", wholeCopy},
	"child":           {keyed, "CREATE TABLE #_child (c int, PRIMARY KEY (id)) INHERITS (#); INSERT INTO #_child VALUES (1, 2, 'b', 3)\nALTER TABLE # ADD d int DEFAULT 4\nUPDATE # SET d = 5 WHERE id = 1\nALTER TABLE # RENAME a TO z\nALTER TABLE # DROP b", noCopy},
	"disinherit":      {keyed + "CREATE TABLE #_child (PRIMARY KEY (id)) INHERITS (#); INSERT INTO #_child VALUES (1, 2, 'b');", "ALTER TABLE #_child NO INHERIT #", noCopy},
}

// migrate runs the cases side by side, one transaction of each at a time.
func (r *rig) migrate(names []string, daemonIsUp bool) {
	r.Helper()
	if !daemonIsUp {
		r.Stop()
		defer r.restart()
	}
	conn := r.session()
	for step, more := 0, true; more; step++ {
		// The catalog proves a TRUNCATE only if no other session takes an oid meanwhile, and the target is on the same
		// server. So those come first and together, while it has nothing to do.
		transactions := []string{""}
		for _, name := range names {
			steps := strings.Split(strings.ReplaceAll(migrations[name].steps, "#", "t_"+name), "\n")
			if step < len(steps) && strings.HasPrefix(steps[step], "TRUNCATE") {
				transactions[0] += steps[step] + ";"
			} else if step < len(steps) {
				transactions = append(transactions, steps[step])
			}
		}
		transactions = slices.DeleteFunc(transactions, func(statements string) bool { return statements == "" })
		for _, statements := range transactions {
			pgtest.On(r, conn, statements)
		}
		more = len(transactions) > 0
		if daemonIsUp {
			r.sameDatabase()
		}
	}
}

func schemaOf(names []string) (schema string) {
	for _, name := range names {
		schema += strings.ReplaceAll(migrations[name].schema, "#", "t_"+name)
	}
	return schema
}

func upAndDown(t *testing.T, test func(t *testing.T, daemonIsUp bool)) {
	t.Parallel()
	t.Run("with the daemon up", func(t *testing.T) { test(t, true) })
	t.Run("with the daemon down", func(t *testing.T) { test(t, false) })
}

func TestMigrationsNeedNobodyAndCopyNoMoreThanTheyMust(t *testing.T) {
	upAndDown(t, func(t *testing.T, daemonIsUp bool) {
		names := slices.Sorted(maps.Keys(migrations))
		r := newRig(t, schemaOf(names))
		r.start(r.config(""))
		r.sameDatabase()
		r.copies()
		r.migrate(names, daemonIsUp)
		r.sameDatabase()
		copies := r.copies()
		for _, name := range names {
			if got, may := copies["public.t_"+name], migrations[name].may; got != noCopy && got != may && may != wholeCopy {
				t.Errorf("%s had a copy of kind %d", name, got)
			}
		}
		check.Equal(t, r.status().GetTargets()[0].GetFailures(), 0)
		check.Equal(t, r.copySQL("SELECT max(m) FROM t_new_enum"), "sad")
		_, differences := r.compare("copy")
		check.Equal(t, differences, nil)
		check.Equal(t, r.copySQL("SELECT count(*) FROM logplayer_dropped."+r.copySQL("SELECT tablename FROM pg_tables WHERE tablename ~ '^t_drop_table_'")), "30")

		r.sql("CREATE DATABASE late")
		r.reload(r.config("") + fmt.Sprintf("  - {name: late, url: %q}", r.server.URL("late")))
		check.OK(t, r.wait(false))
		pgtest.SameTables(t, r.server.URL("late"), r.server.URL("postgres"))
		r.copySQL("DROP SCHEMA public CASCADE")
		r.act(pb.Action_ACTION_RESEED, "copy")
		r.act(pb.Action_ACTION_RESEED, "late")
		r.sameDatabase()
		pgtest.SameTables(t, r.server.URL("late"), r.server.URL("postgres"))
	})
}

func TestReferenceShardFollowsMigrations(t *testing.T) {
	upAndDown(t, func(t *testing.T, daemonIsUp bool) {
		// It takes no delete without a key, and computes no column.
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(migrations)), func(name string) bool {
			c := migrations[name]
			return c.schema == keyless || name == "duplicate" || strings.Contains(c.schema+c.steps, "GENERATED")
		})
		r := newRig(t, schemaOf(names))
		r.start(r.config("") + "  - {name: kv, url: bolt://kv}")
		r.sameDatabase()
		r.copies()
		r.migrate(names, daemonIsUp)
		r.sameDatabase()
		r.sameInShard("kv")
		copies := r.copies()
		for _, name := range names {
			if c := migrations[name]; c.may == noCopy && !strings.Contains(c.schema, "PARTITION") && copies["public.t_"+name] != noCopy {
				t.Errorf("%s had a copy", name)
			}
		}
		result, differences := r.verifyWithLog("kv")
		check.Equal(t, differences, nil)
		check.Equal(t, result.Equal > 500 && result.Unchecked == 0, true)
	})
}

func TestPartitionsAreFollowedInATableThatHasNone(t *testing.T) {
	names := []string{"truncate_part", "drop_part", "attach", "unlogged", "nested"}
	r := newRig(t, schemaOf(names))
	for _, name := range names {
		r.copySQL("CREATE TABLE t_" + name + " (id int PRIMARY KEY, a int, b varchar(10), own int DEFAULT 7)")
	}
	r.follow("tables: ['*', '!*_3']")
	r.migrate(names, false)
	for _, name := range names {
		r.same("(SELECT id, a, b FROM t_" + name + ")")
	}
	check.Equal(t, r.copies(), map[string]span.Copy{"public.t_attach": partitionCopy, "public.t_unlogged": partitionCopy})
}

func TestTypesThatATargetCannotMakeStayRightThroughTheirMigrations(t *testing.T) {
	r := newRig(t, `CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE pair AS (m mood, n int);
		CREATE TABLE t (id int PRIMARY KEY, other int NOT NULL UNIQUE, p pair); INSERT INTO t VALUES (1, 2, '(sad,1)')`)
	r.follow("")
	for _, migration := range []string{
		"ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", "ALTER TYPE pair ADD ATTRIBUTE z int",
		"ALTER TABLE t REPLICA IDENTITY USING INDEX t_other_key; UPDATE t SET id = 5",
	} {
		r.sql(migration)
		r.same("t")
	}
}

func TestTargetGetsEnumsDomainsAndExtensions(t *testing.T) {
	r := newRig(t, `CREATE EXTENSION citext; CREATE EXTENSION hstore; CREATE TYPE mood AS ENUM ('sad', 'it''s ok'); CREATE DOMAIN price AS numeric(6, 2) CHECK (VALUE > 0);
		CREATE TABLE t (name citext, id int, m mood NOT NULL, list mood[], p price, h hstore, PRIMARY KEY (name, id));
		INSERT INTO t SELECT 'Name ' || i % 7, i, 'sad', '{"it''s ok"}', 1.5, 'a=>b' FROM generate_series(1, 3000) i`)
	r.start(r.config(""))
	r.sameDatabase()
	r.sql("ALTER TYPE mood ADD VALUE 'glad' BEFORE 'sad'; UPDATE t SET name = upper(name) WHERE id < 9")
	r.sameDatabase()
	check.Equal(t, r.copySQL("SELECT enum_range(NULL::mood)"), `{glad,sad,"it's ok"}`)
}

func TestKeepDroppedKeepsAColumnEvenIfItsNameComesBack(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY, old text NOT NULL); INSERT INTO t VALUES (1, 'kept')")
	r.start(strings.Replace(r.config(""), "name: copy,", "name: copy, keep_dropped: true,", 1))
	r.same("t")
	r.copySQL("ALTER TABLE t ADD own int DEFAULT 7; CREATE TABLE mine AS SELECT 1")
	r.sql("ALTER TABLE t DROP old; INSERT INTO t VALUES (2)")
	r.same("(SELECT id FROM t)")
	r.sql("ALTER TABLE t ADD old int DEFAULT 5; CREATE TABLE mine (id int PRIMARY KEY); DROP TABLE mine")
	r.same("(SELECT id, old FROM t)")
	r.sql("ALTER TABLE t ALTER old TYPE bigint")
	r.same("(SELECT id, old FROM t)")
	check.Equal(t, r.copySQL("SELECT id, old_dropped_2, own, (TABLE mine) FROM t ORDER BY id"), "1|kept|7|1\n2||7|1")
}

// simple hides a store's abilities.
type simple struct {
	shard.Store
	shard.Emptier
	shard.Snapshotter
}

// simpleShard serves one, and returns its line in the config.
func (r *rig) simpleShard(name, keys string) string {
	store, listener := check.Must(bolt.Open(r.TempDir())), check.Must(net.Listen("tcp", "127.0.0.1:0"))
	var serving sync.WaitGroup
	serving.Go(func() { _ = shard.Serve(r.Context(), listener, simple{store, store, store}, shard.Options{}) })
	r.Cleanup(func() { serving.Wait(); store.Close() })
	return fmt.Sprintf("  - {name: %s, url: 'grpc://%v'%s}\n", name, listener.Addr(), keys)
}

func TestSimpleShardIsRepairedOnlyIfItAsksAndHoldsUpNobody(t *testing.T) {
	r := newRig(t, schemaOf([]string{"drop"}))
	config := r.config("") + r.simpleShard("manual", "") + r.simpleShard("auto", ", repair: auto")
	r.start(strings.Replace(config, "tables: ['public.*', 'Odd*']", "hold: true", 1))
	r.sql("ALTER TABLE t_drop REPLICA IDENTITY FULL")
	r.sameDatabase()
	for _, c := range []struct {
		migration string
		action    pb.Action
		name      string
	}{
		{"ADD c int DEFAULT 5", pb.Action_ACTION_RECOPY, "shop"},
		{"ALTER a TYPE int USING -a", pb.Action_ACTION_RESEED, "manual"},
	} {
		r.sql("ALTER TABLE t_drop " + c.migration + "; DELETE FROM t_drop WHERE id = (SELECT min(id) FROM t_drop)")
		r.delivered()
		check.Contains(t, r.table("public.t_drop", "diverged"), "the store of manual cannot apply", "repair: auto")
		r.sameNow("t_drop")
		r.sameInShard("auto")
		check.Equal(t, r.records("manual") >= r.records("auto"), true)
		r.act(c.action, c.name)
		check.Eventually(t, patience, "all to be right", func() bool { return r.wait(false) == nil })
		r.sameInShard("manual")
	}
}

func TestMigrationsLoseNoValueOfAUsersOwnColumn(t *testing.T) {
	r := newRig(t, schemaOf([]string{"drop"})+bag+fill(3))
	r.follow("")
	r.sameDatabase()
	r.copySQL("ALTER TABLE t_drop ADD own text; UPDATE t_drop SET own = 'mine'; ALTER TABLE bag ADD own int; UPDATE bag SET own = id")
	r.sql("ALTER TABLE t_drop DROP CONSTRAINT t_drop_pkey, ADD PRIMARY KEY (b, a); ALTER TABLE bag ALTER id TYPE bigint USING least(id, 2)")
	r.same("(SELECT id, a, b FROM t_drop)", "(SELECT id, pad FROM bag)")
	check.Equal(t, r.copySQL("SELECT count(own), (SELECT string_agg(own::text, ' ' ORDER BY own) FROM bag) FROM t_drop"), "30|1 2")

	r.sql("ALTER TABLE t_drop ADD own text")
	check.Contains(t, r.halted(), `the source has added a column "own"`, "RENAME COLUMN")
	r.copySQL("ALTER TABLE t_drop RENAME own TO mine")
	r.sql("ALTER TABLE t_drop DROP CONSTRAINT t_drop_pkey, ADD u uuid PRIMARY KEY DEFAULT gen_random_uuid()")
	check.Eventually(t, patience, "the target to go on", func() bool { return r.wait(false) == nil })
	r.same("(SELECT id, own, u FROM t_drop)")
	check.Equal(t, r.copySQL("SELECT count(mine) FROM logplayer_dropped."+r.copySQL("SELECT tablename FROM pg_tables WHERE schemaname = 'logplayer_dropped'")), "30")
}

func TestMigrationThatAUsersViewIsInTheWayOfSaysWhatToDo(t *testing.T) {
	r := newRig(t, schemaOf([]string{"drop"})+"CREATE TYPE mood AS ENUM ('row 1')")
	r.copySQL("CREATE TABLE t_drop (id int PRIMARY KEY, a int, b varchar(10) DEFAULT 'x'); CREATE VIEW v AS SELECT a FROM t_drop")
	r.follow("")
	r.sql("ALTER TABLE t_drop ALTER b TYPE mood USING 'row 1'")
	r.same("t_drop")
	r.sql("ALTER TABLE t_drop DROP a")
	check.Contains(t, r.halted(), "view v depends on", "Drop or change what is in its way")
	r.copySQL("DROP VIEW v")
	check.Eventually(t, patience, "the target to go on", func() bool { return r.wait(false) == nil })
	r.sameDatabase()
}

func TestANewPartitionInheritsNoRowsFromADefaultOneThatAwaitsItsCopy(t *testing.T) {
	t.Parallel()
	const (
		rewrite = "VACUUM FULL rest" // which cannot be told from a time without logging, since it has no large values
		remove  = "DELETE FROM t WHERE id <= 100; "
		add     = "CREATE TABLE low PARTITION OF t FOR VALUES FROM (1) TO (101); INSERT INTO t VALUES (1)"
	)
	for name, steps := range map[string]func(*rig){
		"with the daemon down": func(r *rig) {
			r.Stop()
			r.sql(rewrite)
			r.sql(remove + add)
		},
		"after a time without logging": func(r *rig) {
			r.Stop()
			r.sql("ALTER TABLE rest SET UNLOGGED; " + remove + "ALTER TABLE rest SET LOGGED; " + add)
		},
		"during the copy": func(r *rig) {
			r.reload(r.config(slowly))
			r.sql(rewrite)
			r.table("public.t", "repairing")
			r.Stop()
			r.sql(remove + add)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE rest PARTITION OF t DEFAULT; INSERT INTO t SELECT generate_series(1, 10000)")
			r.follow("")
			r.same("t")
			steps(r)
			r.restart()
			r.same("t")
		})
	}
}

func TestANewPartitionInheritsNoRowsFromADefaultOneThatJoinedDuringTheTablesCopy(t *testing.T) {
	r := newRig(t, `CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE first PARTITION OF t FOR VALUES FROM (1) TO (20001);
		CREATE TABLE rest (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 20000); INSERT INTO rest SELECT generate_series(20001, 24000)`)
	r.start(r.config("tables: [t], " + slowly))
	r.copying()
	r.sql("ALTER TABLE t ATTACH PARTITION rest DEFAULT")
	r.table("public.t", "repairing")
	r.Stop()
	r.sql("DELETE FROM t WHERE id > 23900; CREATE TABLE last PARTITION OF t FOR VALUES FROM (23901) TO (24001); INSERT INTO t VALUES (24000)")
	r.restart()
	r.reload(r.config("tables: [t]"))
	r.same("t")
}

func TestWhatAShardMayLackIsOnlyAWarningWhileItIsRepaired(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 8000)")
	auto := r.simpleShard("auto", ", repair: auto")
	r.start(r.config("") + auto)
	r.same("t")
	r.reload(r.config(slowly) + auto)
	r.sql("ALTER TABLE t ADD note text DEFAULT 'x'")
	check.OK(t, r.wait(false))
	check.Contains(t, r.table("public.t", "live"), "can hold a large value")
	r.sameInShard("auto")
}

func TestACopyOfAPartitionThatMayNotBeReadEndsTheWait(t *testing.T) {
	r := newRig(t, `CREATE ROLE app LOGIN REPLICATION; GRANT CREATE ON DATABASE postgres TO app; GRANT CREATE ON SCHEMA public TO app; SET ROLE app;
		CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE rest PARTITION OF t DEFAULT; INSERT INTO t VALUES (1)`)
	r.start(strings.Replace(r.config(""), "postgres@", "app@", 1))
	r.same("t")
	r.sql("REVOKE SELECT ON t, rest FROM app")
	r.sql("VACUUM FULL rest")
	check.Error(t, r.wait(true), "may not read it")
	r.sql("GRANT SELECT ON t, rest TO app")
	r.table("public.t", "live")
	r.same("t")
}
