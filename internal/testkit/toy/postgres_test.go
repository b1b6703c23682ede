//go:build postgres

package toy

import (
	"fmt"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	"github.com/logplayer/logplayer/internal/testkit/toy/spool"
)

func TestAPostgresTargetMapsFromLogicalTypes(t *testing.T) {
	r, url := newRig(t), pgtest.Start(t).URL("postgres")
	_, admin := r.start(fmt.Sprintf("sources: [{name: drop, url: 'spool://%s'}]\ntargets: [{name: copy, url: %q}]", r.in, url))
	check.OK(t, spool.Write(r.in, 1, `{"id":9007199254740993}`))
	check.OK(t, r.wait(admin))
	check.Equal(t, pgtest.SQL(t, url, `SELECT id || ' ' || pg_typeof(id) FROM "drop"`), "9007199254740993 bigint")
}
