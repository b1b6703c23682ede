//go:build e2e && postgres

package e2e

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

var shownCommand = regexp.MustCompile(`(?m): (logplayer .*?)(?:[.,;] |$)`)

// pasteAll pastes each command that status shows, where only its own flags can lead it to the daemon.
// Then it goes ahead with the one that has the given words.
func (s *site) pasteAll(problem, chosen string) {
	s.t.Helper()
	const elsewhere = "env LOGPLAYER_ADDR=unset "
	s.awaitStatus(problem)
	shown, goAhead := s.must(elsewhere+"logplayer status --addr 127.0.0.1:7600"), ""
	for _, m := range shownCommand.FindAllStringSubmatch(shown, -1) {
		command := elsewhere + m[1]
		output, err := s.run(command)
		if err != nil {
			check.Contains(s.t, output, "If you go ahead", "add --yes")
			check.Contains(s.t, shown, "only previews that, until you add --yes")
			command += " --yes"
		} else {
			command = "true"
		}
		if strings.Contains(output, "--reason") {
			command += " --reason because"
		}
		if strings.Contains(m[1], chosen) {
			goAhead = command
		}
	}
	if goAhead == "" {
		s.t.Fatalf("status shows no command with %q:\n%s", chosen, shown)
	}
	s.must(goAhead)
	check.Eventually(s.t, time.Minute, "the end of: "+problem, func() bool { return !regexp.MustCompile(problem).MatchString(s.must("logplayer status")) })
}

func TestCommandsThatStatusShowsWorkWhenPasted(t *testing.T) {
	t.Run("targets", func(t *testing.T) {
		s := newSite(t)
		s.start()
		s.stopLoad()
		s.must("logplayer target pause kv-0")
		s.pasteAll("kv-0 paused", "resume")
		s.must(`sed -i 's|partition: 1/2|partition: 1/2, tables: [counts, accounts]|' /etc/logplayer/logplayer.yaml && logplayer reload`)
		s.pasteAll("kv-1 halted", "reseed")
		s.must(`sed -i 's|counts, accounts|accounts|' /etc/logplayer/logplayer.yaml && logplayer reload`)
		s.pasteAll("kv-1 halted", "seek")
		s.append(span.Put("accounts", []byte("total"), []byte(`"many"`)).InPartition(1))
		s.append(span.Add("accounts", []byte("total"), 1).InPartition(1))
		s.pasteAll("kv-1 halted", "skip")
		s.must("logplayer wait && logplayer status --check")
	})
	t.Run("a full log", func(t *testing.T) {
		s := newSite(t)
		s.fillLog()
		s.pasteAll("the log is full", "forget")
	})
	t.Run("a source", func(t *testing.T) {
		s := newShop(t)
		s.must("logplayer wait --source shop")
		s.diverge()
		s.pasteAll("diverged", "recopy")
		s.must("logplayer wait --source shop && logplayer source drop shop --yes")
		s.pasteAll("dropped", "recopy")
		s.must("logplayer wait --source shop && logplayer verify && logplayer status --check")
	})
}
