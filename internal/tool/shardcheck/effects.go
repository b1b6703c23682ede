package shardcheck

import (
	"bytes"
	"context"
	"fmt"

	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/scratchlog"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// A reader returns what the shard holds of the made-up records.
type reader func(context.Context) (contents, error)

type contents struct {
	keys   []string // one that a snapshot has twice is here twice
	values map[string][]byte
}

func (h *contents) add(key string, value []byte) {
	if h.values == nil {
		h.values = map[string][]byte{}
	}
	h.keys = append(h.keys, key)
	h.values[key] = value
}

func (c *checker) snapshot(ctx context.Context, take func(*pb.SnapshotResponse) error) error {
	call, err := c.client.Snapshot(ctx, &pb.SnapshotRequest{})
	if err != nil {
		return rpc.Plain(err)
	}
	return rpc.Each(call, take)
}

func (c *checker) readSnapshot(ctx context.Context) (h contents, err error) {
	var first *pb.SnapshotResponse
	err = c.snapshot(ctx, func(part *pb.SnapshotResponse) error {
		if first == nil {
			first = part
		}
		for _, r := range part.GetRecords() {
			h.add(string(r.GetKey()), r.GetValue())
		}
		return nil
	})
	if pos := rpc.ToPosition(first.GetPositions()[c.log]); err == nil && pos != c.at {
		err = fmt.Errorf("its first response has the position %v instead of %v. Read the positions with the records", pos, c.at)
	}
	return h, wrapError("Snapshot", err)
}

func (c *checker) readEach(ctx context.Context) (h contents, err error) {
	for _, r := range c.ledger.Made() {
		response, err := c.client.Get(ctx, &pb.GetRequest{Table: scratchlog.Table, Key: []byte(r.Key)})
		if err != nil {
			return h, wrapError("Get", rpc.Plain(err))
		}
		if response.Value != nil {
			h.add(r.Key, response.GetValue())
		}
	}
	return h, nil
}

// calibrate learns from the first record how much of its effects the shard shows. One that
// derives its values, such as a counter, is checked by its keys.
func (c *checker) calibrate(ctx context.Context, r scratchlog.Record) error {
	if c.read == nil {
		return nil
	}
	h, err := c.read(ctx)
	if err != nil {
		return err
	}
	value, found := h.values[r.Key]
	if !found {
		return fmt.Errorf("key %s of table %q was put and acknowledged, but cannot be read back. "+
			"If the shard does not file records under their keys, use --positions-only", r.Key, scratchlog.Table)
	}
	c.valuesKnown = bytes.Equal(value, r.Value)
	return nil
}

func (c *checker) position(ctx context.Context, log string) (span.Position, error) {
	response, err := c.client.GetPosition(ctx, &pb.GetPositionRequest{LogName: log})
	return rpc.ToPosition(response.GetPosition()), wrapError("GetPosition", rpc.Plain(err))
}

func (c *checker) comparePosition(ctx context.Context, log string, want span.Position) error {
	pos, err := c.position(ctx, log)
	if err == nil && pos != want {
		return fmt.Errorf("the position of log %q reads as %v, but was answered as %v. "+
			"Keep one for each log name, and answer only once it is durable", log, pos, want)
	}
	return err
}

// compare checks the shard against the ledger while no span is in flight. The shard must hold exactly one of each pair
// of competing batches.
func (c *checker) compare(ctx context.Context, competing ...[2]scratchlog.Batch) error {
	if err := c.comparePosition(ctx, c.log, c.at); err != nil || c.read == nil {
		return err
	}
	h, err := c.read(ctx)
	if err != nil {
		return err
	}
	for _, pair := range competing {
		c.ledger.Won(h.keys, pair[0], pair[1])
	}
	if err := c.ledger.Compare(h.keys); err != nil || !c.valuesKnown {
		return err
	}
	for _, r := range c.ledger.Made() {
		if value, found := h.values[r.Key]; found && !bytes.Equal(value, r.Value) {
			return fmt.Errorf("record %s of entry %d was put with %d bytes and reads back as %d other ones. "+
				"Store values whole", r.Key, r.Index, len(r.Value), len(value))
		}
	}
	return nil
}

func wrapError(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}
