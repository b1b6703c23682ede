package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// How long a batch is tried before its failure is reported. A reseed starts over after that, so it waits much longer.
const (
	patience       = 2 * time.Second
	reseedPatience = 10 * time.Minute
)

// A store is a shard.Store in all but one thing: what Apply has sent stays sent if it fails later. So it saves its
// progress after each batch, and one that the receiver has accepted is sent again only if that save is cut short.
type store struct {
	*client
	keeper connector.ProgressKeeper

	// Only Apply uses these. maxBytes shrinks when the receiver finds a batch too large.
	maxEvents, maxBytes int
	// refused is the index of the last entry in the last batch that the receiver refused for its content.
	refused uint64
}

func (s *store) UseProgress(keeper connector.ProgressKeeper) { s.keeper = keeper }

// Position does not ask for the log's name, since the log that keeps the progress is the only one that feeds the store.
func (s *store) Position(context.Context, string) (span.Position, error) {
	progress, err := s.keeper.Load()
	return progress.Position, err
}

// Empty only moves, since nothing can be taken back from a receiver. A reseed from a source then sends it a truncate
// for each table.
func (s *store) Empty(ctx context.Context, log string, move span.Span) error {
	return s.Apply(ctx, log, move)
}

func (s *store) Apply(ctx context.Context, _ string, sp span.Span) error {
	progress, err := s.keeper.Load()
	switch {
	case err != nil:
		return err
	case progress.Position != sp.From():
		return shard.ErrMoved
	case s.hasRefusedAmongOthers(sp):
		return apply.ErrTooMuch
	}
	for {
		err := s.send(ctx, sp, &progress)
		if !errors.Is(err, errSplit) {
			return err
		}
		if progress.Position != sp.From() {
			_, sp = sp.Cut(progress.Position.Index())
		}
	}
}

// hasRefusedAmongOthers reports whether a span is known to need bisecting. That spares the receiver the requests that it
// would refuse again, both on the way to the bad entry and at each later try of that.
func (s *store) hasRefusedAmongOthers(sp span.Span) bool {
	if s.refused <= sp.From().Index() || s.refused > sp.To().Index() {
		return false
	}
	entries := 0
	for range sp.Entries() {
		entries++
	}
	return entries > 1
}

// errSplit means that the rest of the span is to be sent in smaller batches.
var errSplit = errors.New("the batch is too large")

// send delivers a span's batches, and advances the progress past each.
func (s *store) send(ctx context.Context, sp span.Span, progress *connector.TargetProgress) error {
	wait := patience
	if sp.To().LogID() == connector.SeedingID {
		wait = reseedPatience
	}
	for b := range batches(sp, *progress, s.maxEvents, s.maxBytes) {
		if b.events > 0 {
			if err := s.deliver(ctx, b.body, wait); err != nil {
				return s.explain(b, err)
			}
		}
		if err := s.keeper.Save(*progress, b.progress); err != nil {
			return err
		}
		*progress = b.progress
	}
	return nil
}

// explain turns a batch's failure into what the player is to do about it.
func (s *store) explain(b batch, err error) error {
	answer, isAnswer := errors.AsType[refusal](err)
	switch {
	case !isAnswer || answer.isTransient():
		return err
	case answer.remedy() != "":
		return answer.halt(b.first)
	case answer.status == http.StatusRequestEntityTooLarge && b.events > 1:
		s.maxBytes = len(b.body) / 2
		return errSplit
	case answer.status == http.StatusRequestEntityTooLarge:
		err = fmt.Errorf("%w to a single event of %s", err, limit.Size(len(b.body)))
	}
	s.refused = b.last
	return shard.Reject(err)
}
