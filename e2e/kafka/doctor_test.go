//go:build kafka

package kafka

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

// doctor returns what that command says of a config with no target, and whether it found no fault.
func (s *site) doctor(log string) (output string, passed bool) {
	output, err := run("", "doctor", "--config", s.config(log, "listen: 127.0.0.1:0"))
	return output, err == nil
}

// awaitFault waits, since brokers hear of a change one after another.
func (s *site) awaitFault(log, text string) {
	s.Helper()
	check.Eventually(s, patience, "the fault: "+text, func() bool {
		output, passed := s.doctor(log)
		return !passed && strings.Contains(output, text)
	})
}

func TestDoctorNamesARightThatTheWriterLacks(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		operation kadm.ACLOperation
		resource  func(*kadm.ACLBuilder, ...string) *kadm.ACLBuilder
		name      string
		fault     string
	}{
		{kadm.OpWrite, (*kadm.ACLBuilder).Topics, "TOPIC", "may not write topic TOPIC"},
		{kadm.OpWrite, (*kadm.ACLBuilder).Topics, "TOPIC-state", "may not write topic TOPIC-state"},
		{kadm.OpRead, (*kadm.ACLBuilder).Topics, "TOPIC", "may not read topic TOPIC"},
		{kadm.OpRead, (*kadm.ACLBuilder).Groups, "logplayer-TOPIC", "cannot use the group logplayer-TOPIC"},
		{kadm.OpWrite, (*kadm.ACLBuilder).TransactionalIDs, "logplayer-TOPIC", "cannot use the transactional id logplayer-TOPIC"},
	} {
		s := newSite(t)
		d := s.start("", "").becomes("writer")
		if output, passed := s.doctor(""); !passed {
			t.Fatal(output)
		}
		s.add(s.producer("", d), 1)
		check.Equal(t, strings.Count(d.Output(), "became the log's writer"), 1)
		d.Kill()

		name := strings.ReplaceAll(c.name, "TOPIC", s.topic)
		check.Must(cluster.Admin.CreateACLs(t.Context(), c.resource(kadm.NewACLs(), name).ResourcePatternType(kadm.ACLPatternLiteral).Allow("User:*").Operations(kadm.OpAll)))
		check.Must(cluster.Admin.CreateACLs(t.Context(), c.resource(kadm.NewACLs(), name).ResourcePatternType(kadm.ACLPatternLiteral).Deny("User:*").Operations(c.operation)))
		s.awaitFault("", strings.ReplaceAll(c.fault, "TOPIC", s.topic))
		_, playerPassed := s.doctor("writer: false,")
		check.Equal(t, playerPassed, !strings.Contains(c.fault, "may not read"))
	}
}

func TestDoctorAsksWhetherTheTopicsCanBeMade(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	output, _ := s.doctor("")
	check.Contains(t, output, "its writer will make it with 3 replicas")
	s.awaitFault("replicas: 4,", "with 4 replicas")
	s.awaitFault("writer: false,", "does not exist")
	check.Equal(t, check.Must(cluster.Admin.ListTopics(t.Context())).Has(s.topic), false)
}

func TestDoctorExaminesTheStateTopicAndEverySeed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	d := s.start("", "")
	s.add(s.producer("", d), 1)
	d.Kill()
	down := check.Must(proc.FreeAddrs(1))[0]
	s.set(s.topic+"-state", "max.message.bytes", "100000")
	check.Eventually(t, patience, "both warnings", func() bool {
		output, _ := s.doctor("url: 'kafka://" + down + "," + cluster.Addrs() + "/" + s.topic + "',")
		return strings.Contains(output, "no broker answers at "+down) && strings.Contains(output, "-state limits a schema or a source's state to 97 KiB")
	})
	check.Must(cluster.Admin.DeleteTopic(t.Context(), s.topic+"-state"))
	s.awaitFault("", "-state does not account for")
}
