//go:build postgres && conda

package postgres_test

import (
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	"github.com/logplayer/logplayer/internal/tool/pgserver"
)

// This needs PostgreSQL 17 or later.
func TestPromotionWithAFailoverSlotLosesAndRepeatsNothing(t *testing.T) {
	r := newRig(t, bag+fill(2))
	standby := r.standby("hot_standby_feedback = on", "sync_replication_slots = on")
	r.sql("ALTER SYSTEM SET synchronized_standby_slots = 'standby'")
	r.sql("SELECT pg_reload_conf()")
	r.follow("tables: [bag]")
	check.Eventually(t, patience, "the slot to reach the standby", func() bool {
		r.sql(fill(1) + "SELECT pg_log_standby_snapshot()")
		return pgtest.SQL(t, standby.URL("postgres"), "SELECT synced AND NOT temporary FROM pg_replication_slots") == "t"
	})
	r.sql(fill(5))
	r.changes()
	check.OK(t, r.server.Stop(t.Context(), pgserver.Immediate))
	r.promote(standby)
	check.Equal(t, len(r.changes()), 1) // no copy: only what was written on the new primary
	r.same("bag")
}
