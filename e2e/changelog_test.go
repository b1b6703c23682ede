//go:build e2e && postgres

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
)

const queryDelta = `
import sys, deltalake, pyarrow
query = deltalake.QueryBuilder().register(sys.argv[2], deltalake.DeltaTable(sys.argv[1] + "/" + sys.argv[2]))
print(pyarrow.table(query.execute(sys.argv[3]).read_all()).column(0)[0])
`

func runPython(t *testing.T, script string, args ...string) string {
	t.Helper()
	output, err := exec.Command("../.tools/venv/bin/python", append([]string{"-c", script}, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v: %s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// The queries are those of the manual, and PostgreSQL says what they must give.
func TestAChangeLogGivesTheLatestState(t *testing.T) {
	database, folder := pgtest.Start(t, "fsync = off").URL("postgres"), t.TempDir()
	sql := func(statements string) string { return pgtest.SQL(t, database, statements) }
	sql(`CREATE TABLE orders (id int PRIMARY KEY, price numeric(8,2), due date, at timestamp, note text, data bytea);
		CREATE TABLE visits (page text);
		ALTER TABLE orders REPLICA IDENTITY FULL; ALTER TABLE visits REPLICA IDENTITY FULL;
		INSERT INTO orders VALUES (100, 1); INSERT INTO visits VALUES ('old')`)
	config := filepath.Join(folder, "logplayer.yaml")
	check.OK(t, os.WriteFile(config, fmt.Appendf(nil, `
sources: [{name: shop, url: %q, tables: [orders, visits]}]
targets: [{name: o, url: "delta://orders", tables: [public.orders]}, {name: v, url: "delta://visits", tables: [public.visits]}]`, database), 0o600))
	c := cluster{&proc.Cluster{Daemon: proc.New(binary, "serve", "--config", config)}, t, folder}
	check.OK(t, c.Daemon.Start(t.Context()))
	t.Cleanup(c.Daemon.Kill)

	lake := func(table, query string) string { return runPython(t, queryDelta, folder, table, query) }
	manual := fenced.FindAllStringSubmatch(string(check.Must(os.ReadFile("../docs/delta.md"))), -1)[1:]
	const orders, visits = "SELECT string_agg(concat(id, '/', price, '/', note), ' ' ORDER BY id) FROM (%s) AS t", "SELECT string_agg(concat(page, copies), ' ' ORDER BY page) FROM (%s) AS t"
	same := func() {
		t.Helper()
		c.run("wait", "--source", "shop", "--timeout", "1m")
		check.Equal(t, lake("orders", fmt.Sprintf(orders, manual[0][2])), sql(fmt.Sprintf(orders, "TABLE orders")))
		check.Equal(t, lake("visits", fmt.Sprintf(visits, manual[1][2])), sql(fmt.Sprintf(visits, "SELECT page, count(*) copies FROM visits GROUP BY 1")))
	}
	same()
	sql(`INSERT INTO orders VALUES (101); TRUNCATE orders, visits;
		INSERT INTO orders SELECT i, i / 3.0, 'infinity', '2026-01-31 09:30', 'n', 'hi' FROM generate_series(1, 50) i;
		UPDATE orders SET note = 'even' WHERE id % 2 = 0; UPDATE orders SET id = -id WHERE id % 5 = 0; DELETE FROM orders WHERE id % 7 = 0;
		INSERT INTO visits VALUES ('a'), ('a'), ('b'), ('c'); UPDATE visits SET page = 'a' WHERE page = 'b'`)
	same()
	check.Equal(t, lake("orders", "SELECT concat(at, CAST(data AS text), _rescued) FROM orders WHERE id = 1"), `2026-01-31T09:30:00hi{"due":"infinity"}`)

	c.run("target", "reseed", "o", "--yes")
	same()
	sql("UPDATE orders SET note = 'after the reseed' WHERE id < 9")
	same()
}

const optimizeDelta = `
import sys, deltalake
deltalake.DeltaTable(sys.argv[1]).optimize.compact(writer_properties=deltalake.WriterProperties(max_row_group_size=16))
`

func TestAChangeLogFollowsMigrations(t *testing.T) {
	database, folder := pgtest.Start(t, "fsync = off").URL("postgres"), t.TempDir()
	sql := func(statements string) string { return pgtest.SQL(t, database, statements) }
	sql(`CREATE TABLE orders (id int PRIMARY KEY, a int, b text, price numeric(6,2)); ALTER TABLE orders REPLICA IDENTITY FULL;
		INSERT INTO orders SELECT i, -i, 'b' || i, i / -4.0 FROM generate_series(1, 40) i; INSERT INTO orders VALUES (41)`)
	config := filepath.Join(folder, "logplayer.yaml")
	check.OK(t, os.WriteFile(config, fmt.Appendf(nil, `
sources: [{name: shop, url: %q, tables: [orders]}]
targets: [{name: o, url: "delta://orders", commit_interval: 20ms}]`, database), 0o600))
	c := cluster{&proc.Cluster{Daemon: proc.New(binary, "serve", "--config", config)}, t, folder}
	check.OK(t, c.Daemon.Start(t.Context()))
	t.Cleanup(c.Daemon.Kill)
	c.run("wait", "--source", "shop", "--timeout", "1m")

	latest := fenced.FindAllStringSubmatch(string(check.Must(os.ReadFile("../docs/delta.md"))), -1)[1][2]
	lake := func(query string) string { return runPython(t, queryDelta, folder, "orders", query) }
	for _, step := range []struct {
		migration string
		// optimize has another engine write the files first, and kill has the daemon miss the migration.
		optimize, kill bool
	}{
		{migration: "ALTER TABLE orders ALTER id TYPE bigint; INSERT INTO orders VALUES (5000000000, 1)"},
		{migration: "UPDATE orders SET price = 1 WHERE id = 2; ALTER TABLE orders ALTER price TYPE numeric(8,2); UPDATE orders SET price = 123456 WHERE id = 3", optimize: true},
		{migration: "ALTER TABLE orders ALTER price TYPE numeric(12,4); UPDATE orders SET price = 0.0001 WHERE id = 4"},
		{migration: "ALTER TABLE orders ALTER a TYPE text; UPDATE orders SET a = 'word' WHERE id = 5", kill: true},
		{migration: "ALTER TABLE orders ALTER a TYPE int USING length(a)", optimize: true},
		{migration: "ALTER TABLE orders RENAME a TO x; ALTER TABLE orders RENAME b TO a; ALTER TABLE orders RENAME x TO b; UPDATE orders SET b = 0 WHERE id = 6"},
		{migration: "ALTER TABLE orders DROP a; UPDATE orders SET b = 7 WHERE id = 7"},
		{migration: "ALTER TABLE orders ADD a date; UPDATE orders SET a = '2026-01-31' WHERE id = 8"},
		{migration: "ALTER TABLE orders RENAME b TO c; UPDATE orders SET c = 9 WHERE id = 9"},
		{migration: "ALTER TABLE orders ADD d int DEFAULT 3"},
		{migration: "ALTER TABLE orders RENAME c TO x; ALTER TABLE orders RENAME d TO c; ALTER TABLE orders RENAME x TO d"},
	} {
		t.Log(step.migration)
		if step.optimize {
			runPython(t, optimizeDelta, filepath.Join(folder, "orders"))
		}
		if step.kill {
			c.Daemon.Kill()
		}
		sql(step.migration)
		if step.kill {
			check.OK(t, c.Daemon.Start(t.Context()))
		}
		c.run("wait", "--source", "shop", "--timeout", "1m")
		columns := sql("SELECT string_agg(attname, ', ''/'', ') FROM pg_attribute WHERE attrelid = 'orders'::regclass AND attnum > 0 AND NOT attisdropped")
		rows := "SELECT string_agg(concat(" + columns + "), ' ' ORDER BY id) FROM (%s) AS t"
		check.Equal(t, lake(fmt.Sprintf(rows, latest)), sql(fmt.Sprintf(rows, "TABLE orders")))
	}

	// The row's first version still has every value, each under its name or beside it.
	first := runPython(t, firstVersion, filepath.Join(folder, "orders"))
	check.Equal(t, first, "id=1 a_before=-1 b_before=b1 price=-0.2500")
}

// firstVersion reads the whole table, which unlike a query goes through pyarrow's reader of Parquet.
const firstVersion = `
import os, re, sys, warnings, deltalake
warnings.simplefilter("ignore", DeprecationWarning)
rows = [row for row in deltalake.DeltaTable(sys.argv[1]).to_pyarrow_table().to_pylist() if row["id"] == 1]
first = min(rows, key=lambda row: row["_index"])
print(*(re.sub(r"_\d+$", "", name) + f"={value}" for name, value in first.items() if name[0] != "_" and value is not None), flush=True)
os._exit(0)  # pyarrow's threads may abort an orderly exit
`
