package demo

import (
	"context"
	"fmt"

	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

const migration = "ALTER TABLE " + history + " ADD receipt serial, ADD currency char(3) NOT NULL DEFAULT 'EUR'"

func (d *postgresDemo) migrate(ctx context.Context) error {
	d.say("\nMigrating the source while pgbench runs: %s", migration)
	if err := query(ctx, d.source, migration); err != nil {
		return err
	}
	if _, err := d.admin.Wait(ctx, &pb.WaitRequest{Sources: []string{sourceName}}); err != nil {
		return rpc.Plain(err)
	}
	var rows int
	err := query(ctx, d.shards[0], "SELECT count(receipt) FROM "+history+" WHERE currency = 'EUR'", &rows)
	d.say("The shards have followed by themselves: pg-0 has both columns, in %d rows.", rows)
	return err
}

// cutOver has the shards replace the source, and then writes to each.
func (d *postgresDemo) cutOver(ctx context.Context) error {
	d.say("\nlogplayer cutover %s --read-only --yes", sourceName)
	call, err := d.admin.CutOver(ctx, &pb.CutOverRequest{Source: sourceName, ReadOnly: true, Confirmed: true, PatienceMillis: uint64(timeLimit.Milliseconds())})
	if err == nil {
		err = rpc.Each(call, func(r *pb.CutOverResponse) error { d.say("  %s", r.GetText()); return nil })
	}
	if err != nil {
		return rpc.Plain(err)
	}
	receipts := make([]int, shards)
	for i, shard := range d.shards {
		if err := query(ctx, shard, "INSERT INTO "+history+" DEFAULT VALUES RETURNING receipt", &receipts[i]); err != nil {
			return fmt.Errorf("pg-%d takes no write: %w", i, err)
		}
	}
	d.say("\nThe shards now take writes, with sequences that go on from the source's and never meet. Their next receipts are %v.", receipts)
	return nil
}
