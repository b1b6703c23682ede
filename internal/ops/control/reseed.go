package control

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/opstate"
	"github.com/logplayer/logplayer/internal/deliver/player"
	"github.com/logplayer/logplayer/internal/ops/move"
	"github.com/logplayer/logplayer/internal/ops/seed"
	"github.com/logplayer/logplayer/internal/source"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// reseedFromSource only decides. The work outlasts the call, and starts over after any failure.
func (a action) reseedFromSource(ctx context.Context, t player.Target, s *source.Runner) (*pb.ActResponse, error) {
	conn, err := t.Store.Connect()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	others, err := a.otherLogs(ctx, conn)
	if err := cmp.Or(s.CanSnapshot(t.Selector), err, move.CanEmpty(ctx, conn, a.log)); err != nil {
		return nil, fmt.Errorf("cannot reseed target %s: %w", t.Name, err)
	}
	response := described(a.GetConfirmed(), "target %s loses all its data, and is rebuilt from a snapshot of source %s. "+
		"What outbox messages and other producers gave it does not come back. To follow that: logplayer status", t.Name, s.Name)
	if len(others) > 0 {
		response = described(a.GetConfirmed(), "target %s loses all rows in the tables of source %s, whoever wrote them, and gets a snapshot of those. "+
			"Its other tables stay, since the log %s feeds it too, but miss what this log has for them until then. To follow that: logplayer status",
			t.Name, s.Name, words.List(others))
	}
	if t.Paused {
		response.Description += ". It starts once the target is resumed"
	}
	if !a.GetConfirmed() {
		return response, nil
	}
	return response, a.decide(ctx, opstate.Seeding, 0)
}

func (ctl *Controller) otherLogs(ctx context.Context, conn connector.Conn) ([]string, error) {
	log, err := ctl.log.Describe(ctx, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot read the log: %w", err)
	}
	return seed.OtherLogs(ctx, conn, log.Name)
}

// A seeder is the goroutine that rebuilds one target.
type seeder struct {
	target         player.Target
	source         *source.Runner
	stop           func()
	rows, estimate atomic.Uint64
	failure        atomic.Pointer[error]
	through        atomic.Bool // so that a request which follows at once gets a reseed of its own
}

// seeders are those that run. They are started and stopped under acting.
type seeders struct {
	mu     sync.Mutex
	byName map[string]*seeder
}

func (s *seeders) get(name string) *seeder {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byName[name]
}

// keep stops every seeder but those that are wanted just as they are.
func (s *seeders) keep(wanted map[string]*seeder) {
	s.mu.Lock()
	running := s.byName
	s.mu.Unlock()
	for name, old := range running {
		if w := wanted[name]; w != nil && !old.through.Load() && w.source == old.source && player.SameFeed(w.target, old.target) {
			wanted[name] = old
		} else if old.stop != nil {
			old.stop()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byName = wanted
}

// startSeeder needs the player to have let go of the target.
func (ctl *Controller) startSeeder(s *seeder) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	s.stop = func() { cancel(); wg.Wait() }
	try := func(ctx context.Context, _ func()) error {
		if err := ctl.seed(ctx, s); err != nil {
			return err
		}
		ctl.logger.Info("target reseeded", "target", s.target.Name, "rows", s.rows.Load())
		s.through.Store(true)
		ctl.seeded.Ring()
		return nil
	}
	failed := func(err error) {
		if s.failure.Swap(&err) == nil {
			ctl.logger.Warn("a reseed failed, and starts over", "target", s.target.Name, "error", err)
		}
	}
	// Each try reads the source from the start.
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
		Progress: func(rows, estimate uint64) { s.rows.Store(rows); s.estimate.Store(estimate); s.failure.Store(nil) },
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
		ctl.acting.Lock()
		if err := ctl.play(ctx, ctl.Setup()); err != nil && ctx.Err() == nil {
			ctl.logger.Error("a reseeded target waits for a reload or restart", "error", err)
		}
		ctl.acting.Unlock()
	}
}

// ShowReseed fills in the status of a target, if it is being rebuilt.
func (ctl *Controller) ShowReseed(status *pb.TargetStatus) {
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
		status.Advice = "It starts over by itself. To stop that: logplayer target pause " + words.Arg(status.GetName())
	}
}
