package kafka

import (
	"context"
	"runtime/debug"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/bench/internal/board"
	"github.com/logplayer/logplayer/bench/internal/clock"
	"github.com/logplayer/logplayer/bench/internal/role"
)

// Consumers is the role of a client for each partition. They join no group and commit no offsets.
type Consumers struct {
	Board, Addr, Topic string
	Count              int
}

func (c *Consumers) Serve(ctx context.Context, _ string) error {
	b, err := board.Open(c.Board)
	if err != nil {
		return err
	}
	debug.SetGCPercent(400) // the client allocates for every fetch, which should not count against the broker
	group, ctx := errgroup.WithContext(ctx)
	for i := range c.Count {
		client, err := newClient(c.Addr,
			kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{c.Topic: {int32(i): kgo.NewOffset().AtStart()}}),
			kgo.FetchIsolationLevel(kgo.ReadCommitted()),
			kgo.FetchMaxPartitionBytes(8<<20))
		if err != nil {
			return err
		}
		group.Go(func() error {
			for {
				fetches := client.PollFetches(ctx)
				now := clock.Now()
				if err := fetches.Err(); err != nil {
					b.Fail(err)
					return err
				}
				fetches.EachRecord(func(r *kgo.Record) { b.Receive(i, c.Count, r.Value, now) })
			}
		})
	}
	role.Ready("nowhere")
	return group.Wait()
}
