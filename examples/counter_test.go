//go:build e2e

// Package examples_test runs the examples as real processes. It is outside their folders so that
// those can be copied whole.
package examples_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

func run(t *testing.T, dir string, command ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return strings.TrimSpace(string(output))
}

// copyToModule puts the example where the compiler would refuse an internal import. The module
// has the repository's versions, so that building it fetches nothing new.
func copyToModule(t *testing.T) (dir string) {
	dir, root := t.TempDir(), check.Must(filepath.Abs(".."))
	check.OK(t, os.CopyFS(dir, os.DirFS("counter")))
	run(t, root, "cp", "go.mod", "go.sum", dir)
	const module = "github.com/logplayer/logplayer"
	run(t, dir, "go", "mod", "edit", "-module=myshard", "-require="+module+"@v0.0.0", "-replace="+module+"="+root)
	return dir
}

func TestCounter(t *testing.T) {
	module, bin := copyToModule(t), t.TempDir()
	counter, logplayer := filepath.Join(bin, "counter"), filepath.Join(bin, "logplayer")
	run(t, module, "go", "build", "-o", counter)
	run(t, "..", "go", "build", "-o", logplayer, "./cmd/logplayer")

	t.Run("counts exactly once through kills", func(t *testing.T) { countThroughKills(t, logplayer, counter) })
	t.Run("passes check-shard", func(t *testing.T) { checkShard(t, logplayer, counter) })
	t.Run("passes the kit in its own module", func(t *testing.T) {
		check.Contains(t, run(t, module, "go", "test", "-v"), "--- PASS: TestCounterKeepsTheContract")
	})
}

func countThroughKills(t *testing.T, logplayer, counter string) {
	const rounds, perRound, keys = 8, 2000, 4
	ctx, dir := t.Context(), t.TempDir()
	shard := proc.New(counter, "--data", filepath.Join(dir, "counts"))
	cluster := check.Must(proc.StartCluster(ctx, logplayer, dir, []*proc.Server{shard}, ""))
	defer cluster.Kill()
	c := check.Must(client.New(cluster.Daemon.Addr, client.Options{}))
	defer c.Close()
	producer := check.Must(c.Producer(ctx, client.ProducerOptions{}))
	for round := range rounds {
		for i := range perRound {
			check.Must(producer.Append(ctx, span.Put("users", []byte(strconv.Itoa(i%keys)), nil)))
			if i == perRound/2 { // so that the kill meets a shard that is connected and has work coming
				check.OK(t, c.Wait(ctx, check.Must(producer.Flush(ctx))))
			}
		}
		victim := []*proc.Server{shard, shard, cluster.Daemon}[round%3]
		victim.Kill()
		check.OK(t, victim.Start(ctx))
	}
	check.OK(t, producer.Close(ctx))
	check.OK(t, c.Wait(ctx, producer.Progress().Index))
	for key := range keys {
		count := run(t, dir, logplayer, "get", "--shard", shard.Addr, "users", strconv.Itoa(key))
		check.Equal(t, count, strconv.Itoa(rounds*perRound/keys))
	}
	check.OK(t, shard.Stop(ctx))
}

func checkShard(t *testing.T, logplayer, counter string) {
	dir := t.TempDir()
	shard := proc.New(counter, "--data", dir)
	check.OK(t, shard.Start(t.Context()))
	defer shard.Kill()
	pidFile := filepath.Join(dir, "pid")
	check.OK(t, os.WriteFile(pidFile, []byte(strconv.Itoa(shard.Pid())), 0o600))
	defer func() {
		pid := check.Must(strconv.Atoi(strings.TrimSpace(string(check.Must(os.ReadFile(pidFile))))))
		check.OK(t, syscall.Kill(pid, syscall.SIGKILL))
	}()
	restart := fmt.Sprintf("kill -9 $(cat pid); '%s' --data . --listen %s >>log 2>&1 & echo $! >pid", counter, shard.Addr)
	check.Contains(t, run(t, dir, logplayer, "check-shard", "--shard", shard.Addr, "--restart", restart),
		"ok: a kill during deliveries", "ok: large entries", "keys were checked")
}
