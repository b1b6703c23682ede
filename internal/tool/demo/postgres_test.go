package demo

import (
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestTalliesMustAddUpOrEachEqualTheSource(t *testing.T) {
	sharded, everywhere, source := pgbenchTable{"t", "id"}, pgbenchTable{"t", "all"}, checksum{3, 30}
	check.OK(t, sharded.audit(source, []checksum{{1, -5}, {2, 35}}))
	check.OK(t, everywhere.audit(source, []checksum{source, source}))
	for _, shards := range [][]checksum{{{1, -5}, {2, 36}}, {{2, -5}, {2, 35}}, {source, source}} {
		check.Error(t, sharded.audit(source, shards), "mismatch")
	}
	check.Error(t, everywhere.audit(source, []checksum{source, {3, 31}}), "mismatch")
}
