//go:build e2e && postgres

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
)

func TestADeltaTableTakesAnyNamesAndKeepsItsRowsWhenTypesClash(t *testing.T) {
	database, folder := pgtest.Start(t, "fsync = off").URL("postgres"), t.TempDir()
	pgtest.SQL(t, database, `CREATE TABLE a (id int PRIMARY KEY, _time text, code text, "Code" text);
		ALTER TABLE a REPLICA IDENTITY FULL;
		INSERT INTO a VALUES (1, 'noon', 'lower', 'upper')`)
	config := filepath.Join(folder, "logplayer.yaml")
	check.OK(t, os.WriteFile(config, fmt.Appendf(nil, `
sources: [{name: shop, url: %q}]
targets: [{name: lake, url: "delta://lake"}]`, database), 0o600))
	c := cluster{&proc.Cluster{Daemon: proc.New(binary, "serve", "--config", config)}, t, folder}
	check.OK(t, c.Daemon.Start(t.Context()))
	t.Cleanup(c.Daemon.Kill)

	// Tables are copied side by side, so the second comes only once the first has its columns.
	c.run("wait", "--source", "shop", "--timeout", "1m")
	pgtest.SQL(t, database, "CREATE TABLE b (id text PRIMARY KEY); ALTER TABLE b REPLICA IDENTITY FULL")

	hasTheRow := func() {
		t.Helper()
		const query = `SELECT concat_ws(' ', _time_2, code, "Code_2") FROM lake WHERE _op = 'put'`
		check.Equal(t, runPython(t, queryDelta, folder, "lake", query), "noon lower upper")
	}
	check.Eventually(t, time.Minute, "the halt", func() bool {
		output, _ := c.command("status").CombinedOutput()
		return strings.Contains(string(output), "a Delta table of its own")
	})
	hasTheRow()

	c.run("target", "reseed", "lake", "--yes")
	check.Eventually(t, time.Minute, "the reseed's refusal", func() bool {
		output, _ := c.command("status").CombinedOutput()
		return strings.Contains(string(output), "would take no rows")
	})
	hasTheRow()
}
