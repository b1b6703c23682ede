//go:build e2e && postgres

package e2e

import (
	"fmt"
	"os"
	"os/exec"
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
		CREATE TABLE b (id text PRIMARY KEY);
		ALTER TABLE a REPLICA IDENTITY FULL; ALTER TABLE b REPLICA IDENTITY FULL;
		INSERT INTO a VALUES (1, 'noon', 'lower', 'upper')`)
	config := filepath.Join(folder, "logplayer.yaml")
	check.OK(t, os.WriteFile(config, fmt.Appendf(nil, `
sources: [{name: shop, url: %q, tables: [a, b]}]
targets: [{name: lake, url: "delta://lake"}]`, database), 0o600))
	c := cluster{&proc.Cluster{Daemon: proc.New(binary, "serve", "--config", config)}, t, folder}
	check.OK(t, c.Daemon.Start(t.Context()))
	t.Cleanup(c.Daemon.Kill)

	hasTheRow := func() {
		t.Helper()
		const query = `SELECT concat_ws(' ', _time_2, code, "Code_2") FROM lake WHERE _op = 'put'`
		output, _ := exec.Command("../.tools/venv/bin/python", "-c", queryDelta, folder, "lake", query).CombinedOutput()
		check.Equal(t, strings.TrimSpace(string(output)), "noon lower upper")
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
