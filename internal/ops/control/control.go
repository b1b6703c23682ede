// Package control keeps a daemon's targets and sources in the state that its config and its operators ask for. It opens
// and closes them on a reload, and serves the calls with which an operator waits for, moves, rebuilds, compares and
// drains them. Both are in one place because a reload and an action must never overlap.
package control

import (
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
	closing  sync.WaitGroup // the closing of stores that a reload has removed

	cutoverMu sync.Mutex

	// actionMu serializes reloads and operators' actions.
	actionMu sync.Mutex
	setup    atomic.Pointer[Setup]
	// targetNames is of the setup that the player has, which during a reload is ahead of the one in use.
	targetNames atomic.Pointer[writer.TargetNames]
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
	ctl.targetNames.Store(new(writer.TargetNames))
	options := player.Options{Log: log, LogName: c.Log.Name, Remote: ctl.keeper == nil, Logger: logger, Found: operator.Found}
	if ctl.expectsFullCoverage() {
		options.Untaken = ctl.coverage.ObserveTable
	}
	ctl.player = player.New(options)
	return ctl, nil
}

// expectsFullCoverage reports whether this daemon's targets should take all of the log between them. A daemon that
// plays another daemon's log usually takes only a part.
func (ctl *Controller) expectsFullCoverage() bool {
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
	ctl.actionMu.Lock()
	defer ctl.actionMu.Unlock()
	ctl.seeders.keepOnly(nil)
	switchSources(ctl.Setup(), new(Setup))
	ctl.closing.Wait()
	return errors.Join(ctl.Setup().closeUnusedBy(new(Setup)), ctl.operator.Close())
}

// Setup returns the setup that is in use.
func (ctl *Controller) Setup() *Setup { return ctl.setup.Load() }

// Player returns the player, from which the targets' status can be read.
func (ctl *Controller) Player() *player.Player { return ctl.player }

// Coverage returns the tracker of the parts of the log that no target takes.
func (ctl *Controller) Coverage() *coverage.Tracker { return ctl.coverage }

// Apply switches to a config's tables, sources and targets. It applies all of them or none, and never runs during an
// operator's action.
func (ctl *Controller) Apply(ctx context.Context, c config.Config) (*pb.ReloadResponse, error) {
	ctl.actionMu.Lock()
	defer ctl.actionMu.Unlock()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx) // whoever asked has given up
	}
	old, next := ctl.Setup(), &Setup{Config: c, takers: config.NewTakers(c.Targets), writer: ctl.log.CurrentWriter()}
	if err := ctl.openSources(old, next); err != nil {
		return nil, err
	}
	err := next.openTargets(old, ctl.openStore)
	if err == nil {
		err = next.checkTables(ctx)
	}
	if err == nil {
		err = ctl.updatePlayer(ctx, next)
	}
	if err != nil {
		return nil, errors.Join(err, next.closeUnusedBy(old))
	}
	if err := next.createTables(next.writer); err != nil { // the log has failed since they were checked
		return nil, errors.Join(err, ctl.updatePlayer(ctx, old), next.closeUnusedBy(old))
	}
	ctl.setup.Store(next)
	if ctl.expectsFullCoverage() {
		ctl.coverage.Configure(config.Selectors(c.Targets), next.sourceTables())
	}
	ctl.player.LimitRecovery(c.Limits.RecoveryRate)
	switchSources(old, next)
	ctl.closeInBackground(func() error { return old.closeUnusedBy(next) })
	return next.changesFrom(old), nil
}

// Prepare implements backend.Host.
func (ctl *Controller) Prepare(w *writer.Writer) error { return ctl.Setup().createTables(w) }

// WriterChanged implements backend.Host. It restarts the sources on the current writer, or stops them if this daemon is
// no longer the writer.
func (ctl *Controller) WriterChanged(ctx context.Context) error {
	ctl.actionMu.Lock()
	defer ctl.actionMu.Unlock()
	old := ctl.Setup()
	next := *old
	next.writer, next.Runners = ctl.log.CurrentWriter(), nil
	// A reload that ran while the term was starting found no writer, and so did not create its tables.
	err := errors.Join(next.createTables(next.writer), ctl.openSources(old, &next))
	ctl.setup.Store(&next)
	if err := ctl.updatePlayer(ctx, &next); err != nil && ctx.Err() == nil { // a reseed needs its source
		ctl.logger.Warn("a reseed waits for a reload or restart", "error", err)
	}
	switchSources(old, &next)
	return err
}

// closeInBackground waits at most a second for stores to close, since a stalled dump keeps a store open. Close waits
// for the rest.
func (ctl *Controller) closeInBackground(closeStores func() error) {
	closed := make(chan struct{})
	ctl.closing.Go(func() {
		defer close(closed)
		if err := closeStores(); err != nil {
			ctl.logger.Warn("cannot close the store of a former target", "error", err)
		}
	})
	_ = retry.Sleep(context.Background(), time.Second, closed) // the context never ends
}

// updatePlayer gives the player a setup's targets with the flags that operators have set, and starts or stops their
// seeders.
func (ctl *Controller) updatePlayer(ctx context.Context, s *Setup) error {
	var targets []player.Target
	seeders := map[string]*seeder{}
	for _, t := range s.Targets {
		flags := ctl.operator.Flags(t.Name)
		played := player.Target{
			Name: t.Name, Store: s.targets[t.Name].store, Selector: t.Selector, Repairs: t.Repairs,
			Paused: flags&opstate.Paused != 0, Reseeding: flags&opstate.Seeding != 0,
		}
		reseeding := played.Reseeding && !played.Paused
		played.Hold = reseeding || t.Hold && flags&opstate.Forgotten == 0
		targets = append(targets, played)
		if reseeding {
			only, _ := s.sourceOf(t.Selector) // without a source, the seeder fails and status shows why
			seeders[t.Name] = &seeder{target: played, source: only}
		}
	}
	err := ctl.player.TakeOver(ctx, targets, func() {
		ctl.seeders.keepOnly(seeders)
		ctl.targetNames.Store(new(writer.TargetNames(s.AtLeastOnce())))
	})
	if err != nil {
		return err
	}
	for _, each := range seeders {
		if each.stop == nil {
			ctl.startSeeder(each)
		}
	}
	return nil
}
