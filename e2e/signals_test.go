//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestTwoHundredKillsUnderLoad(t *testing.T) {
	c := startCluster(t, 3)
	l := c.startLoad()
	servers := append(slices.Clone(c.Shards), c.Daemon)
	for range 200 {
		l.advance()
		time.Sleep(rand.N(60 * time.Millisecond))
		victim := servers[rand.N(len(servers))]
		victim.Kill()
		check.OK(t, victim.Start(t.Context()))
	}
	l.finish()
}

// startTwin starts a second player for the same shards.
func (c cluster) startTwin() *proc.Server {
	path := filepath.Join(c.folder, "twin.yaml")
	config := fmt.Appendf(check.Must(os.ReadFile(filepath.Join(c.folder, "logplayer.yaml"))), "log: {url: grpc://%s}\n", c.Daemon.Addr)
	check.OK(c.t, os.WriteFile(path, config, 0o600))
	twin := proc.New(binary, "serve", "--config", path)
	check.OK(c.t, twin.Start(c.t.Context()))
	c.t.Cleanup(twin.Kill)
	return twin
}

func TestFrozenPlayerWakesAfterAnotherHasGoneOn(t *testing.T) {
	c := startCluster(t, 2)
	twin := c.startTwin()
	l := c.startLoad()
	for range 20 {
		l.advance()
		c.run("wait", "--addr", twin.Addr, "--timeout", "1m")
		twin.Signal(syscall.SIGSTOP)
		time.Sleep(rand.N(100 * time.Millisecond))
		l.advance()
		c.run("wait", "--timeout", "1m")
		twin.Signal(syscall.SIGCONT)
	}
	l.finish()
	c.run("wait", "--addr", twin.Addr, "--timeout", "1m")
}

func TestSIGTERMWithStreamsOpenAndATargetHung(t *testing.T) {
	c := startCluster(t, 2)
	l := c.startLoad()
	follower := c.command("read", "--follow")
	unread := check.Must(follower.StdoutPipe()) // so that its stream backs up
	check.OK(t, follower.Start())
	defer func() { _, _ = follower.Process.Kill(), follower.Wait() }()
	check.Must(unread.Read(make([]byte, 1)))

	c.Shards[0].Signal(syscall.SIGSTOP)
	for _, server := range []*proc.Server{c.Daemon, c.Shards[1], c.Daemon} {
		l.advance()
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		check.OK(t, server.Stop(ctx))
		cancel()
		check.OK(t, server.Start(t.Context()))
	}
	c.Shards[0].Signal(syscall.SIGCONT)
	l.finish()
}
