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

	lake := func(table, query string) string {
		output, err := exec.Command("../.tools/venv/bin/python", "-c", queryDelta, folder, table, query).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", query, err, output)
		}
		return strings.TrimSpace(string(output))
	}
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

	sql("ALTER TABLE orders ALTER price TYPE numeric(9,3)")
	c.run("source", "recopy", "shop", "orders")
	output, _ := c.command("wait", "--source", "shop", "--timeout", "1m").CombinedOutput()
	check.Contains(t, string(output), `column "price" is decimal(8,2) in the table, and cannot become decimal(9,3)`)
	c.run("target", "reseed", "o", "--yes")
	same()
	sql("UPDATE orders SET note = 'after the reseed' WHERE id < 9")
	same()
}
