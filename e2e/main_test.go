// Package e2e tests the installed binary, with every server a process of its own.
package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

var binary string

func TestMain(m *testing.M) {
	bin := check.Must(os.MkdirTemp("", "logplayer-e2e-"))
	defer os.RemoveAll(bin)
	install := exec.Command("make", "-s", "-C", "..", "install", "GOBIN="+bin)
	if output, err := install.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, output))
	}
	binary = filepath.Join(bin, "logplayer")
	m.Run()
}
