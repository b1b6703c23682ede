//go:build e2e && postgres

package e2e

import (
	"fmt"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
)

func TestWebhookIsReseededFromItsSource(t *testing.T) {
	s, url := newHookSite(t), pgtest.Start(t).URL("postgres")
	pgtest.SQL(t, url, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
	s.configure(fmt.Sprintf("sources: [{name: db, url: %q}]", url), s.hook("hook", "a", ""))
	s.systemctl("start", "logplayer")
	s.must("logplayer wait --source db")
	pgtest.SQL(t, url, "UPDATE t SET id = 2")
	s.must("logplayer wait --source db")
	check.Contains(t, s.must("logplayer target reseed hook --yes && logplayer wait"), "is sent a truncate and all rows")
	pgtest.SQL(t, url, "INSERT INTO t VALUES (3)")
	s.must("logplayer wait --source db")
	var got []string
	for _, e := range s.Events() {
		got = append(got, e.Op+" "+e.Key)
	}
	check.Equal(t, got, []string{"truncate ", "put 1", "delete 1", "put 2", "truncate ", "put 2", "put 3"})
}
