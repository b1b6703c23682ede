//go:build deploy

package deploy

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/securetest"
)

func TestSystemdAcceptsTheUnits(t *testing.T) {
	for _, file := range []string{"logplayer.service", "logplayer-shard@.service"} {
		t.Run(file, func(t *testing.T) {
			unit := replace(t, read("systemd/"+file), "/usr/bin/logplayer", binary)
			path := filepath.Join(t.TempDir(), file)
			// A warning leaves the exit code at 0, so any output is a failure.
			verify := func() string { return run(t, "systemd-analyze", "verify", "--man=no", path) }

			write(path, replace(t, unit, "ProtectHome=", "ProtectHouse="))
			check.Contains(t, verify(), "ProtectHouse")
			write(path, unit)
			check.Equal(t, verify(), "")
			run(t, "systemd-analyze", "security", "--offline=true", "--threshold=15", path) // 1.5 of 10
		})
	}
}

func TestDaemonUnit(t *testing.T) {
	s, addrs := newService(t, "logplayer.service", ""), freeAddrs(2)
	// The packaged config, with its commented examples switched on.
	config := regexp.MustCompile(`(?m)^# (\w+:|  -)`).ReplaceAllString(read("systemd/logplayer.yaml"), "$1")
	config = replace(t, config, "127.0.0.1:7600", addrs[0], "127.0.0.1:7601", addrs[1])
	s.write("/etc/logplayer/logplayer.yaml", config)
	token, tls := rand.Text(), s.root+"/etc/logplayer/tls"
	s.write("/etc/logplayer/secrets/admin", token)
	check.OK(t, os.Mkdir(tls, 0o700))
	securetest.NewAuthority(tls+"/ca").Issue(tls+"/server", "logplayer", time.Hour)
	env := []string{"LOGPLAYER_ADDR=" + addrs[0], "LOGPLAYER_TLS_CA=" + tls + "/ca.crt", "LOGPLAYER_TOKEN=" + token}

	s.start(t, "logplayer.service")
	succeed(t, withInput(transaction, command(env, binary, "append"))) // ready means that the first call works
	s.expect(t, "WATCHDOG=1")
	s.expect(t, "WATCHDOG=1")

	s.write("/etc/logplayer/logplayer.yaml", replace(t, config, "\ntargets:\n", "\ntargets:\n  - {name: added, url: \"bolt:///var/lib/logplayer/added\"}\n"))
	run(t, s.line("ExecReload")...)
	s.awaitCommand(t, env, binary, "wait", "--target", "added", "--timeout", "10s")
	check.Contains(t, succeed(t, command(env, binary, "dump", "--target", "added")), "alice")
	succeed(t, command(env, binary, "wait", "--target", "lake", "--timeout", patience.String()))
	succeed(t, command(env, binary, "target", "pause", "added")) // which makes the operator's state
	succeed(t, command(env, binary, "target", "resume", "added"))
	s.stop(t)

	check.Equal(t, rightsOfOthers(t, s.root+"/var/lib/logplayer-lake/all"), []fs.FileMode{0o040, 0o050})
	check.Equal(t, rightsOfOthers(t, s.state()), []fs.FileMode{0})
}

// rightsOfOthers returns the distinct rights that the group and other users have on all that is in a folder.
func rightsOfOthers(t *testing.T, folder string) (rights []fs.FileMode) {
	check.OK(t, filepath.Walk(folder, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			rights = append(rights, info.Mode()&0o077)
		}
		return err
	}))
	slices.Sort(rights)
	return slices.Compact(rights)
}

func TestUnitsRestartAfterTheWatchdog(t *testing.T) {
	for _, file := range []string{"logplayer.service", "logplayer-shard@.service"} {
		t.Run(file, func(t *testing.T) {
			s := newService(t, file, "kv-0")
			s.write("/etc/logplayer/logplayer.yaml", "{listen: '127.0.0.1:0', data: /var/lib/logplayer}")
			s.write("/etc/logplayer/shards/kv-0.env", "LISTEN=127.0.0.1:0")
			s.start(t, file)
			check.OK(t, s.Process.Signal(syscall.SIGABRT))
			<-s.exited
			check.Equal(t, s.values("Restart"), []string{"always"})
			final := strings.Fields(strings.Join(s.values("RestartPreventExitStatus"), " "))
			if code := strconv.Itoa(s.ProcessState.ExitCode()); slices.Contains(final, code) {
				t.Fatalf("the process ended with %s, after which the unit leaves it down", code)
			}
		})
	}
}

func TestShardUnit(t *testing.T) {
	s, addrs, token := newService(t, "logplayer-shard@.service", "kv-0"), freeAddrs(2), rand.Text()
	s.write("/etc/logplayer/shards/secrets/player", token)
	s.write("/etc/logplayer/shards/kv-0.env", "LISTEN="+addrs[0]+"\nOPTIONS=--token-file /run/credentials/logplayer-shard@kv-0.service/secret_player\n")
	s.start(t, "logplayer-shard@kv-0.service")
	_, err := output(command(nil, binary, "dump", "--shard", addrs[0]))
	check.Error(t, err, "needs a token")
	s.expect(t, "WATCHDOG=1")
	s.expect(t, "WATCHDOG=1")

	env := []string{"LOGPLAYER_ADDR=" + addrs[1], "LOGPLAYER_TOKEN=" + token}
	config := fmt.Sprintf("listen: %s\ntargets: [{name: kv-0, url: 'grpc://%s', token: {env: LOGPLAYER_TOKEN}}]", addrs[1], addrs[0])
	start(t, command(env, binary, "serve", "--config", write(t.TempDir()+"/logplayer.yaml", config))).awaitCommand(t, env, binary, "status")
	succeed(t, withInput(transaction, command(env, binary, "append")))
	succeed(t, command(env, binary, "wait", "--timeout", patience.String()))
	check.Contains(t, succeed(t, command(env, binary, "dump", "--shard", addrs[0])), "alice")
	s.stop(t)
}
