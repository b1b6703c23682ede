package control

import (
	"context"
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/player"
	"github.com/logplayer/logplayer/internal/ops/seed"
	"github.com/logplayer/logplayer/internal/ops/verify"
	"github.com/logplayer/logplayer/internal/source"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func (a *Admin) CompareWithSource(request *pb.CompareWithSourceRequest, call pb.Admin_CompareWithSourceServer) error {
	return Refused(a.redirectToWriter(call.Context(), a.compare(call.Context(), request.GetTarget(), call.Send)))
}

// compare compares a target with each of its sources in turn. Its reports have the totals so far.
func (ctl *Controller) compare(ctx context.Context, name string, report func(*pb.CompareWithSourceResponse) error) error {
	sources, _, err := ctl.findComparable(name)
	if err != nil {
		return err
	}
	last := new(pb.CompareWithSourceResponse)
	for _, s := range sources {
		snapshot, view, err := ctl.snapshotBoth(ctx, name, s)
		if err != nil {
			return err
		}
		before := last
		err = verify.Tables(ctx, snapshot.Index, snapshot, view, func(r *pb.CompareWithSourceResponse) error {
			r.Read, r.Equal, r.Different = r.GetRead()+before.GetRead(), r.GetEqual()+before.GetEqual(), r.GetDifferent()+before.GetDifferent()
			last = r
			return report(r)
		})
		view.Close()
		snapshot.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

// snapshotBoth returns snapshots of a source and of its target at the same index. Delivery to the target is interrupted
// until it has both.
func (ctl *Controller) snapshotBoth(ctx context.Context, name string, s *source.Runner) (snapshot *source.Snapshot, view connector.View, err error) {
	ctl.actionMu.Lock()
	defer ctl.actionMu.Unlock()
	_, store, err := ctl.findComparable(name)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, actTimeout, errTooSlow)
	defer cancel()
	err = ctl.player.Interrupt(ctx, name, func(t player.Target) (err error) {
		snapshot, err = s.Snapshot(ctx, t.Selector, source.ForComparing)
		if err != nil {
			return err
		}
		view, err = ctl.viewAt(ctx, t, store, snapshot)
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

var errTooSlow = problem.Errorf("it did not meet its source within %v: it is far behind, or a transaction stays open in the source", actTimeout).
	Fix("Try again after: logplayer wait")

func (ctl *Controller) findComparable(name string) ([]*source.Runner, connector.Viewer, error) {
	t, err := ctl.player.Target(name)
	if err != nil {
		return nil, nil, err
	}
	setup := ctl.Setup()
	s, err := setup.sourcesOf(t.Selector)
	viewer, isViewer := setup.targets[name].Target.Target.(connector.Viewer)
	switch {
	case err != nil:
		return nil, nil, err
	case !isViewer:
		return nil, nil, errors.New("its kind of store cannot be compared with a source")
	case len(s) == 0:
		return nil, nil, errors.New("it is compared with a source, and takes the tables of no source of this daemon")
	case t.Paused || t.Reseeding:
		return nil, nil, errors.New("it is paused or being reseeded, so it cannot be brought to its source's snapshot")
	}
	return s, viewer, nil
}

func (ctl *Controller) viewAt(ctx context.Context, t player.Target, store connector.Viewer, snapshot *source.Snapshot) (connector.View, error) {
	log, err := ctl.log.Describe(ctx, snapshot.Index)
	if err != nil {
		return nil, err
	}
	if err := seed.CatchUp(ctx, t, ctl.log, snapshot.Index); err != nil {
		return nil, fmt.Errorf("cannot bring it to index %d: %w", snapshot.Index, err)
	}
	view, err := store.View(ctx, log.Name, snapshot.Schemas())
	if err == nil && view.Position() != log.At.Under(t.Selector.Fingerprint()) {
		view.Close()
		return nil, problem.Errorf("it is not at the snapshot's index %d of this log", snapshot.Index).
			Fix("If another player feeds it, pause it there first")
	}
	return view, err
}
