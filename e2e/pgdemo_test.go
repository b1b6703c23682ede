//go:build e2e && postgres

package e2e

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

// postgresDemo returns the command, and checks at the test's end that it has left no file or process.
func postgresDemo(t *testing.T) *exec.Cmd {
	temp := check.Must(os.MkdirTemp("", "logplayer-e2e-"))
	t.Cleanup(func() { check.OK(t, os.RemoveAll(temp)) })
	check.OK(t, os.Chmod(temp, 0o755)) // root's servers run as another user
	t.Cleanup(func() {
		check.Equal(t, len(check.Must(os.ReadDir(temp))), 0)
		check.Eventually(t, 10*time.Second, "the end of every process in the demo's folder", func() bool {
			for _, path := range check.Must(filepath.Glob("/proc/*/cwd")) {
				if folder, _ := os.Readlink(path); strings.HasPrefix(folder, temp) {
					return false
				}
			}
			return true
		})
	})
	cmd := exec.CommandContext(t.Context(), binary, "demo", "postgres")
	cmd.Dir, cmd.Env = temp, append(os.Environ(), "TMPDIR="+temp)
	return cmd
}

func TestPostgresDemoTellsItsStory(t *testing.T) {
	output, err := postgresDemo(t).CombinedOutput()
	t.Logf("%s", output)
	check.OK(t, err)
	for _, part := range []string{"pg-1 suspended", "no answer from the daemon", "pgbench_accounts     100000", "All 4 tables match",
		"pg-0 has both columns", "pg-2: cut over", "Their next receipts are"} {
		if !strings.Contains(string(output), part) {
			t.Errorf("%q is not in the story", part)
		}
	}
}

func TestPostgresDemoCleansUpAfterCtrlC(t *testing.T) {
	for _, moment := range []string{"Starting 4", "pgbench is running", "Killed shard"} {
		t.Run(moment, func(t *testing.T) {
			var stderr strings.Builder
			cmd := postgresDemo(t)
			cmd.Stderr, cmd.SysProcAttr = &stderr, &syscall.SysProcAttr{Setpgid: true}
			story := bufio.NewScanner(check.Must(cmd.StdoutPipe()))
			check.OK(t, cmd.Start())
			for story.Scan() {
				if strings.HasPrefix(story.Text(), moment) {
					check.OK(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGINT)) // as a terminal does, to the whole group
				}
			}
			check.Error(t, cmd.Wait(), "exit status 1")
			check.Equal(t, stderr.String(), "logplayer: interrupt signal received\n")
		})
	}
}

func TestPostgresDemoSaysWhatToInstall(t *testing.T) {
	cmd := postgresDemo(t)
	cmd.Env = append(cmd.Env, "POSTGRES_BIN="+t.TempDir())
	output, err := cmd.CombinedOutput()
	check.Error(t, err, "exit status 1")
	check.Contains(t, string(output), "Install the package postgresql")
}
