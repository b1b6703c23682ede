package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/logservice"
	"github.com/logplayer/logplayer/internal/opstate"
	"github.com/logplayer/logplayer/internal/player"
	"github.com/logplayer/logplayer/internal/retry"
	"github.com/logplayer/logplayer/internal/rpc"
	"github.com/logplayer/logplayer/internal/source"
	"github.com/logplayer/logplayer/internal/target"
	"github.com/logplayer/logplayer/internal/words"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// A setup is a config with its stores open. It never changes.
type setup struct {
	config.Config
	stores map[place]target.Store
	named  map[string]config.Target
	// Sources run only where there is a writer.
	writer  *logservice.Writer
	sources []*source.Source

	selectors     []span.Selector
	partitionGaps []string
	untaken       []string // sources' tables
}

// A place is all that goes into opening a store.
type place struct {
	url      target.URL
	settings target.Settings
}

func placeOf(t config.Target) place { return place{t.URL, t.Settings} }

func (s *setup) closeUnusedBy(other *setup) (err error) {
	for at, store := range s.stores {
		if other.stores[at] == nil {
			err = errors.Join(err, store.Close())
		}
	}
	return err
}

// checkTables tells whether the log would take the config's tables.
func (s *setup) checkTables() error {
	for i := 0; s.writer != nil && i < len(s.Tables); i++ {
		if err := s.writer.CheckTable(s.Tables[i].Name, s.Tables[i].Columns, s.Tables[i].Rescue); err != nil {
			return fmt.Errorf("tables: %w", err)
		}
	}
	return nil
}

// createTables cannot be undone, so it comes last in a reload.
func (s *setup) createTables() error {
	for i := 0; s.writer != nil && i < len(s.Tables); i++ {
		if _, _, err := s.writer.CreateTable(s.Tables[i].Name, s.Tables[i].Columns, s.Tables[i].Rescue); err != nil {
			return fmt.Errorf("tables: %w", err)
		}
	}
	return nil
}

// apply takes on the parts of a config that can change while the daemon runs, all or none.
func (d *Daemon) apply(ctx context.Context, c config.Config) error {
	grants, err := c.Grants()
	if err != nil {
		return err
	}
	old, next := d.setup.Load(), &setup{Config: c, writer: d.writer.Load(), stores: map[place]target.Store{}, named: map[string]config.Target{}}
	if err := cmp.Or(next.checkTables(), d.openSources(old, next)); err != nil {
		return err
	}
	for _, t := range c.Targets {
		store := old.stores[placeOf(t)]
		if store == nil {
			if store, err = t.URL.Open(t.Settings, d.logger); err != nil {
				return errors.Join(fmt.Errorf("target %s: %w", t.Name, err), next.closeUnusedBy(old))
			}
		}
		next.stores[placeOf(t)], next.named[t.Name] = store, t
	}
	if err := d.play(ctx, next); err != nil {
		return errors.Join(err, next.closeUnusedBy(old))
	}
	if err := next.createTables(); err != nil { // the log has failed since they were checked
		return errors.Join(err, d.play(ctx, old), next.closeUnusedBy(old))
	}
	next.findGaps()
	d.setup.Store(next)
	d.reconfigured.Ring()
	d.guard.SetGrants(grants)
	d.player.LimitRecovery(c.Limits.RecoveryRate)
	switchSources(old, next)
	d.closeInTime(func() error { return old.closeUnusedBy(next) })
	return nil
}

// closeInTime waits only a moment, since a store does not close while somebody's dump stalls.
func (d *Daemon) closeInTime(closeStores func() error) {
	closed := make(chan struct{})
	d.closing.Go(func() {
		defer close(closed)
		if err := closeStores(); err != nil {
			d.logger.Warn("cannot close the store of a former target", "error", err)
		}
	})
	_ = retry.Sleep(context.Background(), time.Second, closed) // nothing calls it off
}

// play gives the player a setup's targets, as operators have left them.
func (d *Daemon) play(ctx context.Context, s *setup) error {
	var targets []player.Target
	seeders := map[string]*seeder{}
	for _, t := range s.Targets {
		standing := d.state.Standing(t.Name)
		played := player.Target{
			Name: t.Name, Store: s.stores[placeOf(t)], Selector: t.Selector,
			Paused: standing&opstate.Paused != 0, Aside: standing&opstate.Seeding != 0,
		}
		played.Hold = t.Hold && standing&opstate.Forgotten == 0 || played.Aside && !played.Paused
		if targets = append(targets, played); played.Aside && !played.Paused {
			only, _ := s.sourceOf(t.Selector) // the seeder shows that there is none
			seeders[t.Name] = &seeder{target: played, source: only}
		}
	}
	if err := d.player.TakeOver(ctx, targets, func() { d.seeders.keep(seeders) }); err != nil {
		return err
	}
	for _, each := range seeders {
		if each.stop == nil {
			d.startSeeder(each)
		}
	}
	return nil
}

func (d *Daemon) reloadOn(ctx context.Context, hangups <-chan os.Signal) {
	for {
		select {
		case <-hangups:
			_, _ = d.reload(ctx) // it logs the outcome, and status shows a refusal
		case <-ctx.Done():
			return
		}
	}
}

// reload reads the config again. If that fails, the old one stays.
func (d *Daemon) reload(ctx context.Context) (*pb.ReloadResponse, error) {
	d.acting.Lock()
	defer d.acting.Unlock()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	old := d.setup.Load()
	c, err := d.load()
	if err == nil {
		err = d.mayReplace(old.Config, c)
	}
	if err == nil {
		err = d.apply(ctx, c)
	}
	if err != nil {
		d.logger.Error("reload refused; the old config stays", "error", err)
		d.refusal.Store(new(words.Error(err)))
		return nil, fmt.Errorf("the reload was refused, and the old config stays: %w", err)
	}
	d.refusal.Store(nil)
	changes := compare(old, d.setup.Load())
	d.logger.Info("reloaded", "added", changes.GetAdded(), "changed", changes.GetChanged(), "removed", changes.GetRemoved(), "sources", len(c.Sources), "tokens", len(c.Tokens))
	return changes, nil
}

func (d *Daemon) mayReplace(old, next config.Config) error {
	old.Limits.RecoveryRate = next.Limits.RecoveryRate
	for _, key := range []struct {
		name string
		same bool
	}{
		{"listen", old.Listen == next.Listen}, {"http", old.HTTPAddr() == next.HTTPAddr()}, {"tls", old.TLS == next.TLS},
		{"data", old.Data == next.Data}, {"log", old.Log == next.Log}, {"pool", old.PoolFirst == next.PoolFirst}, {"limits", old.Limits == next.Limits},
	} {
		if !key.same {
			return fmt.Errorf("`%s` has changed, which takes a restart. A reload changes only targets, sources, tables, tokens and limits.recovery_bytes_per_second", key.name)
		}
	}
	if len(old.Tokens) > 0 && len(next.Tokens) == 0 {
		return errors.New("it has no `tokens`, which would give every caller every right. If that is meant, restart")
	}
	for _, l := range []net.Listener{d.grpc, d.http} {
		if l != nil && !isLoopback(l) && !next.MayBeExposed() {
			return fmt.Errorf("the daemon listens on %v: %w. %s", l.Addr(), rpc.ErrExposed, exposedRemedy)
		}
	}
	return nil
}

func compare(old, next *setup) *pb.ReloadResponse {
	var changes pb.ReloadResponse
	for _, t := range next.Targets {
		if was, existed := old.named[t.Name]; !existed {
			changes.Added = append(changes.Added, t.Name)
		} else if placeOf(was) != placeOf(t) || was.Hold != t.Hold || was.Selector.Fingerprint() != t.Selector.Fingerprint() {
			changes.Changed = append(changes.Changed, t.Name)
		}
	}
	for name := range old.named {
		if _, stays := next.named[name]; !stays {
			changes.Removed = append(changes.Removed, name)
		}
	}
	slices.Sort(changes.Removed)
	for _, s := range next.sources {
		if !slices.Contains(old.sources, s) {
			changes.StartedSources = append(changes.StartedSources, s.Name)
		}
	}
	for _, s := range old.sources {
		if _, err := next.source(s.Name); err != nil {
			changes.StoppedSources = append(changes.StoppedSources, s.Name)
		}
	}
	return &changes
}
