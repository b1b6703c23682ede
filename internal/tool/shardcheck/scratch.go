package shardcheck

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/scratchlog"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// checkScratch refuses a shard that has any data other than that of earlier runs, and chooses how to read records back.
// It writes nothing.
func (c *checker) checkScratch(ctx context.Context) error {
	for _, log := range []string{txlog.DefaultName, c.log} {
		response, err := c.client.GetPosition(ctx, &pb.GetPositionRequest{LogName: log})
		if err != nil {
			return fmt.Errorf("GetPosition at %s failed: %w. Start the shard, and give its address and not the daemon's", c.Addr, rpc.Plain(err))
		}
		if !rpc.ToPosition(response.GetPosition()).IsEmpty() {
			return c.notScratch("a position in log %q", log)
		}
		c.features = response.GetFeatures()
	}
	c.script = c.ledger.Script(span.Abilities{Merges: c.offers(pb.Feature_FEATURE_MERGE), Migrates: c.offers(pb.Feature_FEATURE_MIGRATE)})
	hasSnapshot := c.offers(pb.Feature_FEATURE_SNAPSHOT)
	switch {
	case c.PositionsOnly:
	case hasSnapshot:
		c.read = c.readSnapshot
	case c.offers(pb.Feature_FEATURE_GET):
		c.read = c.readEach
	}
	if !hasSnapshot {
		return nil
	}
	return c.snapshot(ctx, func(part *pb.SnapshotResponse) error {
		for log := range part.GetPositions() {
			if !strings.HasPrefix(log, logPrefix) {
				return c.notScratch("a position in log %q", log)
			}
		}
		for _, r := range part.GetRecords() {
			if !scratchlog.IsTable(r.GetTable()) {
				return c.notScratch("records in table %q", r.GetTable())
			}
		}
		return nil
	})
}

func (c *checker) offers(f pb.Feature) bool { return slices.Contains(c.features, f) }

func (c *checker) notScratch(what, name string) error {
	return fmt.Errorf("the shard at %s already has %s. The checks write made-up records and cannot remove them, "+
		"so run them on a shard with an empty store", c.Addr, fmt.Sprintf(what, name))
}
