//go:build e2e && soak

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

const inside = "E2E_INSIDE_NAMESPACES"

func shell(t *testing.T, format string, args ...any) {
	t.Helper()
	if output, err := exec.Command("sh", "-ec", fmt.Sprintf(format, args...)).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

// Each server has a network namespace, and the test has one with a bridge between them. They are
// all inside a user namespace, so the test needs no root, reaches no other network and leaves
// nothing behind. It needs iproute2.
func TestPartitionsBetweenNetworkNamespaces(t *testing.T) {
	if os.Getenv(inside) == "" {
		cmd := exec.Command("unshare", "--map-root-user", "--net", "--mount", os.Args[0], "-test.v", "-test.run", t.Name())
		cmd.Env = append(os.Environ(), inside+"=1", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		check.OK(t, cmd.Run())
		return
	}
	const attach = "echo 1 >/proc/sys/net/ipv4/conf/all/route_localnet; ip address add 127.77.0.%d/24 dev %s; ip link set %[2]s up"
	shell(t, "mount -t tmpfs none /run; ip link add bridge0 type bridge; "+attach, 100, "bridge0")
	folder := t.TempDir()
	host := func(n int, args ...string) *proc.Server {
		name := fmt.Sprint("host", n)
		shell(t, "ip netns add %s; ip link add %[1]s master bridge0 up type veth peer name wire netns %[1]s", name)
		shell(t, "ip netns exec %s sh -ec '%s'", name, fmt.Sprintf(attach, n, "wire"))
		server := proc.New(append([]string{"nsenter", "--net=/run/netns/" + name, binary}, args...)...)
		server.Addr = fmt.Sprintf("127.77.0.%d:7000", n)
		check.OK(t, server.Start(t.Context()))
		t.Cleanup(server.Kill)
		return server
	}

	// Hosts 1 to 3 are shards, 4 keeps the log, and 5 is a second player.
	c := cluster{&proc.Cluster{}, t, folder}
	config := "targets:\n"
	for i := range 3 {
		c.Shards = append(c.Shards, host(i+1, "shard", "--data", filepath.Join(folder, fmt.Sprint(i))))
		config += fmt.Sprintf("  - {name: kv-%d, url: grpc://%s, partition: %[1]d/3}\n", i, c.Shards[i].Addr)
	}
	serve := func(n int, config string) *proc.Server {
		path := filepath.Join(folder, fmt.Sprint(n, ".yaml"))
		check.OK(t, os.WriteFile(path, []byte(config), 0o600))
		return host(n, "serve", "--config", path)
	}
	c.Daemon = serve(4, config)
	serve(5, config+"log: {url: grpc://"+c.Daemon.Addr+"}")

	// Off the bridge, a host's link stays up and its packets vanish.
	l := c.startLoad()
	for round := range 15 {
		l.advance()
		n := round%5 + 1
		shell(t, "ip link set host%d nomaster", n)
		switch {
		case round < 3:
			check.Eventually(t, time.Minute, "a suspended shard", func() bool {
				return strings.Contains(string(c.run("status")), fmt.Sprintf("target kv-%d suspended", round))
			})
		case round < 5:
			time.Sleep(20 * time.Second) // long enough for keepalive to give up
		default:
			time.Sleep(rand.N(8 * time.Second))
		}
		shell(t, "ip link set host%d master bridge0", n)
	}
	l.finish()
}
