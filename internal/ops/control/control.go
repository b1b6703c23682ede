// Package control keeps a daemon's targets and sources as its config and its operators want them. It opens and closes
// them on a reload, and serves the calls with which an operator waits for, moves, rebuilds, compares and drains them.
package control

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/deliver/opstate"
	"github.com/logplayer/logplayer/internal/deliver/player"
	"github.com/logplayer/logplayer/internal/log/backend"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/ops/coverage"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// A Controller runs one daemon's targets and sources.
type Controller struct {
	log      backend.Backend
	keeper   backend.Keeper // nil unless the log is on this daemon's disk
	logger   *slog.Logger
	operator *opstate.State
	player   *player.Player
	coverage *coverage.Tracker
	seeders  seeders
	seeded   notify.Bell
	drained  atomic.Bool
	closing  sync.WaitGroup // stores that a reload has left

	// acting makes reloads and operators' actions take turns.
	acting sync.Mutex
	setup  atomic.Pointer[Setup]
}

// Open returns a controller with no targets or sources. Give it those with Apply.
func Open(c config.Config, log backend.Backend, logger *slog.Logger) (*Controller, error) {
	operator, err := opstate.Open(c.Data)
	if err != nil {
		return nil, err
	}
	ctl := &Controller{log: log, logger: logger, operator: operator, coverage: coverage.NewTracker(log), seeded: notify.NewBell()}
	ctl.keeper, _ = log.(backend.Keeper)
	ctl.setup.Store(new(Setup))
	options := player.Options{Log: log, LogName: c.Log.Name, Remote: ctl.keeper == nil, Logger: logger, Found: operator.Found}
	if ctl.answersForLog() {
		options.Untaken = ctl.coverage.Saw
	}
	ctl.player = player.New(options)
	return ctl, nil
}

// answersForLog reports whether this daemon's targets can be expected to take all of the log. One that plays another
// daemon's log takes a share.
func (ctl *Controller) answersForLog() bool {
	_, isRelay := ctl.log.(backend.Relay)
	return !isRelay
}

// Run delivers until ctx ends.
func (ctl *Controller) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { ctl.player.Run(ctx) })
	running.Go(func() { ctl.resumeSeeded(ctx) })
	running.Go(func() { ctl.coverage.Run(ctx) })
	running.Wait()
}

// Close stops the sources and closes the stores. Run must have returned.
func (ctl *Controller) Close() error {
	ctl.acting.Lock()
	defer ctl.acting.Unlock()
	ctl.seeders.keep(nil)
	switchSources(ctl.Setup(), new(Setup))
	ctl.closing.Wait()
	return errors.Join(ctl.Setup().closeUnusedBy(new(Setup)), ctl.operator.Close())
}

// Setup returns the one that is in use.
func (ctl *Controller) Setup() *Setup { return ctl.setup.Load() }

// Player is for reading the targets' status.
func (ctl *Controller) Player() *player.Player { return ctl.player }

// Coverage knows what no target takes.
func (ctl *Controller) Coverage() *coverage.Tracker { return ctl.coverage }

// Apply takes on a config's tables, sources and targets, all or none, in turn with operators' actions.
func (ctl *Controller) Apply(ctx context.Context, c config.Config) (*pb.ReloadResponse, error) {
	ctl.acting.Lock()
	defer ctl.acting.Unlock()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx) // whoever asked has given up
	}
	old, next := ctl.Setup(), &Setup{Config: c, writer: ctl.log.CurrentWriter()}
	if err := cmp.Or(next.checkTables(), ctl.openSources(old, next)); err != nil {
		return nil, err
	}
	err := next.openTargets(old, ctl.logger)
	if err == nil {
		err = ctl.play(ctx, next)
	}
	if err != nil {
		return nil, errors.Join(err, next.closeUnusedBy(old))
	}
	if err := next.createTables(next.writer); err != nil { // the log has failed since they were checked
		return nil, errors.Join(err, ctl.play(ctx, old), next.closeUnusedBy(old))
	}
	ctl.setup.Store(next)
	if ctl.answersForLog() {
		ctl.coverage.Configure(config.Selectors(c.Targets), next.sourceTables())
	}
	ctl.player.LimitRecovery(c.Limits.RecoveryRate)
	switchSources(old, next)
	ctl.closeInTime(func() error { return old.closeUnusedBy(next) })
	return next.changesFrom(old), nil
}

// Prepare implements backend.Host.
func (ctl *Controller) Prepare(w *writer.Writer) error { return ctl.Setup().createTables(w) }

// WriterChanged implements backend.Host. It keeps the sources on the present writer, or stopped.
func (ctl *Controller) WriterChanged(ctx context.Context) error {
	ctl.acting.Lock()
	defer ctl.acting.Unlock()
	old := ctl.Setup()
	next := *old
	next.writer, next.Runners = ctl.log.CurrentWriter(), nil
	// A reload that came while the term began has found no writer to make its tables.
	err := errors.Join(next.createTables(next.writer), ctl.openSources(old, &next))
	ctl.setup.Store(&next)
	if err := ctl.play(ctx, &next); err != nil && ctx.Err() == nil { // a reseed needs its source
		ctl.logger.Warn("a reseed waits for a reload or restart", "error", err)
	}
	switchSources(old, &next)
	return err
}

// closeInTime waits only a moment, since a store does not close while somebody's dump stalls.
func (ctl *Controller) closeInTime(closeStores func() error) {
	closed := make(chan struct{})
	ctl.closing.Go(func() {
		defer close(closed)
		if err := closeStores(); err != nil {
			ctl.logger.Warn("cannot close the store of a former target", "error", err)
		}
	})
	_ = retry.Sleep(context.Background(), time.Second, closed) // nothing calls it off
}

// play gives the player a setup's targets, as operators have left them.
func (ctl *Controller) play(ctx context.Context, s *Setup) error {
	var targets []player.Target
	seeders := map[string]*seeder{}
	for _, t := range s.Targets {
		standing := ctl.operator.Standing(t.Name)
		played := player.Target{
			Name: t.Name, Store: s.targets[t.Name].store, Selector: t.Selector,
			Paused: standing&opstate.Paused != 0, Aside: standing&opstate.Seeding != 0,
		}
		played.Hold = t.Hold && standing&opstate.Forgotten == 0 || played.Aside && !played.Paused
		targets = append(targets, played)
		if played.Aside && !played.Paused {
			only, _ := s.sourceOf(t.Selector) // the seeder shows that there is none
			seeders[t.Name] = &seeder{target: played, source: only}
		}
	}
	if err := ctl.player.TakeOver(ctx, targets, func() { ctl.seeders.keep(seeders) }); err != nil {
		return err
	}
	for _, each := range seeders {
		if each.stop == nil {
			ctl.startSeeder(each)
		}
	}
	return nil
}
