//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestDemoTellsItsStoryAndLeavesNothing(t *testing.T) {
	temp := t.TempDir()
	cmd := exec.Command(binary, "demo")
	cmd.Dir, cmd.Env = temp, append(os.Environ(), "TMPDIR="+temp)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for _, part := range []string{"kv-1 suspended", "Killed the daemon", "All 300 balances match", "median"} {
		check.Contains(t, string(output), part)
	}
	check.Equal(t, len(check.Must(os.ReadDir(temp))), 0)
	for _, path := range check.Must(filepath.Glob("/proc/*/cmdline")) {
		if command, _ := os.ReadFile(path); strings.Contains(string(command), temp) {
			t.Errorf("still running: %q", command)
		}
	}
}

// The README's commands, with free ports in place of the usual ones.
func TestREADMEWithNoDatabase(t *testing.T) {
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(check.Must(os.ReadFile("../README.md"))), -1)
	c := cluster{&proc.Cluster{}, t, t.TempDir()}
	check.OK(t, os.Mkdir(filepath.Join(c.folder, "examples"), 0o700))
	config, typed := string(check.Must(os.ReadFile("../examples/two-shards.yaml"))), blocks[3][1]
	for line := range strings.Lines(blocks[2][1]) {
		check.OK(t, os.WriteFile(filepath.Join(c.folder, "examples/two-shards.yaml"), []byte(config), 0o600))
		command, usual, _ := strings.Cut(strings.TrimSuffix(line, " &\n"), " --listen ")
		c.Daemon = proc.New("sh", "-c", `cd "$0" && exec `+filepath.Dir(binary)+"/"+command+` "$@"`, c.folder)
		check.OK(t, c.Daemon.Start(t.Context()))
		t.Cleanup(c.Daemon.Kill)
		if usual != "" {
			config, typed = strings.ReplaceAll(config, usual, c.Daemon.Addr), strings.ReplaceAll(typed, usual, c.Daemon.Addr)
		}
	}
	cmd := exec.Command("sh", "-ec", typed)
	cmd.Env = []string{"LOGPLAYER_ADDR=" + c.Daemon.Addr, "PATH=" + filepath.Dir(binary)}
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	check.Contains(t, string(output), "appended 1 transaction", `{"table":"accounts","key":"alice","value":-5}`, "0 different")
}
