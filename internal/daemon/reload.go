package daemon

import (
	"context"
	"fmt"
	"os"
	"reflect"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// apply takes on the parts of a config that can change while the daemon runs, all or none.
func (d *Daemon) apply(ctx context.Context, c config.Config) (*pb.ReloadResponse, error) {
	grants, err := c.Grants()
	if err != nil {
		return nil, err
	}
	changes, err := d.control.Apply(ctx, c)
	if err == nil {
		d.guard.SetGrants(grants)
	}
	return changes, err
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
	d.reloading.Lock()
	defer d.reloading.Unlock()
	var changes *pb.ReloadResponse
	c, err := d.load()
	if err == nil {
		err = d.mayReplace(d.control.Setup().Config, c)
	}
	if err == nil {
		changes, err = d.apply(ctx, c)
	}
	if err != nil && ctx.Err() != nil { // whoever asked has given up, which says nothing about the config
		return nil, context.Cause(ctx)
	}
	if err != nil {
		d.logger.Error("reload refused; the old config stays", "error", err)
		d.refusal.Store(new(words.Error(err)))
		return nil, fmt.Errorf("the reload was refused, and the old config stays: %w", err)
	}
	d.refusal.Store(nil)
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
		{"kafka", old.Kafka == next.Kafka}, {"mqtt", reflect.DeepEqual(old.MQTT, next.MQTT)},
		{"data", old.Data == next.Data}, {"log", old.Log == next.Log}, {"pool", old.PoolFirst == next.PoolFirst}, {"limits", old.Limits == next.Limits},
	} {
		if !key.same {
			return problem.Errorf("`%s` has changed, which takes a restart", key.name).
				Fix("A reload changes only targets, sources, tables, tokens and limits.recovery_bytes_per_second")
		}
	}
	if len(old.Tokens) > 0 && len(next.Tokens) == 0 {
		return problem.Errorf("it has no `tokens`, which would give every caller every right").Fix("If that is meant, restart")
	}
	for _, l := range d.sockets() {
		if !isLoopback(l) && !next.MayBeExposed() {
			return problem.Errorf("the daemon listens on %v: %w", l.Addr(), rpc.ErrExposed).Fix("%s", exposedRemedy)
		}
	}
	return nil
}
