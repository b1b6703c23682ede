//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

// A site is a machine as the runbook describes it, within one folder and on free ports. It stands
// in for sudo, systemctl and apt; every other command runs as it is typed.
type site struct {
	t        *testing.T
	root     string
	services map[string]*proc.Server
	shards   []string // that together have every key
	meanings []string // pairs of what the runbook says and what that is here
	edits    []string // of the package's config
	ca       string
	followed []string
	traffic
}

const laterVersion = "v99.0.0"

func newSite(t *testing.T) *site {
	s := &site{t: t, root: check.Must(os.MkdirTemp("", "site-")), services: map[string]*proc.Server{}, shards: []string{"kv-0", "kv-1"}}
	t.Cleanup(func() { check.OK(t, os.RemoveAll(s.root)) })
	for _, top := range []string{"/etc/", "/var/"} {
		s.stands(top, s.root+top)
	}
	s.stands(" -o logplayer", "")
	s.stands("| sudo ", "| ")
	s.stands("127.0.0.1:7601", "127.0.0.1:0")
	s.must("mkdir -p bin /etc/logplayer/tls /etc/logplayer/shards && ln -s " + binary + " bin/logplayer")
	for _, port := range []int{7600, 7700, 7701, 7710, 7711, 7712} {
		free := check.Must(net.Listen("tcp", "127.0.0.1:0"))
		defer free.Close()
		s.stands(fmt.Sprint("127.0.0.1:", port), free.Addr().String())
	}
	s.must("echo LISTEN=127.0.0.1:7700 >/etc/logplayer/shards/kv-0.env; echo LISTEN=127.0.0.1:7701 >/etc/logplayer/shards/kv-1.env")
	for _, name := range []string{"logplayer", "kv-0", "kv-1"} {
		s.service(name)
	}
	return s
}

// service returns the process that the package's unit of that name would run.
func (s *site) service(name string) *proc.Server {
	if s.services[name] == nil {
		args, addr := "serve --config /etc/logplayer/logplayer.yaml", s.path("127.0.0.1:7600")
		if name != "logplayer" {
			args, addr = "shard --data /var/lib/logplayer-shard/"+name, s.must(". /etc/logplayer/shards/"+name+".env && printf $LISTEN")
		}
		server := proc.New(strings.Fields(s.root + "/bin/logplayer " + s.path(args))...)
		server.Addr, s.services[name] = addr, server
		s.t.Cleanup(server.Kill)
	}
	return s.services[name]
}

func (s *site) stands(said, here string) { s.meanings = append(s.meanings, said, here) }

// path returns the runbook's text as it reads on this site.
func (s *site) path(text string) string { return strings.NewReplacer(s.meanings...).Replace(text) }

// writeTargets writes the package's config, with the site's edits and a list of targets.
func (s *site) writeTargets(targets string) {
	packaged := string(check.Must(os.ReadFile("../deploy/systemd/logplayer.yaml")))
	text := s.path(strings.NewReplacer(s.edits...).Replace(packaged) + targets)
	check.OK(s.t, os.WriteFile(s.path("/etc/logplayer/logplayer.yaml"), []byte(text), 0o600))
}

// start brings up the daemon and two shards, under load. Edits are pairs of old and new text.
func (s *site) start(edits ...string) {
	s.edits = edits
	s.writeTargets(`targets:
  - {name: kv-0, url: "grpc://127.0.0.1:7700", partition: 0/2}
  - {name: kv-1, url: "grpc://127.0.0.1:7701", partition: 1/2}
`)
	s.systemctl("start", "logplayer-shard@kv-0", "logplayer-shard@kv-1", "logplayer")
	s.startLoad()
	s.must("logplayer wait")
}

var sudo = regexp.MustCompile(`^sudo (-u logplayer )?`)

func (s *site) run(command string) (string, error) {
	command = s.path(strings.NewReplacer("enable --now", "start", "disable --now", "stop").Replace(sudo.ReplaceAllString(command, "")))
	switch words := strings.Fields(command); words[0] {
	case "systemctl":
		s.systemctl(words[1], words[2:]...)
		return "", nil
	case "apt":
		s.upgrade()
		return "", nil
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-c", command)
	cmd.Dir, cmd.WaitDelay = s.root, time.Second
	cmd.Env = append(os.Environ(), "PATH="+s.root+"/bin:"+os.Getenv("PATH"), "LOGPLAYER_ADDR="+s.path("127.0.0.1:7600"), "LOGPLAYER_TLS_CA="+s.ca)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (s *site) must(command string) string {
	s.t.Helper()
	output, err := s.run(command)
	if err != nil {
		s.t.Fatalf("$ %s\n%s\nended with: %v", command, output, err)
	}
	return output
}

func (s *site) awaitStatus(pattern string) {
	s.t.Helper()
	var shown string
	defer func() {
		if s.t.Failed() {
			s.t.Log(shown)
		}
	}()
	check.Eventually(s.t, time.Minute, pattern, func() bool {
		shown = s.must("logplayer status")
		return regexp.MustCompile(pattern).MatchString(shown)
	})
}

func (s *site) systemctl(verb string, units ...string) {
	for _, unit := range units {
		server := s.service(strings.TrimPrefix(unit, "logplayer-shard@"))
		switch verb {
		case "reload":
			server.Signal(syscall.SIGHUP)
		case "stop":
			if server.Running() {
				check.OK(s.t, server.Stop(s.t.Context()))
			}
		case "start":
			check.OK(s.t, server.Start(s.t.Context()))
		case "restart":
			s.systemctl("stop", unit)
			s.systemctl("start", unit)
		default:
			s.t.Fatalf("systemctl %s is not known here", verb)
		}
	}
}

// upgrade does as the package does: it replaces the binary, and restarts what is running.
func (s *site) upgrade() {
	check.OK(s.t, os.Remove(s.root+"/bin/logplayer"))
	build := exec.Command("go", "build", "-o", s.root+"/bin/logplayer", "-ldflags",
		"-X github.com/logplayer/logplayer/internal/base/version.stamp="+laterVersion, "../cmd/logplayer")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	check.OK(s.t, build.Run())
	for name, server := range s.services {
		if server.Running() {
			s.systemctl("restart", name)
		}
	}
}
