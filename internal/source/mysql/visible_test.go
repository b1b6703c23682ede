//go:build mysql

package mysql

import (
	"fmt"
	"slices"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
)

// A session that names its next GTID owns it, as one does in the midst of a commit.
func TestATransactionIsAwaitedWhateverElseIsCommitting(t *testing.T) {
	if mysqltest.IsMariaDB() { // which has no such list, and tells a snapshot's position
		return
	}
	started := mysqltest.Start(t)
	c := &server{Conn: check.Must(started.Connect(t.Context()))}
	defer c.Close()
	var before []string
	for i, uuid := range []string{"11111111", "11111111", "22222222", "00000000"} {
		owner := check.Must(started.Connect(t.Context()))
		defer owner.Close()
		mysqltest.On(t, owner, fmt.Sprintf("SET gtid_next = '%s-1111-1111-1111-111111111111:%d'", uuid, 10+i))
		now, _, err := c.committing(t.Context())
		check.OK(t, err)
		check.Equal(t, len(now), i+1)
		for _, gtid := range before {
			check.Equal(t, slices.Contains(now, gtid), true)
		}
		before = now
	}
	check.Equal(t, check.Must(c.settled(t.Context())).File, "")
}
