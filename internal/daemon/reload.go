package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/opstate"
	"github.com/logplayer/logplayer/internal/player"
	"github.com/logplayer/logplayer/internal/rpc"
	"github.com/logplayer/logplayer/internal/secure"
	"github.com/logplayer/logplayer/internal/target"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// A setup is a config with its stores open. It never changes.
type setup struct {
	config.Config
	stores map[place]target.Store
	named  map[string]config.Target
}

// A place is all that goes into opening a store.
type place struct {
	url         target.URL
	credentials secure.Credentials
}

func placeOf(t config.Target) place { return place{t.URL, t.Credentials} }

func (s *setup) closeUnusedBy(other *setup) (err error) {
	for at, store := range s.stores {
		if other.stores[at] == nil {
			err = errors.Join(err, store.Close())
		}
	}
	return err
}

// apply takes on the parts of a config that can change while the daemon runs, all or none.
func (d *Daemon) apply(ctx context.Context, c config.Config) error {
	grants, err := c.Grants()
	if err != nil {
		return err
	}
	old, next := d.setup.Load(), &setup{c, map[place]target.Store{}, map[string]config.Target{}}
	for _, t := range c.Targets {
		store := old.stores[placeOf(t)]
		if store == nil {
			if store, err = t.URL.Open(t.Credentials, d.logger); err != nil {
				return errors.Join(fmt.Errorf("target %s: %w", t.Name, err), next.closeUnusedBy(old))
			}
		}
		next.stores[placeOf(t)], next.named[t.Name] = store, t
	}
	if err := d.play(ctx, next); err != nil {
		return errors.Join(err, next.closeUnusedBy(old))
	}
	d.setup.Store(next)
	d.guard.SetGrants(grants)
	d.player.LimitRecovery(c.Limits.RecoveryRate)
	if err := old.closeUnusedBy(next); err != nil {
		d.logger.Warn("cannot close the store of a former target", "error", err)
	}
	return nil
}

// play gives the player a setup's targets, as operators have left them.
func (d *Daemon) play(ctx context.Context, s *setup) error {
	var targets []player.Target
	for _, t := range s.Targets {
		standing := d.state.Standing(t.Name)
		targets = append(targets, player.Target{
			Name: t.Name, Store: s.stores[placeOf(t)], Selector: t.Selector,
			Hold: t.Hold && standing&opstate.Forgotten == 0, Paused: standing&opstate.Paused != 0,
		})
	}
	return d.player.SetTargets(ctx, targets)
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
		d.refusal.Store(new(message(err)))
		return nil, fmt.Errorf("the reload was refused, and the old config stays: %w", err)
	}
	d.refusal.Store(nil)
	changes := compare(old, d.setup.Load())
	d.logger.Info("reloaded", "added", changes.GetAdded(), "changed", changes.GetChanged(), "removed", changes.GetRemoved())
	return changes, nil
}

func (d *Daemon) mayReplace(old, next config.Config) error {
	old.Limits.RecoveryRate = next.Limits.RecoveryRate
	for _, key := range []struct {
		name string
		same bool
	}{
		{"listen", old.Listen == next.Listen}, {"http", old.HTTPAddr() == next.HTTPAddr()}, {"tls", old.TLS == next.TLS},
		{"data", old.Data == next.Data}, {"log", old.Log == next.Log}, {"limits", old.Limits == next.Limits},
	} {
		if !key.same {
			return fmt.Errorf("`%s` has changed, which takes a restart. A reload changes only targets, tokens and limits.recovery_bytes_per_second", key.name)
		}
	}
	for _, l := range []net.Listener{d.grpc, d.http} {
		if l != nil && !l.Addr().(*net.TCPAddr).IP.IsLoopback() && !next.MayBeExposed() {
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
	return &changes
}
