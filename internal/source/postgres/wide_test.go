//go:build postgres

package postgres_test

import (
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestManyWideTablesAreFollowed(t *testing.T) {
	r := newRig(t, "SELECT")
	r.start(r.config(r.makeTables(80, 1500)))
	check.OK(t, r.wait(true))
	r.restart()
	r.sql("UPDATE t79 SET column_number_1499 = 7")
	r.same("t0", "t79")
}
