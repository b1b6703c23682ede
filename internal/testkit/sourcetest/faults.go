package sourcetest

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/span"
)

// faults are those that a scenario puts between the source and its feed.
type faults struct {
	// withholdProgress keeps the source from learning what has become durable, so that it confirms nothing.
	withholdProgress atomic.Bool
	// failAfterChanges counts down with each change, and fails the one that takes it to zero.
	failAfterChanges atomic.Int64
}

type faultySource struct {
	connector.Source
	faults *faults
}

func (s faultySource) Follow(ctx context.Context, feed connector.Feed) error {
	return s.Source.Follow(ctx, &faultyFeed{Feed: feed, faults: s.faults})
}

type faultyFeed struct {
	connector.Feed
	faults *faults
	told   atomic.Uint64
}

func (f *faultyFeed) Durable() (durable, wanted connector.Offset) {
	durable, wanted = f.Feed.Durable()
	if f.faults.withholdProgress.Load() {
		return connector.Offset(f.told.Load()), 0
	}
	f.told.Store(uint64(durable))
	return durable, wanted
}

func (f *faultyFeed) Add(ctx context.Context, before uint64, mutations []span.Mutation) error {
	return f.AddToPartition(ctx, before, 0, mutations)
}

func (f *faultyFeed) AddToPartition(ctx context.Context, before uint64, partition uint32, mutations []span.Mutation) error {
	if f.faults.failAfterChanges.Add(-1) == 0 {
		return errors.Join(f.Flush(ctx), errors.New("the suite has failed this change"))
	}
	return f.Feed.AddToPartition(ctx, before, partition, mutations)
}
