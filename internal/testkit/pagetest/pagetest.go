// Package pagetest runs the example with which a page of the manual starts.
package pagetest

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

// Root is the repository's folder, for a test that runs anywhere inside it.
func Root() string {
	for dir := check.Must(os.Getwd()); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "CHANGELOG.md")); err == nil {
			return dir
		}
	}
	panic("the test does not run inside the repository")
}

var (
	commands = regexp.MustCompile("(?s)```sh\n(.*?)```")
	serve    = regexp.MustCompile(`(?m)^logplayer serve (.*) &\n`)
)

// Run runs the shell blocks before a page's first section in a new folder, and returns what they print. It needs `make
// build venv`. A `logplayer serve … &` gets ports of its own, and is awaited. The rest are pairs of what the page says and
// what stands for that here.
func Run(t *testing.T, page string, meanings ...string) (output string) {
	root, dir, addrs := Root(), t.TempDir(), check.Must(proc.FreeAddrs(1))
	start, _, _ := strings.Cut(string(check.Must(os.ReadFile(filepath.Join(root, "docs", page)))), "\n## ")
	start = strings.NewReplacer(append(meanings, "127.0.0.1:7601", addrs[0])...).Replace(start)
	env := append(os.Environ(), "PATH="+filepath.Join(root, "bin")+":"+filepath.Join(root, ".tools/venv/bin")+":"+os.Getenv("PATH"))
	for _, block := range commands.FindAllStringSubmatch(start, -1) {
		shell := exec.CommandContext(t.Context(), "bash", "-euc", serve.ReplaceAllString(block[1], ""))
		shell.Dir, shell.Env = dir, env
		printed, err := shell.CombinedOutput()
		if err != nil {
			t.Fatalf("%s\nended with %v:\n%s", block[1], err, printed)
		}
		output += string(printed)
		if flags := serve.FindStringSubmatch(block[1]); flags != nil {
			daemon := proc.New("bash", "-c", `cd "$1"; shift; exec "$0" serve `+flags[1]+` "$@"`, filepath.Join(root, "bin/logplayer"), dir, "--http", addrs[0])
			check.OK(t, daemon.Start(t.Context()))
			t.Cleanup(daemon.Kill)
			env = append(env, "LOGPLAYER_ADDR="+daemon.Addr)
		}
	}
	return output
}
