package load

import (
	"context"
	"fmt"
	"time"

	"github.com/logplayer/logplayer/bench/internal/board"
	"github.com/logplayer/logplayer/bench/internal/clock"
)

// A Trip is one transaction's times.
type Trip struct {
	Number              uint64
	Due, Sent, Received time.Duration
}

// A Grouper is a producer that may hold transactions back, to commit many at once. A paced load has it commit whenever
// no more are due, so its groups are as small as it can keep up with.
type Grouper interface {
	CommitGroup(ctx context.Context) error
}

// Paced sends so many transactions a second, for as long as more allows, however the system keeps
// up. It returns once all have been delivered.
func (l *Load) Paced(ctx context.Context, rate int, more func(sent int) bool) ([]Trip, error) {
	pacer, err := clock.NewPacer(rate)
	if err != nil {
		return nil, err
	}
	defer pacer.Close()
	trips := make([]Trip, 0, board.Kept)
	for more(len(trips)) {
		if len(trips) == board.Kept {
			return nil, fmt.Errorf("one turn can time only %d transactions. Lower the rate", board.Kept)
		}
		due, err := pacer.Wait()
		if err != nil {
			return nil, err
		}
		trips = append(trips, Trip{Number: l.Sent, Due: due, Sent: clock.Now()})
		err = l.send(ctx)
		if grouper, groups := l.Producer.(Grouper); err == nil && groups && !pacer.Behind() {
			err = grouper.CommitGroup(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	// Settling wakes this process, which must not disturb the last transaction.
	if _, err := pacer.Wait(); err != nil {
		return nil, err
	}
	if err := l.settle(ctx); err != nil {
		return nil, err
	}
	for i := range trips {
		trips[i].Received = l.Received(trips[i].Number)
	}
	return trips, nil
}

// Count returns the argument for Paced that sends n transactions.
func Count(n int) func(int) bool { return func(sent int) bool { return sent < n } }

// Warm sends one transaction at a time, back to back, so that a system's latency path is hot. It sends at least one.
func (l *Load) Warm(ctx context.Context, d time.Duration) error {
	for began, first := clock.Now(), l.Sent; l.Sent == first || clock.Now()-began < d; {
		if err := l.send(ctx); err != nil {
			return err
		}
		if err := l.Producer.Flush(ctx); err != nil {
			return err
		}
	}
	return l.settle(ctx)
}

// Latencies returns the times from the intended send to receipt by the last lane.
func Latencies(trips []Trip) (latencies []time.Duration) {
	for _, t := range trips {
		latencies = append(latencies, t.Received-t.Due)
	}
	return latencies
}
