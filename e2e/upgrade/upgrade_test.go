//go:build upgrade

package upgrade

import (
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/kafkatest"
)

func TestUpgradeOfTheEmbeddedLog(t *testing.T) {
	t.Parallel()
	s := startReleased(t, "{}")
	s.upgradeUnderWrites(func() {
		s.stop(s.daemon)
		s.writes.awaitCommits()
		s.daemon = s.restart(s.daemon, present)
	})
	s.repairUnderWrites(s.recopy)
	s.repairUnderWrites(s.reseed)
}

// The daemons are replaced one by one, so for a while both versions deliver to the same targets.
func TestRollingUpgradeOnKafka(t *testing.T) {
	t.Parallel()
	cluster, err := kafkatest.Start(t.Context(), t.TempDir(), kafkatest.Options{Brokers: 1, Properties: "group.initial.rebalance.delay.ms=0"})
	check.OK(t, err)
	t.Cleanup(cluster.Stop)
	s := startReleased(t, "{url: 'kafka://"+cluster.Addrs()+"/orders'}")
	s.upgradeUnderWrites(func() {
		s.awaitRole(s.standby, "standby")
		s.standby = s.restart(s.standby, present)
		s.awaitRole(s.standby, "standby")
		s.stop(s.daemon)
		s.awaitRole(s.standby, "writer")
		s.awaitDelivery(released, s.standby)
		s.checkReleasedCannotWrite()
		s.daemon = s.restart(s.daemon, present)
		s.awaitRole(s.daemon, "standby")
		s.stop(s.standby)
	})
	// In this order a reseed is the first to empty what the released version wrote.
	s.repairUnderWrites(s.reseed)
	s.repairUnderWrites(s.recopy)
}

// checkReleasedCannotWrite leaves the released daemon as the only one for a while.
func (s *site) checkReleasedCannotWrite() {
	s.daemon = s.restart(s.daemon, released)
	s.stop(s.standby)
	check.Eventually(s.t, patience, "the released version's refusal", func() bool {
		return strings.Contains(s.daemon.Output(), "cannot write the log") && strings.Contains(s.daemon.Output(), `has format \"2\"`)
	})
	check.Equal(s.t, strings.Contains(s.daemon.Output(), "became the log's writer"), false)
	s.stop(s.daemon)
	s.standby = s.restart(s.standby, present)
	s.awaitRole(s.standby, "writer")
}

// upgradeUnderWrites has the daemon replaced, then replaces the shards, and compares every target.
func (s *site) upgradeUnderWrites(replaceDaemon func()) {
	s.startWrites()
	s.awaitDelivery(released, s.daemon)
	s.runReleasedClients()
	versions := s.unchangedRowVersions()

	// These targets fall behind, so the present code delivers entries that the released version wrote.
	behind := []string{"copy", "kv", "local", "lake-items", "lake-events"}
	for _, name := range behind {
		s.run(released, s.daemon, "target", "pause", name)
	}
	s.writes.awaitCommits()
	replaceDaemon()
	s.awaitRole(s.daemon, "writer")
	for _, name := range behind {
		check.Equal(s.t, s.states(released, s.daemon)["target "+name], "paused")
		s.run(present, s.daemon, "target", "resume", name)
	}
	s.awaitDelivery(released, s.daemon)
	s.runReleasedClients()

	s.kv, s.tally = s.restart(s.kv, present), s.restart(s.tally, present)
	s.awaitDelivery(present, s.daemon)
	s.writes.stop()
	s.compareTargets()
	s.checkNothingWasSentAgain()
	check.Equal(s.t, s.unchangedRowVersions(), versions)
}

// repairUnderWrites damages a target, and expects the remedy to leave every target right.
func (s *site) repairUnderWrites(remedy func()) {
	s.sql("copy", "DELETE FROM items WHERE n = -1; UPDATE countries SET code = 'XX'")
	s.startWrites()
	remedy()
	s.awaitDelivery(present, s.daemon)
	s.writes.stop()
	s.compareTargets()
}

// recopy takes the changelog's step for a Delta table that has money as text.
func (s *site) recopy() {
	s.run(present, s.daemon, "source", "recopy", "shop", "--yes")
	s.run(present, s.daemon, "wait", "--source", "shop", "--target", "copy", "--timeout", "2m")
	s.run(present, s.daemon, "target", "reseed", "lake-prices", "--yes")
}

func (s *site) reseed() {
	for _, name := range []string{"copy", "kv", "local", "lake-items", "lake-visits", "lake-countries"} {
		s.run(present, s.daemon, "target", "reseed", name, "--yes")
	}
}
