package demo

import (
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func TestAuditFindsEveryKindOfMismatch(t *testing.T) {
	ledger := map[string]int64{"a": 5, "b": -5}
	record := func(key, value string) *pb.Record { return &pb.Record{Key: []byte(key), Value: []byte(value)} }
	a, b := record("a", "5"), record("b", "-5")
	check.OK(t, audit(ledger, []*pb.Record{b, a}))
	for _, records := range [][]*pb.Record{{a}, {a, a}, {a, b, record("c", "0")}, {a, record("b", "-10")}} {
		check.Error(t, audit(ledger, records), "mismatch")
	}
}
