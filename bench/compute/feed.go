package compute

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/bench/internal/clock"
	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/client"
)

// The events of each gap go in one transaction.
const (
	perSecond = 100
	gap       = time.Second / perSecond
)

// A system runs the job.
type system interface {
	// await returns once the counts of the entry at an index are committed. Indexes must rise.
	await(ctx context.Context, index uint64) error
	// during returns what the system uses while f runs.
	during(f func() error) (usage.Usage, error)
	kill()
	// start starts what was killed.
	start(context.Context) error
	views(context.Context) (views, error)
}

// A trip is one transaction's times.
type trip struct{ due, counted time.Duration }

func (t trip) latency() time.Duration { return t.counted - t.due }

// A feed is the only producer of a system's log.
type feed struct {
	system
	*script
	producer *client.Producer
}

// newFeed returns once the system has counted a first transaction. The producer ends with the daemon's client.
func (r *run) newFeed(ctx context.Context, d *daemon, s system) (*feed, error) {
	p, err := d.Producer(ctx, client.ProducerOptions{})
	if err != nil {
		return nil, err
	}
	f := &feed{s, r.script(), p}
	_, err = f.pace(ctx, perSecond, gap)
	return f, err
}

// pace appends so many events a second on time, however the system keeps up, and returns once all are counted.
func (f *feed) pace(ctx context.Context, rate int, length time.Duration) ([]trip, error) {
	// Only an acknowledgement tells an index. The rest follow from this one, which is checked at the end.
	if _, err := f.producer.Append(ctx, f.transaction(1)...); err != nil {
		return nil, err
	}
	index, err := f.producer.Flush(ctx)
	if err != nil {
		return nil, err
	}
	pacer, err := clock.NewPacer(perSecond)
	if err != nil {
		return nil, err
	}
	defer pacer.Close()
	var trips []trip
	sent := make(chan time.Duration, length/gap)
	group, paced := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(sent)
		for range cap(sent) {
			mutations := f.transaction(rate / perSecond)
			due, err := pacer.Wait()
			if err != nil {
				return err
			}
			if _, err := f.producer.Append(paced, mutations...); err != nil {
				return err
			}
			sent <- due
		}
		return nil
	})
	group.Go(func() error {
		for due := range sent {
			index++
			if err := f.await(paced, index); err != nil {
				return err
			}
			trips = append(trips, trip{due, clock.Now()})
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	last, err := f.producer.Flush(ctx)
	if err == nil && last != index {
		err = fmt.Errorf("the last transaction has the index %d: expected %d", last, index)
	}
	return trips, err
}
