//go:build e2e && postgres && conda

package e2e

import (
	"os"
	"testing"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	"github.com/logplayer/logplayer/internal/tool/pgserver"
)

func pgbench(t *testing.T, server *pgserver.Server, args ...string) string {
	output, err := server.Command("pgbench", append(args, server.URL("postgres"))...).CombinedOutput()
	if err != nil {
		t.Fatalf("pgbench: %v: %s", err, output)
	}
	return string(output)
}

func TestDatabaseMovesFromTheOldestVersionToTheNewest(t *testing.T) {
	m := &move{cluster: cluster{&proc.Cluster{}, t, t.TempDir()}, to: pgtest.StartOther(t, "fsync = off")}
	newest := os.Getenv("POSTGRES_BIN")
	t.Setenv("POSTGRES_BIN", os.Getenv("OLD_POSTGRES_BIN"))
	m.from = pgtest.StartOther(t, "fsync = off")
	t.Setenv("POSTGRES_BIN", newest)
	const version = "SELECT current_setting('server_version_num')::int / 10000"
	check.Equal(t, m.source(version)+" to "+m.target(version), "14 to 18")

	m.load(everything())
	pgbench(t, m.from, "--initialize", "--foreign-keys")
	m.source("ALTER TABLE pgbench_history REPLICA IDENTITY FULL")
	load := m.from.Command("pgbench", "--no-vacuum", "--time=600", "--rate=100", m.from.URL("postgres"))
	check.OK(t, load.Start())
	defer func() { _, _ = load.Process.Kill(), load.Wait() }() // the cutover has ended its session
	m.moveEverything()
	check.Contains(t, pgbench(t, m.to, "--no-vacuum", "--transactions=200"), "processed: 200/200")
	check.Equal(t, m.target("SELECT (SELECT sum(abalance) FROM pgbench_accounts) = sum(delta), count(*) > 200 FROM pgbench_history"), "t|t")
}
