package writer

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// intake says what a writer still accepts while it is drained.
type intake uint8

const (
	accepting intake = iota
	draining         // it takes no new streams
	sealed           // it takes no appends
)

const (
	// DrainGrace is how long a drain waits for a movable producer whose connection has broken, or whose daemon has restarted.
	DrainGrace = 5 * time.Second
	drainPoll  = 50 * time.Millisecond
	// rateMemory is the time constant of the moving average.
	rateMemory = 2 * time.Second
)

var errDraining = rpc.Unavailable(errors.New("it is being drained, and takes no more"))

// SetFirst names the log of a pool that takes its named producers.
func (w *Writer) SetFirst(log string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.first = log
}

// Drain refuses new streams, and asks open ones to move to another node. Once all that can move have gone,
// it ends the others, refuses appends, and returns the log's last index.
func (w *Writer) Drain(ctx context.Context) (end uint64, err error) {
	w.mu.Lock()
	w.intake = max(w.intake, draining)
	for _, p := range w.producers {
		if p.stream != nil && p.movable {
			p.stream.opening.Move()
		}
	}
	w.mu.Unlock()
	for state := w.trySeal(); state != sealed; state = w.trySeal() {
		if state == accepting {
			return 0, rpc.Conflict(errors.New("the drain was called off"))
		}
		if err := retry.Sleep(ctx, drainPoll, nil); err != nil {
			return 0, err
		}
	}
	err = w.Commit()
	return w.log.Info().End.Index(), err
}

func (w *Writer) trySeal() intake {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.intake != draining {
		return w.intake
	}
	now := w.env.Now()
	for _, p := range w.producers {
		if p.movable && (p.stream != nil || min(now.Sub(p.used), now.Sub(w.opened)) < DrainGrace) {
			return draining
		}
	}
	w.intake = sealed
	w.endStreams(errDraining)
	return sealed
}

// Undrain accepts streams again.
func (w *Writer) Undrain() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range w.producers {
		if p.stream != nil && p.movable && w.intake != accepting { // it was asked to move, and resumes instead
			p.stream.opening.Ended(rpc.Unavailable(errors.New("the drain was called off")))
		}
	}
	w.intake = accepting
}

// Draining reports whether Drain has been called.
func (w *Writer) Draining() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.intake != accepting
}

// Load answers GetLoad.
func (w *Writer) Load() *pb.GetLoadResponse {
	load := &pb.GetLoadResponse{LogId: w.log.Info().End.LogID()}
	w.mu.Lock()
	defer w.mu.Unlock()
	load.Draining = w.intake != accepting
	if w.first != "" {
		load.First = new(w.first == w.name)
	}
	w.rate.add(w.env.Now(), nil)
	load.BytesPerSecond = w.rate.perSecond
	for _, p := range w.producers {
		if p.stream != nil {
			load.Streams++
		}
	}
	return load
}

// A rate is a moving average of the bytes appended.
type rate struct {
	perSecond float64
	at        time.Time
}

func (r *rate) add(now time.Time, transactions []span.Transaction) {
	elapsed := max(now.Sub(r.at).Seconds(), 0)
	r.perSecond *= math.Exp(-elapsed / rateMemory.Seconds())
	r.at = now
	for _, t := range transactions {
		r.perSecond += float64(len(t.Bytes())+EntryOverhead) / rateMemory.Seconds()
	}
}
