// Package floor measures what the disk and gRPC cost with no product in between.
package floor

import (
	"context"
	"time"

	"github.com/logplayer/logplayer/bench/internal/clock"
)

// warmUp is how many steps run untimed.
const warmUp = 100

// paced times n steps at the rate, because a core or disk that has been idle answers more slowly.
// Each is timed from its real start: a sum of floors would otherwise count the pacer's delay twice.
func paced(ctx context.Context, rate, n int, step func() error) (times []time.Duration, err error) {
	for range warmUp {
		if err := step(); err != nil {
			return nil, err
		}
	}
	pacer, err := clock.NewPacer(rate)
	if err != nil {
		return nil, err
	}
	defer pacer.Close()
	for len(times) < n && ctx.Err() == nil {
		if _, err := pacer.Wait(); err != nil {
			return nil, err
		}
		began := clock.Now()
		if err := step(); err != nil {
			return nil, err
		}
		times = append(times, clock.Now()-began)
	}
	return times, context.Cause(ctx)
}
