package shardtest

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/flawed"
	"github.com/logplayer/logplayer/internal/testkit/scratchlog"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// These checks depend on timing, so each test's store waits for the moment that shows its flaw.

func trialOf[S shard.Store](store S, opts Options[S]) *trial[S] {
	return &trial[S]{Options: opts, store: store, at: map[string]span.Position{}, ledger: scratchlog.New(scratchlog.Put)}
}

// A halfway store stays between its data and its position until a reader has seen both.
type halfway struct {
	*flawed.Store
	written, read atomic.Bool
	seen          chan struct{}
}

func (h *halfway) Apply(ctx context.Context, log string, s span.Span) error {
	err := h.Store.Apply(ctx, log, s)
	h.written.Store(true)
	<-h.seen
	return err
}

func (h *halfway) Position(context.Context, string) (span.Position, error) {
	if h.read.Load() {
		close(h.seen)
	}
	return span.Position{}, nil
}

func TestAReaderSeesDataAheadOfThePosition(t *testing.T) {
	var tr *trial[*halfway]
	tr = trialOf(&halfway{Store: flawed.NewDisk(flawed.None).Open(), seen: make(chan struct{})}, Options[*halfway]{
		Keys: func(_ context.Context, h *halfway) ([]string, error) {
			if !h.written.Load() {
				return nil, nil
			}
			h.read.Store(true)
			return []string{tr.ledger.Made()[0].Key}, nil
		},
	})
	if err := tr.watched(t.Context()); err == nil || !strings.Contains(err.Error(), "did not move the position") {
		t.Fatalf("got %v", err)
	}
}

// An unlocked store lets both racers compare before either writes.
type unlocked struct {
	*flawed.Store
	compared *sync.WaitGroup
}

func (u unlocked) Apply(ctx context.Context, log string, s span.Span) error {
	u.compared.Done()
	u.compared.Wait()
	return u.Store.Apply(ctx, log, s)
}

func TestARaceWithTwoWinnersFails(t *testing.T) {
	store := unlocked{flawed.NewDisk(flawed.IgnoresFrom).Open(), new(sync.WaitGroup)}
	store.compared.Add(2)
	if err := trialOf(store, Options[unlocked]{}).raceOnce(t.Context(), store); err == nil || !strings.Contains(err.Error(), "both stores applied") {
		t.Fatalf("got %v", err)
	}
}
