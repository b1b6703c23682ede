package daemon

import (
	"context"
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/player"
	"github.com/logplayer/logplayer/internal/seed"
	"github.com/logplayer/logplayer/internal/source"
	"github.com/logplayer/logplayer/internal/target/postgres"
	"github.com/logplayer/logplayer/internal/verify"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func (a *admin) CompareWithSource(request *pb.CompareWithSourceRequest, call pb.Admin_CompareWithSourceServer) error {
	snapshot, view, err := a.pair(call.Context(), request.GetTarget())
	if err != nil {
		return refused(a.nameWriter(call.Context(), err))
	}
	defer snapshot.Close()
	defer view.Close()
	return refused(verify.Tables(call.Context(), snapshot.Index, snapshot, view, call.Send))
}

// pair returns snapshots of a target and its source at one index. The target stands still until it has both.
func (d *Daemon) pair(ctx context.Context, name string) (snapshot *source.Aligned, view *postgres.View, err error) {
	d.acting.Lock()
	defer d.acting.Unlock()
	s, store, err := d.comparable(name)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, actTimeout, errTooSlow)
	defer cancel()
	err = d.player.Interrupt(ctx, name, func(t player.Target) (err error) {
		if snapshot, err = s.Align(ctx, t.Selector, source.ForComparing); err != nil {
			return err
		}
		view, err = d.viewAt(ctx, t, store, snapshot)
		if err != nil {
			snapshot.Close()
		}
		return err
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return snapshot, view, err
}

var errTooSlow = fmt.Errorf("it did not meet its source within %v: it is far behind, or a transaction stays open in the source. "+
	"Try again after: logplayer wait", actTimeout)

func (d *Daemon) comparable(name string) (*source.Source, *postgres.Store, error) {
	t, err := d.player.Target(name)
	if err != nil {
		return nil, nil, err
	}
	setup := d.setup.Load()
	s, err := setup.sourceOf(t.Selector)
	url, isPostgres := setup.named[name].URL.Postgres()
	switch {
	case err != nil:
		return nil, nil, err
	case s == nil || !isPostgres:
		return nil, nil, errors.New("only a PostgreSQL target can be compared, with a source of this daemon whose tables it takes")
	case t.Paused || t.Aside:
		return nil, nil, errors.New("it is paused or being reseeded, so it cannot be brought to its source's snapshot")
	}
	return s, postgres.Open(url), nil
}

func (d *Daemon) viewAt(ctx context.Context, t player.Target, store *postgres.Store, snapshot *source.Aligned) (*postgres.View, error) {
	defer store.Close()
	log, err := d.log.Describe(ctx, snapshot.Index)
	if err != nil {
		return nil, err
	}
	if err := seed.CatchUp(ctx, t, d.log, snapshot.Index); err != nil {
		return nil, fmt.Errorf("cannot bring it to index %d: %w", snapshot.Index, err)
	}
	view, err := store.View(ctx, log.Name, snapshot.Schemas())
	if err == nil && view.Position() != log.At.Under(t.Selector.Fingerprint()) {
		view.Close()
		return nil, fmt.Errorf("it is not at the snapshot's index %d of this log. If another player feeds it, pause it there first", snapshot.Index)
	}
	return view, err
}
