//go:build e2e && postgres

package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	"github.com/logplayer/logplayer/span"
)

const readInPython = `
import sys, logplayer
with logplayer.Client(sys.argv[1]) as client:
    mutations = [m for entry in client.read(extended=True) for m in entry.mutations]
    print(*(m.alteration().kind.name for m in mutations if m.op is logplayer.Op.ALTER), sum(m.partial for m in mutations))
    try:
        list(client.read())
    except logplayer.ConflictError as error:
        print(error)
`

// startPythonShard runs the example that merges and migrates, and returns its address.
func startPythonShard(t *testing.T, folder string) string {
	listener := check.Must(net.Listen("tcp", "127.0.0.1:0"))
	addr := listener.Addr().String()
	check.OK(t, listener.Close())
	shard := exec.Command("../.tools/venv/bin/python", "../examples/python/migrating_shard.py", filepath.Join(folder, "shard.db"), addr)
	check.OK(t, shard.Start())
	t.Cleanup(func() { _, _ = shard.Process.Kill(), shard.Wait() })
	check.Eventually(t, time.Minute, "the shard", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return addr
}

func TestAMigrationReachesAPythonShardAndEveryReader(t *testing.T) {
	t.Setenv("PYTHONPATH", "../python/src")
	database, folder := pgtest.Start(t, "fsync = off").URL("postgres"), t.TempDir()
	pgtest.SQL(t, database, `CREATE TABLE notes (id int PRIMARY KEY, n int, body text); ALTER TABLE notes ALTER body SET STORAGE EXTERNAL;
		INSERT INTO notes VALUES (1, 1, repeat('x', 5000))`)
	shard, config := startPythonShard(t, folder), filepath.Join(folder, "logplayer.yaml")
	check.OK(t, os.WriteFile(config, fmt.Appendf(nil, "sources: [{name: shop, url: %q}]\ntargets: [{name: py, url: \"grpc://%s\"}]", database, shard), 0o600))
	c := cluster{&proc.Cluster{Daemon: proc.New(binary, "serve", "--config", config)}, t, folder}
	check.OK(t, c.Daemon.Start(t.Context()))
	t.Cleanup(c.Daemon.Kill)
	for _, statement := range []string{
		"SELECT 1", "UPDATE notes SET id = 2", "ALTER TABLE notes RENAME n TO total", "ALTER TABLE notes ALTER total TYPE text USING total + 1",
	} {
		pgtest.SQL(t, database, statement)
		c.run("wait", "--source", "shop", "--timeout", "1m")
	}
	check.Equal(t, string(c.run("dump", "--target", "py")),
		`{"table":"public.notes","key":"2","value":{"id":2,"total":"2","body":"`+strings.Repeat("x", 5000)+"\"}}\n")

	check.Contains(t, string(c.run("read", "--extended")), `"alter":{"kind":"begin copy"}`, `"copy":"asked","copied":true`, `"replaced":true`,
		`"partial":true`, `"changes":["rename n to total"]`, `"kind":"end copy","changes":["retype total from integer to string"]`)
	plain, err := c.command("read").CombinedOutput()
	check.Equal(t, err != nil, true)
	check.Contains(t, string(plain), `"op":"truncate"`, "leaves out a large value", "--extended")
	check.Contains(t, runPython(t, readInPython, c.Daemon.Addr), "BEGIN_COPY END_COPY CHANGE BEGIN_COPY END_COPY 1\n", "ask for extended entries")

	reader := check.Must(client.New(c.Daemon.Addr, client.Options{}))
	defer reader.Close()
	var traces string
	for e, err := range reader.Read(t.Context(), client.ReadOptions{Extended: true}) {
		check.OK(t, err)
		for m := range e.Mutations() {
			if m.Op() == span.OpAlter || m.Partial() {
				traces += string(c.run("trace", fmt.Sprint(e.Index())))
			}
		}
	}
	check.Contains(t, traces, "alter (begin copy)", "truncate (copied)", "put (partial)", "alter (change)", "public.notes: rename n to total")

	// A new target that cannot merge halts at the partial put.
	check.OK(t, os.WriteFile(config, fmt.Appendf(nil, "sources: [{name: shop, url: %q}]\ntargets: [{name: lake, url: \"delta://lake\"}]", database), 0o600))
	c.run("reload")
	var halt []string
	check.Eventually(t, time.Minute, "the halt", func() bool {
		status, _ := c.command("status").CombinedOutput()
		halt = rejectedEntry.FindStringSubmatch(string(status))
		return halt != nil
	})
	preview, _ := c.command("target", "skip", "lake", halt[1]).CombinedOutput()
	check.Contains(t, string(preview), "put (partial) of public.notes", "until it is reseeded")
	c.run("target", "skip", "lake", halt[1], "--yes", "--reason", "a test")
	check.Contains(t, string(c.run("target", "audit")), `"partial":true`)
}

var rejectedEntry = regexp.MustCompile(`target lake halted.*entry (\d+)`)
