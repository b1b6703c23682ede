//go:build e2e && postgres

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
)

// sameLake has deltalake read the lake's tables whose names match, and PostgreSQL compare them. It returns their number.
func sameLake(t *testing.T, database, folder, pattern string) string {
	t.Helper()
	return runPython(t, string(check.Must(os.ReadFile("testdata/samelake.py"))), database, folder, pattern)
}

const lakeSchema = `CREATE SCHEMA sales; CREATE TYPE mood AS ENUM ('sad', 'ok');
	CREATE TABLE sales.orders (id bigint PRIMARY KEY, price numeric(8,2), exact numeric, due date, at timestamptz, local timestamp, ratio real, paid boolean,
		note text, data bytea, doc jsonb, token uuid, mood mood, counts int[], words text[], prices numeric(6,2)[], times timestamptz[], flags boolean[], blobs bytea[], moods mood[]);
	INSERT INTO sales.orders SELECT i, i / 3.0, i / 7.0, '2026-01-31', '2026-01-31 09:30:00.000001+01', '2026-01-31 09:30', 0.25, i % 2 = 0,
		(SELECT string_agg(md5(j::text || i), '') FROM generate_series(1, 50) j), 'hi', '{"a": [1]}', md5(i::text)::uuid, 'sad', ARRAY[i, NULL], ARRAY['a b', '"\\', 'NULL', '', 'é{,}'],
		'{1.5}', '{2026-01-31 09:30Z}', '{t,f}', ARRAY['hi'::bytea], '{ok,sad}' FROM generate_series(1, 4000) i;
	INSERT INTO sales.orders (id, price, due, ratio, counts, words, times) VALUES (0, 'NaN', 'infinity', '-Infinity', '{{1},{2}}', '[0:0]={a}', '{infinity}');
	CREATE TABLE "page visits" (page text, "from where" inet); INSERT INTO "page visits" VALUES ('a'), ('a'), ('b');
	CREATE TABLE rates (name text, till date, rate int, PRIMARY KEY (name, till)); INSERT INTO rates VALUES ('x', 'infinity', 1), ('x', '-infinity', 2);
	CREATE TABLE empty (id int PRIMARY KEY);
	CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE parts_1 PARTITION OF parts FOR VALUES FROM (0) TO (10);
	CREATE TABLE parts_2 PARTITION OF parts DEFAULT; INSERT INTO parts VALUES (1), (11)`

func TestALakeEqualsItsDatabase(t *testing.T) {
	database, folder := pgtest.Start(t, "fsync = off").URL("postgres"), t.TempDir()
	sql := func(statements string) string { return pgtest.SQL(t, database, statements) }
	sql(lakeSchema)
	config, lake := filepath.Join(folder, "logplayer.yaml"), filepath.Join(folder, "lake")
	check.OK(t, os.WriteFile(config, fmt.Appendf(nil, `
sources: [{name: shop, url: %q}]
targets:
  - {name: lake, url: "delta://lake/{schema}/{table}", rows: latest, commit_interval: 20ms}
  - {name: history, url: "delta://history/{schema}.{table}", commit_interval: 20ms}`, database), 0o600))
	c := cluster{&proc.Cluster{Daemon: proc.New(binary, "serve", "--config", config)}, t, folder}
	check.OK(t, c.Daemon.Start(t.Context()))
	t.Cleanup(c.Daemon.Kill)
	c.run("source", "prepare", "shop", "--yes")
	same := func(tables string) {
		t.Helper()
		c.run("wait", "--source", "shop", "--timeout", "1m")
		check.Equal(t, sameLake(t, database, lake, "."), tables)
		c.run("verify")
	}
	same("5")
	check.Equal(t, runPython(t, queryDelta, lake+"/sales", "orders", "SELECT sum(counts[1] + prices[1]) FROM orders WHERE id < 3"), "6.00")
	var status struct {
		Targets []struct{ Name, State string }
	}
	check.OK(t, json.Unmarshal(c.run("status", "--json"), &status))
	check.Equal(t, fmt.Sprint(status.Targets), "[{lake live} {history live}]")

	for i := range 6 {
		sql(strings.ReplaceAll(`UPDATE sales.orders SET paid = NOT paid WHERE id % 97 = #; DELETE FROM sales.orders WHERE id % 101 = # + 1;
			UPDATE sales.orders SET id = -id WHERE id % 103 = # + 1; UPDATE rates SET rate = rate + 1;
			INSERT INTO "page visits" VALUES ('a', '127.0.0.#'), ('a', NULL); DELETE FROM "page visits" WHERE ctid = (SELECT min(ctid) FROM "page visits")`, "#", fmt.Sprint(i)))
		if i%2 == 1 {
			c.Daemon.Kill()
			check.OK(t, c.Daemon.Start(t.Context()))
		}
	}
	same("5")

	for _, migration := range []string{
		"ALTER TABLE sales.orders ADD valid date NOT NULL DEFAULT 'infinity'; ALTER TABLE sales.orders RENAME price TO amount; ALTER TABLE sales.orders DROP note",
		"ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'; ALTER TABLE rates ALTER rate TYPE bigint USING rate * 100",
		`ALTER TABLE "page visits" ADD n int DEFAULT 1; UPDATE "page visits" SET n = 2 WHERE page = 'a'`,
		"CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1); TRUNCATE parts_1; ALTER TABLE empty RENAME TO filled; INSERT INTO filled VALUES (1)",
		"ALTER TABLE later RENAME TO x; ALTER TABLE rates RENAME TO later; ALTER TABLE x RENAME TO rates",
	} {
		sql(migration)
		c.run("wait", "--source", "shop", "--timeout", "1m")
	}
	same("6")

	c.run("target", "reseed", "lake", "--yes")
	sql("UPDATE later SET rate = 0")
	same("6")

	runPython(t, "import sys, deltalake; deltalake.DeltaTable(sys.argv[1]).delete()", lake+"/public/filled")
	output, _ := c.command("verify", "--target", "lake").CombinedOutput()
	check.Contains(t, string(output), "row 1 of table public.filled is missing", "not verified: lake")
}
