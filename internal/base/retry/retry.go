// Package retry has the one retry loop and backoff that LogPlayer uses. Tries are quick while an outage may
// be a restart, and sparing once it is plainly longer.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// With their jitter, waits stay under 250 ms for quickFor, and under 5 s after.
const (
	quickFor = 30 * time.Second
	quickMax = 200 * time.Millisecond
	slowMax  = 4 * time.Second
	jitter   = 0.2
)

// A Backoff paces the tries of one outage. The zero Backoff is ready, and resets it.
type Backoff struct {
	waits *backoff.ExponentialBackOff
}

// Next returns how long to wait before the next try.
func (b *Backoff) Next() time.Duration {
	if b.waits == nil {
		b.waits = backoff.NewExponentialBackOff(
			backoff.WithInitialInterval(10*time.Millisecond),
			backoff.WithMultiplier(1.05), // so a wait is about a twentieth of the outage so far
			backoff.WithRandomizationFactor(jitter),
			backoff.WithMaxInterval(quickMax),
			backoff.WithMaxElapsedTime(0),
		)
	}
	if b.waits.GetElapsedTime() > quickFor {
		b.waits.MaxInterval = slowMax
	}
	return b.waits.NextBackOff()
}

// Sleep waits for d, for a value from wake, which may be nil, or for the end of ctx.
func Sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}
