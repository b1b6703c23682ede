package control

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/deliver/player"
	"github.com/logplayer/logplayer/internal/ops/seed"
	"github.com/logplayer/logplayer/internal/source"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// A seeder is the goroutine that rebuilds one target.
type seeder struct {
	target         player.Target
	source         *source.Runner
	stop           func()
	rows, estimate atomic.Uint64
	failure        atomic.Pointer[error]
	finished       atomic.Bool // lets a request that follows at once start a new reseed
}

// seeders holds the seeders that are running. They are started and stopped with actionMu held.
type seeders struct {
	mu     sync.Mutex
	byName map[string]*seeder
}

func (s *seeders) get(name string) *seeder {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byName[name]
}

// keepOnly replaces the set of seeders. A running seeder stays if the wanted one would do the same work, and all others
// are stopped.
func (s *seeders) keepOnly(wanted map[string]*seeder) {
	s.mu.Lock()
	running := s.byName
	s.mu.Unlock()
	for name, old := range running {
		if w := wanted[name]; w != nil && !old.finished.Load() && w.source == old.source && player.SameFeed(w.target, old.target) {
			wanted[name] = old
		} else if old.stop != nil {
			old.stop()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byName = wanted
}

// startSeeder starts a reseed, which retries until it succeeds or is stopped. The player must already have stopped
// feeding the target.
func (ctl *Controller) startSeeder(s *seeder) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	s.stop = func() {
		cancel()
		wg.Wait()
	}
	try := func(ctx context.Context, _ func()) error {
		if err := ctl.seed(ctx, s); err != nil {
			return err
		}
		ctl.logger.Info("target reseeded", "target", s.target.Name, "rows", s.rows.Load())
		s.finished.Store(true)
		ctl.seeded.Ring()
		return nil
	}
	failed := func(err error) {
		if s.failure.Swap(&err) == nil {
			ctl.logger.Warn("a reseed failed, and starts over", "target", s.target.Name, "error", err)
		}
	}
	// The waits are long, because each try reads the source from the start.
	wg.Go(func() { (&retry.Loop{MinWait: time.Second, MaxMinWait: 15 * time.Second}).Run(ctx, try, failed) })
}

func (ctl *Controller) seed(ctx context.Context, s *seeder) error {
	name := s.target.Name
	if _, err := ctl.Setup().sourceOf(s.target.Selector); s.source == nil && err != nil {
		return err
	} else if s.source == nil {
		return problem.Errorf("it no longer has one source to be rebuilt from").
			Fix("Put that back, or: logplayer target reseed %s --from-log", words.Arg(name))
	}
	return seed.Job{
		Target: s.target, Source: s.source, Log: ctl.log,
		Progress: func(rows, estimate uint64) {
			s.rows.Store(rows)
			s.estimate.Store(estimate)
			s.failure.Store(nil)
		},
		Begin: func(r *pb.AuditRecord) error {
			r.Action, r.Name, r.Caller = pb.Action_ACTION_RESEED, name, "source "+s.source.Name
			return ctl.operator.Note(r)
		},
		Done: func(r *pb.AuditRecord) error { return ctl.operator.Seeded(r.GetNumber()) },
	}.Run(ctx)
}

// resumeSeeded gives targets back to the player as their reseeds end.
func (ctl *Controller) resumeSeeded(ctx context.Context) {
	for ctl.seeded.Wait(ctx) == nil {
		ctl.actionMu.Lock()
		if err := ctl.updatePlayer(ctx, ctl.Setup()); err != nil && ctx.Err() == nil {
			ctl.logger.Error("a reseeded target waits for a reload or restart", "error", err)
		}
		ctl.actionMu.Unlock()
	}
}

// AddReseedStatus fills in the status of a target, if it is being rebuilt.
func (ctl *Controller) AddReseedStatus(status *pb.TargetStatus) {
	s := ctl.seeders.get(status.GetName())
	if s == nil {
		return
	}
	status.Advice = fmt.Sprintf("It is being reseeded from its source: %s rows so far. All partitions have about %s",
		humanize.Comma(int64(s.rows.Load())), humanize.Comma(int64(s.estimate.Load())))
	if s.rows.Load() == 0 {
		status.Advice = "It is being reseeded from its source. The snapshot first waits for the transactions that are open there"
	}
	if failure := s.failure.Load(); failure != nil {
		status.State, status.Error = player.Suspended, "its reseed failed: "+words.Error(*failure)
		status.Remedy = problem.Remedy(*failure)
		status.Advice = "It starts over by itself. To stop that: logplayer target pause " + words.Arg(status.GetName())
	}
}
