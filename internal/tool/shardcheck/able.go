package shardcheck

import (
	"context"
	"fmt"

	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/scratchlog"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// These checks are for a shard that says that it merges or migrates.

func (c *checker) runStage(ctx context.Context, stage scratchlog.Stage) error {
	for _, step := range stage.Steps {
		// Each step has a stream of its own, since a restart ends one.
		err := c.withPlayer(ctx, c.log, func(p *player) error { return c.deliverStep(ctx, p, step) })
		if err == nil && step.DuringCopy && c.Restart != nil {
			err = c.restart(ctx)
		}
		if err == nil {
			err = c.comparePosition(ctx, c.log, c.at)
		}
		if err == nil && c.read != nil {
			err = step.Compare(func(table string) (scratchlog.Rows, error) { return c.rows(ctx, table) }, c.valuesKnown)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) deliverStep(ctx context.Context, p *player, step scratchlog.Step) error {
	b := step.Batch(c.at)
	answer, err := p.ask(ctx, b)
	switch {
	case err != nil:
		return wrapError(step.What, err)
	case answer.Rejection != nil:
		return fmt.Errorf("it rejected %s, which its features say that it takes: %s", step.What, answer.Rejection.Reason)
	}
	c.at = b.To()
	return wantAnswer(answer, b, fits, b.To())
}

func (c *checker) rows(ctx context.Context, table string) (scratchlog.Rows, error) {
	rows := scratchlog.Rows{}
	if c.offers(pb.Feature_FEATURE_SNAPSHOT) {
		err := c.snapshot(ctx, func(part *pb.SnapshotResponse) error {
			for _, r := range part.GetRecords() {
				if r.GetTable() == table {
					rows[string(r.GetKey())] = r.GetValue()
				}
			}
			return nil
		})
		return rows, wrapError("Snapshot", err)
	}
	for _, key := range scratchlog.ScriptKeys {
		response, err := c.client.Get(ctx, &pb.GetRequest{Table: table, Key: []byte(key)})
		if err != nil {
			return nil, wrapError("Get", rpc.Plain(err))
		}
		if response.Value != nil {
			rows[key] = response.GetValue()
		}
	}
	return rows, nil
}
