//go:build postgres

package postgres_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

// makeTables makes tables of one row each, and returns the source's key that lists them.
func (r *rig) makeTables(tables, columns int) string {
	var names, definitions []string
	for i := range columns {
		definitions = append(definitions, fmt.Sprintf(", column_number_%d int", i))
	}
	conn := r.session()
	for i := range tables {
		names = append(names, fmt.Sprint("t", i))
		check.OK(r, conn.Exec(r.Context(), fmt.Sprintf("CREATE TABLE t%d (id int PRIMARY KEY%s); INSERT INTO t%[1]d VALUES (1)", i, strings.Join(definitions, ""))).Close())
	}
	return "tables: [" + strings.Join(names, ", ") + "]"
}

func TestLogGrowsInProportionToTheTables(t *testing.T) {
	r := newRig(t, "SELECT")
	all := r.makeTables(500, 1)
	bytesAfter := func(tables string) uint64 {
		r.reload(r.config(tables))
		check.OK(t, r.wait(false))
		return r.status().GetLog().GetStorage().GetBytes()
	}
	r.follow("tables: [t0]")
	tenth, _, _ := strings.Cut(all, ", t50,")
	few, many := bytesAfter(tenth+"]"), bytesAfter(all)
	if many > 12*few {
		t.Fatalf("50 tables take %d bytes of log, and 500 take %d", few, many)
	}
	r.sameNow("t0", "t499")
}
