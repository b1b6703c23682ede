// Package load sends the same load to any system, and reads the outcome off a board.
package load

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/logplayer/logplayer/bench/internal/board"
	"github.com/logplayer/logplayer/bench/internal/clock"
	"github.com/logplayer/logplayer/internal/base/retry"
)

// A Producer writes to one system.
type Producer interface {
	// Send sends one transaction, with values[i] for partition first+i. The values last only for the call.
	Send(ctx context.Context, first int, values [][]byte) error
	// Flush returns once the system has acknowledged everything.
	Flush(ctx context.Context) error
}

// stalled is how long a lane may stand still before its values count as lost.
const stalled = 30 * time.Second

// A Load sends transactions that have one value in each of some lanes.
type Load struct {
	Producer Producer
	Board    *board.Board
	// Sent counts the transactions.
	Sent uint64

	first  int
	values [][]byte
}

// New returns a load for so many lanes from the first, with random values of the size.
func New(p Producer, b *board.Board, first, lanes, size int) *Load {
	l := &Load{Producer: p, Board: b, first: first}
	for range lanes {
		value := make([]byte, size)
		_, _ = rand.Read(value) // never fails
		l.values = append(l.values, value)
	}
	return l
}

// Bytes returns the size of the values of one transaction.
func (l *Load) Bytes() int { return len(l.values) * len(l.values[0]) }

func (l *Load) send(ctx context.Context) error {
	for i, value := range l.values {
		board.Number(value, l.first+i, l.Sent)
	}
	l.Sent++
	return l.Producer.Send(ctx, l.first, l.values)
}

// Fill appends at least so many bytes of values, and does not wait for their delivery.
func (l *Load) Fill(ctx context.Context, bytes int64) error {
	for ; bytes > 0; bytes -= int64(l.Bytes()) {
		if err := l.send(ctx); err != nil {
			return err
		}
	}
	return l.Producer.Flush(ctx)
}

// Flood sends as fast as the system takes it, and returns the values delivered a second, from the
// first send to the last receipt.
func (l *Load) Flood(ctx context.Context, d time.Duration) (float64, error) {
	began, before := clock.Now(), l.Sent
	for clock.Now()-began < d {
		if err := l.send(ctx); err != nil {
			return 0, err
		}
	}
	if err := l.settle(ctx); err != nil {
		return 0, err
	}
	return float64(l.Sent-before) * float64(len(l.values)) / (l.Received(l.Sent-1) - began).Seconds(), nil
}

// Received returns when the last lane received a recent transaction.
func (l *Load) Received(number uint64) (at time.Duration) {
	for i := range l.values {
		at = max(at, l.Board.Time(l.first+i, number))
	}
	return at
}

// Delivered returns how many transactions every lane has received.
func (l *Load) Delivered() uint64 {
	least := l.Board.Count(l.first)
	for i := range l.values {
		least = min(least, l.Board.Count(l.first+i))
	}
	return least
}

func (l *Load) settle(ctx context.Context) error {
	if err := l.Producer.Flush(ctx); err != nil {
		return err
	}
	return l.Await(ctx, l.Sent)
}

// Await returns once every lane has received so many values. Receivers take the times, so the
// polling adds nothing to a figure.
func (l *Load) Await(ctx context.Context, count uint64) error {
	for seen, moved := uint64(0), clock.Now(); ; {
		delivered := l.Delivered()
		if err := l.Board.Err(); err != nil || delivered >= count {
			return err
		}
		if delivered != seen {
			seen, moved = delivered, clock.Now()
		} else if clock.Now()-moved > stalled {
			return fmt.Errorf("only %d of %d transactions were delivered, and none for %v", delivered, count, stalled)
		}
		if err := retry.Sleep(ctx, 2*time.Millisecond, nil); err != nil {
			return err
		}
	}
}
