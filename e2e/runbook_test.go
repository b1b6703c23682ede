//go:build e2e && postgres

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/securetest"
	"github.com/logplayer/logplayer/span"
)

// incidents bring about what each procedure of the runbook is for, and have it followed.
var incidents = map[string]func(*site){
	"A shard is down": func(s *site) {
		s.start()
		s.services["kv-1"].Kill()
		s.awaitStatus("kv-1 suspended")
		s.follow("A shard is down")
	},
	"A target is behind": func(s *site) {
		s.start("limits:", "limits:\n  recovery_bytes_per_second: 64KiB")
		s.services["kv-1"].Kill()
		s.bulk(8 << 20)
		s.systemctl("start", "logplayer-shard@kv-1")
		s.awaitStatus("kv-1 +recovering")
		s.follow("A target is behind")
	},
	"An entry was rejected": func(s *site) {
		s.start()
		s.append(span.Put("accounts", []byte("total"), []byte(`"many"`)).InPartition(1))
		s.stands("42", fmt.Sprint(s.append(span.Add("accounts", []byte("total"), 1).InPartition(1))))
		s.awaitStatus("kv-1 halted")
		s.follow("An entry was rejected")
	},
	"A target is halted": func(s *site) {
		s.start()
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
		s.start()
		s.stopLoad()
		check.OK(s.t, unix.Prlimit(s.services["logplayer"].Pid(), unix.RLIMIT_FSIZE, &unix.Rlimit{}, nil))
		output, _ := s.run(`echo '{"table":"t","value":1}' | logplayer append`)
		check.Contains(s.t, output, "file too large")
		s.follow("The log takes no appends")
		s.startLoad()
	},
	"A shard's disk is lost": func(s *site) {
		s.start("10GiB", "8MiB")
		s.bulk(16 << 20) // so that only a backup will do
		s.must("logplayer wait")
		s.follow("A shard's disk is lost")
		s.advance()
		s.services["kv-1"].Kill()
		s.must("rm -r /var/lib/logplayer-shard/kv-1 && ! logplayer read --from 1")
		s.follow("After the loss")
	},
	"The log was restored": func(s *site) {
		s.start()
		s.stopLoad()
		s.follow("The log was restored")
		s.append(span.Put("lost", nil, nil).InAllPartitions())
		s.must("logplayer wait")
		s.services["logplayer"].Kill()
		s.must("rm -r /var/lib/logplayer")
		s.follow("After the restore")
		s.startLoad()
	},
	"The daemon is down": func(s *site) {
		s.start()
		s.services["logplayer"].Kill()
		s.follow("The daemon is down")
	},
	"A reload was refused": func(s *site) {
		s.start()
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
		s.start("# tls:", "tls:")
		s.follow("A certificate is ending")
		check.Equal(s.t, strings.Contains(s.must("logplayer status"), "certificate"), false)
	},
	"A limit is reached": func(s *site) {
		s.start("streams: 4096", "streams: 1")
		s.follow("A limit is reached")
	},
	"A drain did not finish": func(s *site) {
		s.start()
		s.services["kv-1"].Kill()
		s.advance()
		s.stopLoad()
		s.services["logplayer"].Kill()
		s.follow("A drain did not finish")
		s.startLoad()
	},
	"Upgrading": func(s *site) {
		s.start()
		s.follow("Upgrading")
		check.Contains(s.t, s.services["logplayer"].Output(), "version="+laterVersion)
	},
	"From 2 shards to 3": func(s *site) {
		s.start()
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
			if s.load != nil { // those with PostgreSQL check for themselves
				s.checkCounts()
			}
		})
	}
	if !t.Failed() && !strings.Contains(strings.Join(os.Args, " "), "Runbook/") {
		check.Equal(t, unfollowed, map[string][]block{})
	}
}

// fillLog stops kv-1, and appends until the log is full.
func (s *site) fillLog() {
	s.start("10GiB", "1MiB")
	s.stopLoad()
	s.must("logplayer wait")
	s.services["kv-1"].Kill()
	output, _ := s.run(`yes '{"table":"bulk","key":"k","value":1}' | logplayer append`)
	check.Contains(s.t, output, "the log is full", `"kv-1"`, "logplayer target forget kv-1")
	check.Contains(s.t, s.must("logplayer status"), "the log is full")
}
