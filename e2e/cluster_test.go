//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"testing"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

type cluster struct {
	*proc.Cluster
	t      *testing.T
	folder string
}

func startCluster(t *testing.T, shards int) cluster {
	folder := t.TempDir()
	c, err := proc.StartCluster(t.Context(), binary, folder, proc.ReferenceShards(binary, folder, shards), "")
	check.OK(t, err)
	t.Cleanup(c.Kill)
	return cluster{c, t, folder}
}

func (c cluster) command(args ...string) *exec.Cmd {
	cmd := exec.Command(binary, args...)
	cmd.Env = append(os.Environ(), "LOGPLAYER_ADDR="+c.Daemon.Addr)
	return cmd
}

// run returns the standard output of a command that must succeed.
func (c cluster) run(args ...string) []byte {
	c.t.Helper()
	cmd := c.command(args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		c.t.Fatalf("%v: %v: %.2000s%s\nthe daemon said:\n%s", args, err, stdout, &stderr, c.Daemon.Output())
	}
	return stdout
}

type record struct {
	Table, Key string
	Value      json.RawMessage
}

// dump reads a shard with a JSON parser that the product does not use for records.
func (c cluster) dump(shard *proc.Server) (records []record) {
	c.t.Helper()
	for decoder := json.NewDecoder(bytes.NewReader(c.run("dump", "--shard", shard.Addr))); decoder.More(); {
		var r record
		check.OK(c.t, decoder.Decode(&r))
		records = append(records, r)
	}
	return records
}
