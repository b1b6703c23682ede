package source

import (
	"context"
	"time"

	"github.com/logplayer/logplayer/internal/retry"
)

const (
	rushMessages = 128
	rushWithin   = 4 * time.Millisecond
	gatherFor    = time.Millisecond
)

// A rush notices messages that come one on the heels of the other. PostgreSQL writes each by itself,
// and waking a reader for every few costs both ends more than the rows do.
type rush struct {
	messages int
	since    time.Time
	on       bool
}

func (r *rush) count() {
	if r.messages++; r.messages == rushMessages {
		now := time.Now()
		r.messages, r.since, r.on = 0, now, now.Sub(r.since) < rushWithin
	}
}

// gather lets the socket fill for a moment, during a rush.
func (r *rush) gather(ctx context.Context) error {
	if !r.on {
		return nil
	}
	r.on = false
	return retry.Sleep(ctx, gatherFor, nil)
}
