//go:build postgres && conda

package doctor

import (
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/tool/pgserver"
)

// This needs PostgreSQL 17 or later.
func TestSynchronizedStandbySlots(t *testing.T) {
	s := newServer(t)
	s.sql("ALTER ROLE app REPLICATION; GRANT CREATE ON DATABASE postgres TO app; ALTER TABLE a OWNER TO app")
	standby, c := s.standby("-C", "-S", "east"), s.config("app", "a")
	s.fix(c, "warning source shop: synchronized_standby_slots lacks east")
	s.await("SELECT current_setting('synchronized_standby_slots') = 'east'")
	examine(t, c, "ok source shop: synchronized_standby_slots has each standby's slot")

	check.OK(t, standby.Stop(t.Context(), pgserver.Fast))
	s.await("SELECT NOT active FROM pg_replication_slots")
	s.fix(c, "fault source shop: synchronized_standby_slots names east, which no standby is using")
	s.await("SELECT current_setting('synchronized_standby_slots') = ''")
}
