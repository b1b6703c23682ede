//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/webhooktest"
)

// A hookSite has a daemon whose target is a receiver. The values that it appends count from 0.
type hookSite struct {
	*site
	*webhooktest.Receiver
	sent []string
}

func newHookSite(t *testing.T) *hookSite {
	t.Parallel()
	return &hookSite{site: newSite(t), Receiver: webhooktest.Start(t)}
}

func (s *hookSite) hook(name, path, more string) string {
	return fmt.Sprintf("{name: %s, url: '%s/sesame/%s', secrets: [{file: %s}], %s}", name, s.URL, path, s.SecretFile, more)
}

func (s *hookSite) configure(top string, targets ...string) {
	text := fmt.Sprintf("listen: %s\ndata: data\n%s\ntargets: [%s]\n", s.path("127.0.0.1:7600"), top, strings.Join(targets, ", "))
	check.OK(s.t, os.WriteFile(s.path("/etc/logplayer/logplayer.yaml"), []byte(text), 0o600))
}

// add appends entries with a number of mutations each.
func (s *hookSite) add(entries, size int) {
	var lines []string
	for range entries {
		var mutations []string
		for range size {
			mutations = append(mutations, fmt.Sprintf(`{"table":"t","key":"k","value":%d}`, len(s.sent)))
			s.sent = append(s.sent, strconv.Itoa(len(s.sent)))
		}
		lines = append(lines, "["+strings.Join(mutations, ",")+"]\n")
	}
	check.OK(s.t, os.WriteFile(s.root+"/in.jsonl", []byte(strings.Join(lines, "")), 0o600))
	s.must("logplayer append <in.jsonl")
}

func (s *hookSite) hasAll(repeats int) {
	s.t.Helper()
	s.must("logplayer wait")
	check.Equal(s.t, s.Values(), s.sent)
	check.Equal(s.t, s.Repeats(), repeats)
}

func (s *hookSite) fails(command string, parts ...string) {
	s.t.Helper()
	output, err := s.run(command)
	check.Contains(s.t, output, parts...)
	check.Equal(s.t, err != nil && !strings.Contains(output, "sesame"), true)
}

func TestWebhookThroughKills(t *testing.T) {
	const kills, batch = 6, 40
	s := newHookSite(t)
	s.configure("", s.hook("hook", "a", fmt.Sprint("batch_events: ", batch)))
	daemon := s.service("logplayer")
	s.systemctl("start", "logplayer")
	for kill := range kills {
		s.Answer(func(webhooktest.Request) int { return http.StatusServiceUnavailable })
		s.add(100, 3)
		s.add(1, 500)
		// The kill comes when the receiver has accepted a batch and the daemon cannot know it, or just after an answer.
		left, pid := 3+2*kill, daemon.Pid()
		process := check.Must(os.FindProcess(pid))
		s.Answer(func(webhooktest.Request) int {
			left--
			if left == 0 && kill%2 == 0 {
				_ = process.Kill()
				return 0
			} else if left == 0 {
				time.AfterFunc(time.Duration(kill)*200*time.Microsecond, func() { _ = process.Kill() })
			}
			return http.StatusOK
		})
		check.Eventually(t, time.Minute, "the kill", func() bool { return !daemon.Running() })
		s.Answer(nil)
		s.systemctl("start", "logplayer")
	}
	s.must("logplayer wait")
	check.Equal(t, s.Values(), s.sent)
	t.Logf("%d events, and %d repeats", len(s.sent), s.Repeats())
	check.Equal(t, s.Repeats() > 0 && s.Repeats() <= kills*batch, true)
}

func TestWebhookAndItsOperator(t *testing.T) {
	s := newHookSite(t)
	s.configure("", s.hook("hook", "a", ""), s.hook("other", "other", "tables: [none]"))
	s.systemctl("start", "logplayer")
	s.add(3, 1)
	s.hasAll(0)
	check.Contains(t, s.must("logplayer status; logplayer status --json"), "at least once: hook, other", `"at_least_once":`, s.URL+"/…")
	check.Equal(t, strings.Contains(s.must("logplayer reload"), "hook"), false)
	s.fails("logplayer verify --target hook", "could not check")

	// A wrong address cannot be skipped, and the right one goes on from there, under any name.
	s.Answer(func(r webhooktest.Request) int {
		switch {
		case r.URL.Path == "/sesame/a":
			return http.StatusNotFound
		case slices.ContainsFunc(r.Events, func(e webhooktest.Event) bool { return string(e.Value) == "6" }):
			return http.StatusBadRequest
		}
		return http.StatusOK
	})
	s.add(2, 1)
	s.fails("logplayer wait", "target hook halted: at entry 4", "404 Not Found", "`url`")
	s.fails("logplayer target skip hook 4 --reason try --yes", "not halted on an entry that it rejected")
	s.configure("", s.hook("hook", "b", ""))
	s.must("logplayer reload")
	s.hasAll(0)
	s.configure("", s.hook("renamed", "b", ""))
	s.must("logplayer reload && logplayer target forget hook --yes")
	s.hasAll(0)

	s.add(4, 1)
	s.fails("logplayer wait", "it rejected entry 7: the receiver answered 400", "logplayer target skip renamed 7")
	s.must("logplayer target skip renamed 7 --reason bad --yes")
	s.sent = slices.Delete(s.sent, 6, 7)
	s.hasAll(0)
	s.must("logplayer target seek renamed 7 --yes")
	s.hasAll(2)
	check.Equal(t, strings.Contains(s.must("logplayer status; logplayer status --json; logplayer target audit")+s.service("logplayer").Output(), "sesame"), false)

	s.systemctl("stop", "logplayer")
	requests := s.Requests()
	check.Contains(t, s.must("logplayer doctor --config /etc/logplayer/logplayer.yaml"), "at least once", "it is at index 9")
	check.Equal(t, s.Requests(), requests)
	s.Answer(nil)
	s.systemctl("start", "logplayer")
	s.must("logplayer wait")
	check.Contains(t, s.must("logplayer target reseed renamed --yes"), "with the ids that its events had before")
	s.sent = append(s.sent, "6")
	s.hasAll(10)

	// Once it is forgotten, its name starts afresh.
	s.configure("")
	s.must("logplayer reload && logplayer target forget renamed --yes")
	s.configure("", s.hook("renamed", "c", ""))
	s.must("logplayer reload")
	s.hasAll(19)

	s.configure("log: {url: 'grpc://"+s.path("127.0.0.1:7600")+"'}", s.hook("hook", "a", ""))
	s.fails("logplayer doctor --config /etc/logplayer/logplayer.yaml", "keeps its position in the log, which this daemon only plays")
}

func TestWebhookAfterARestoreAndFromASecondLog(t *testing.T) {
	s := newHookSite(t)
	s.configure("", s.hook("hook", "a", ""))
	s.systemctl("start", "logplayer")
	s.add(2, 1)
	s.hasAll(0)
	s.must("logplayer target pause hook")
	s.add(3, 1)
	s.must("logplayer backup saved && logplayer target resume hook")
	s.add(2, 1)
	s.hasAll(0)
	s.systemctl("stop", "logplayer")
	s.must("rm -r /etc/logplayer/data && logplayer restore saved --data /etc/logplayer/data")
	s.systemctl("start", "logplayer")
	s.must("logplayer target resume hook")
	s.add(2, 1) // at the indexes of the two that were lost
	s.hasAll(3)

	s.systemctl("stop", "logplayer")
	s.must("rm -r /etc/logplayer/data")
	s.configure("log: {name: second}\npool: {first: main}", s.hook("hook", "a", ""))
	s.systemctl("start", "logplayer")
	s.add(2, 1)
	s.hasAll(3)
}

func TestWebhookEmptiesAFullLog(t *testing.T) {
	s := newHookSite(t)
	s.configure("log: {max_bytes: 1MiB}", s.hook("hook", "a", ""))
	s.systemctl("start", "logplayer")
	var down atomic.Bool
	down.Store(true)
	s.Answer(func(webhooktest.Request) int { return map[bool]int{true: 503, false: 200}[down.Load()] })
	appended := make(chan error)
	go func() {
		_, err := s.run(`for i in $(seq 300); do printf '{"table":"t","key":"%s","value":"%010000d"}\n' $i 0; done | logplayer append`)
		appended <- err
	}()
	s.awaitStatus("the log is full")
	down.Store(false)
	check.OK(t, <-appended)
	s.must("logplayer wait")
	check.Equal(t, []int{len(s.Events()), s.Repeats()}, []int{300, 0})
}

// pageBlocks returns the fenced blocks of a page, as they read on the site.
func (s *site) pageBlocks(page string) (blocks []string) {
	for _, m := range fenced.FindAllStringSubmatch(string(check.Must(os.ReadFile("../docs/"+page))), -1) {
		blocks = append(blocks, s.path(m[2]))
	}
	return blocks
}

// serveAsTyped starts the daemon with a page's command, on the site's port.
func (s *site) serveAsTyped(command string) {
	daemon := proc.New("sh", "-c", fmt.Sprintf(`cd %s && exec bin/%s "$@"`, s.root, strings.Trim(command, " &\n")), "sh")
	daemon.Addr, s.services["logplayer"] = s.services["logplayer"].Addr, daemon
	s.t.Cleanup(daemon.Kill)
	check.OK(s.t, daemon.Start(s.t.Context()))
}

func TestWebhookPage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.stands("8080", strings.TrimPrefix(check.Must(proc.FreeAddrs(1))[0], "127.0.0.1:"))
	blocks := s.pageBlocks("webhook.md")
	check.OK(t, os.WriteFile(s.root+"/receiver.py", []byte(blocks[0]), 0o600))
	check.OK(t, os.WriteFile(s.root+"/logplayer.yaml", []byte(blocks[1]), 0o600))
	setup := strings.Split(blocks[2], "\n")
	s.must(setup[0])
	receiver := exec.Command("sh", "-c", "exec "+check.Must(filepath.Abs("../.tools/venv/bin"))+"/"+strings.TrimSuffix(setup[1], "&")+">printed")
	receiver.Dir, receiver.SysProcAttr = s.root, proc.ChildAttributes()
	check.OK(t, receiver.Start())
	t.Cleanup(func() { _ = receiver.Process.Kill(); _ = receiver.Wait() })
	s.serveAsTyped(setup[2])
	s.must("set -e\n" + blocks[3])
	check.Equal(t, s.must("cat printed"), "put users {'plan': 'pro'}\n")
}
