//go:build mysql

package mysql

import (
	"slices"
	"testing"

	"github.com/logplayer/logplayer/internal/driver/mysql/binlog"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
)

const firstUUID, secondUUID = "11111111-1111-1111-1111-111111111111", "2222aaaa-1111-1111-1111-111111111111"

var owned = []string{firstUUID + ":5", firstUUID + ":6", secondUUID + ":7", secondUUID + ":tag1:8"}

func TestEachOwnedGTIDIsToldApart(t *testing.T) {
	check.Equal(t, ownedGTIDs(""), nil)
	check.Equal(t, ownedGTIDs(firstUUID+":5#9:6#8"+secondUUID+":7#11"+secondUUID+":tag1:8#10"), owned)
	if !mysqltest.IsMariaDB() { // which has no such list
		checkOwnedOnAServer(t)
	}
}

// A session that names its next GTID owns it, as one does in the midst of a commit.
func checkOwnedOnAServer(t *testing.T) {
	started := mysqltest.Start(t)
	c := &server{Conn: check.Must(started.Connect(t.Context()))}
	defer c.Close()
	for i, gtid := range owned {
		owner := check.Must(started.Connect(t.Context()))
		t.Cleanup(owner.Close)
		mysqltest.On(t, owner, "SET gtid_next = '"+gtid+"'")
		now, _, err := c.committing(t.Context())
		check.OK(t, err)
		slices.Sort(now)
		check.Equal(t, now, owned[:i+1])
	}
	check.Equal(t, check.Must(c.settled(t.Context())).File, "")
	want := check.Must(binlog.ParseGTIDs(firstUUID + ":5-6," + secondUUID + ":7:tag1:8"))
	check.Equal(t, check.Must(c.present(t.Context())).GTIDs.String(), want.String())
}
