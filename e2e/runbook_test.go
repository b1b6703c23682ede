//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/logplayer/logplayer/internal/check"
	"github.com/logplayer/logplayer/internal/secure/securetest"
	"github.com/logplayer/logplayer/span"
)

// incidents bring about what each procedure of the runbook is for, and have it followed.
var incidents = map[string]func(*site){
	"A shard is down": func(s *site) {
		s.start("")
		s.services["kv-1"].Kill()
		s.awaitStatus("kv-1 suspended")
		s.follow("A shard is down")
	},
	"A target is behind": func(s *site) {
		s.start("limits:\n  recovery_bytes_per_second: 64KiB\n")
		s.services["kv-1"].Kill()
		s.bulk(8 << 20)
		s.systemctl("start", "logplayer-shard@kv-1")
		s.awaitStatus("kv-1 +recovering")
		s.follow("A target is behind")
	},
	"An entry was rejected": func(s *site) {
		s.start("")
		s.append(span.Put("accounts", []byte("total"), []byte(`"many"`)).InPartition(1))
		s.stands("42", fmt.Sprint(s.append(span.Add("accounts", []byte("total"), 1).InPartition(1))))
		s.awaitStatus("kv-1 halted")
		s.follow("An entry was rejected")
	},
	"A target is halted": func(s *site) {
		s.start("")
		s.must(`sed -i 's|partition: 1/2|partition: 1/2, tables: [counts]|' /etc/logplayer/logplayer.yaml && logplayer reload`)
		s.awaitStatus("kv-1 halted")
		s.follow("A target is halted")
	},
	"The log is full": func(s *site) {
		s.fillLog()
		s.follow("The log is full")
		s.systemctl("start", "logplayer-shard@kv-1")
		s.startLoad()
	},
	"Giving up a hold": func(s *site) {
		s.fillLog()
		s.follow("Giving up a hold", func() { s.bulk(2 << 20) })
		s.startLoad()
	},
	"The log takes no appends": func(s *site) {
		s.start("")
		s.stopLoad()
		check.OK(s.t, unix.Prlimit(s.services["logplayer"].Pid(), unix.RLIMIT_FSIZE, &unix.Rlimit{}, nil))
		output, _ := s.run(`echo '{"table":"t","value":1}' | logplayer append`)
		check.Contains(s.t, output, "file too large")
		s.follow("The log takes no appends")
		s.startLoad()
	},
	"A shard's disk is lost": func(s *site) {
		s.start("log: {max_bytes: 8MiB}\n")
		s.bulk(16 << 20) // so that only a backup will do
		s.must("logplayer wait")
		s.follow("A shard's disk is lost")
		s.advance()
		s.services["kv-1"].Kill()
		s.must("rm -r /var/lib/logplayer-shard/kv-1/* && ! logplayer read --from 1")
		s.follow("After the loss")
	},
	"The log was restored": func(s *site) {
		s.start("")
		s.stopLoad()
		s.follow("The log was restored")
		s.append(span.Put("lost", nil, nil).InAllPartitions())
		s.must("logplayer wait")
		s.services["logplayer"].Kill()
		s.must("rm -r /var/lib/logplayer/*")
		s.follow("After the restore")
		s.startLoad()
	},
	"The daemon is down": func(s *site) {
		s.start("")
		s.services["logplayer"].Kill()
		s.follow("The daemon is down")
	},
	"A reload was refused": func(s *site) {
		s.start("")
		s.must("sed -i s/partition/partiton/ /etc/logplayer/logplayer.yaml")
		s.systemctl("reload", "logplayer")
		s.awaitStatus("reload was refused")
		s.advance()
		s.follow("A reload was refused")
		check.Equal(s.t, strings.Contains(s.must("logplayer status"), "refused"), false)
	},
	"A certificate is ending": func(s *site) {
		ca := securetest.NewAuthority(s.path("/etc/logplayer/tls/ca"))
		ca.Issue(s.path("/etc/logplayer/tls/server"), "logplayer", time.Hour)
		ca.Issue(s.root+"/new", "logplayer", 365*24*time.Hour)
		s.ca = s.path("/etc/logplayer/tls/ca.crt")
		s.start("tls: {cert: tls/server.crt, key: tls/server.key}\n")
		s.follow("A certificate is ending")
		check.Equal(s.t, strings.Contains(s.must("logplayer status"), "certificate"), false)
	},
	"A limit is reached": func(s *site) {
		s.start("limits:\n  streams: 1\n")
		s.follow("A limit is reached")
	},
	"Upgrading": func(s *site) {
		s.start("")
		s.follow("Upgrading")
		check.Contains(s.t, s.services["logplayer"].Output(), "version="+laterVersion)
	},
	"From 2 shards to 3": func(s *site) {
		s.start("")
		s.bulk(4 << 20)
		s.follow("From 2 shards to 3")
		s.shards = []string{"new-0", "new-1", "new-2"}
		check.Equal(s.t, strings.Contains(s.must("logplayer status --json"), `"kv-`), false)
	},
}

// TestRunbook types the runbook's commands under load, and then counts what each shard holds.
func TestRunbook(t *testing.T) {
	unfollowed := procedures()
	for name, incident := range incidents {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			defer func() {
				for _, heading := range s.followed {
					delete(unfollowed, heading)
				}
			}()
			incident(s)
			s.checkCounts()
		})
	}
	if !t.Failed() && !strings.Contains(strings.Join(os.Args, " "), "Runbook/") {
		check.Equal(t, unfollowed, map[string][]block{})
	}
}

// fillLog stops kv-1, and appends until the log is full.
func (s *site) fillLog() {
	s.start("log:\n  max_bytes: 1MiB\n")
	s.stopLoad()
	s.must("logplayer wait")
	s.services["kv-1"].Kill()
	output, _ := s.run(`yes '{"table":"bulk","key":"k","value":1}' | logplayer append`)
	check.Contains(s.t, output, "the log is full", `"kv-1"`, "logplayer target forget kv-1")
	check.Contains(s.t, s.must("logplayer status"), "the log is full")
}

// A block is a fenced one: the whole config, or commands with some lines of their output.
type block struct{ language, text string }

var (
	heading = regexp.MustCompile(`(?m)^##+ (.*)\n`)
	fenced  = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")
)

func procedures() map[string][]block {
	page := string(check.Must(os.ReadFile("../docs/runbook.md")))
	all, bodies := map[string][]block{}, heading.Split(page, -1)[1:]
	for i, h := range heading.FindAllStringSubmatch(page, -1) {
		for _, m := range fenced.FindAllStringSubmatch(bodies[i], -1) {
			all[h[1]] = append(all[h[1]], block{m[1], m[2]})
		}
	}
	return all
}

// follow does what stands under a heading. Between its blocks it calls the functions, while there are any.
func (s *site) follow(heading string, between ...func()) {
	blocks := procedures()[heading]
	check.Equal(s.t, len(blocks) > 0, true)
	s.followed = append(s.followed, heading)
	for i, b := range blocks {
		if b.language == "yaml" {
			s.writeConfig(b.text)
			continue
		}
		for _, step := range strings.Split("\n"+b.text, "\n$ ")[1:] {
			command, shown, _ := strings.Cut(strings.TrimSpace(step), "\n")
			s.typeIn(command, shown)
		}
		if i < len(between) {
			between[i]()
		}
	}
}

// typeIn expects a failure if the page shows one, and each line that it shows, in order.
func (s *site) typeIn(command, shown string) {
	output, err := s.run(command)
	if (err != nil) != strings.HasPrefix(shown, "logplayer: ") {
		s.t.Fatalf("$ %s\n%s\nended with: %v", command, output, err)
	}
	pattern := strings.NewReplacer("…", ".*", "\n", "\n(?:.*\n)*").Replace(regexp.QuoteMeta(s.path(shown)))
	if shown != "" && !regexp.MustCompile("(?m)^"+pattern+"$").MatchString(output) {
		s.t.Fatalf("$ %s\n%s\nbut the runbook shows:\n%s", command, output, shown)
	}
}
