package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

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

// compare compares a target with each of its sources in turn, and then with the log if its store asks for that. Its reports
// have the totals so far.
func (ctl *Controller) compare(ctx context.Context, name string, report func(*pb.CompareWithSourceResponse) error) error {
	t, sources, err := ctl.findComparable(name)
	if err != nil {
		return err
	}
	last := new(pb.CompareWithSourceResponse)
	addingUp := func() func(*pb.CompareWithSourceResponse) error {
		before := last
		return func(r *pb.CompareWithSourceResponse) error {
			r.Read, r.Equal, r.Different = r.GetRead()+before.GetRead(), r.GetEqual()+before.GetEqual(), r.GetDifferent()+before.GetDifferent()
			last = r
			return report(r)
		}
	}
	for _, s := range sources {
		snapshot, view, err := ctl.snapshotBoth(ctx, name, s)
		if err != nil {
			return err
		}
		err = verify.Tables(ctx, snapshot.Index, snapshot, view, addingUp())
		view.Close()
		snapshot.Close()
		if err != nil {
			return err
		}
	}
	if reader, ok := connector.Ability[connector.RowReader](t.Store); ok {
		return ctl.compareWithLog(ctx, t, reader, len(sources) > 0, addingUp())
	}
	return nil
}

// compareWithLog compares the rows that no source has been asked for.
func (ctl *Controller) compareWithLog(ctx context.Context, t player.Target, reader connector.RowReader, hasSources bool,
	report func(*pb.CompareWithSourceResponse) error,
) error {
	log, err := ctl.log.Describe(ctx, 0)
	if err != nil {
		return err
	}
	rows, err := reader.ReadRows(ctx, log.Name)
	if err != nil {
		return err
	}
	totals := &pb.CompareWithSourceResponse{ComparedWith: "the log", Unchecked: rows.Unreadable()}
	tables, hasOthers := rows.Tables(), false
	for _, table := range slices.Sorted(maps.Keys(tables)) {
		hasOthers = hasOthers || !tables[table]
		if tables[table] && !hasSources {
			totals.Unchecked = append(totals.Unchecked, "table "+table+", whose source is not this daemon's")
		}
	}
	if hasSources && !hasOthers {
		return nil
	} else if hasSources {
		totals.ComparedWith = "the source and the log"
	}
	var unsent error
	result, err := verify.Run(ctx, verify.Options{
		Log: ctl.log, Selector: t.Selector, Repairs: t.Repairs,
		Rows: func() (connector.StoredRows, error) { return reader.ReadRows(ctx, log.Name) },
		Audit: func() (records []*pb.AuditRecord, err error) {
			err = ctl.operator.Each(t.Name, false, func(r *pb.AuditRecord) error { records = append(records, r); return nil })
			return records, err
		},
		Progress: func(uint64, uint64) {},
		Differs: func(table string, key []byte, problem string) {
			unsent = cmp.Or(unsent, report(&pb.CompareWithSourceResponse{Difference: &pb.Difference{Table: table, Key: key, Problem: problem}}))
		},
	})
	if err := cmp.Or(err, unsent); err != nil {
		return err
	}
	totals.Index, totals.Equal, totals.Different = result.Index, uint64(result.Equal), uint64(result.Different)
	totals.Unchecked = append(totals.Unchecked, result.NotChecked()...)
	return report(totals)
}

// snapshotBoth returns snapshots of a source and of its target at the same index. Delivery to the target is interrupted
// until it has both.
func (ctl *Controller) snapshotBoth(ctx context.Context, name string, s *source.Runner) (snapshot *source.Snapshot, view connector.View, err error) {
	ctl.actionMu.Lock()
	defer ctl.actionMu.Unlock()
	if _, _, err := ctl.findComparable(name); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, actTimeout, errTooSlow)
	defer cancel()
	err = ctl.player.Interrupt(ctx, name, func(t player.Target) (err error) {
		snapshot, err = s.Snapshot(ctx, t.Selector, source.ForComparing)
		if err != nil {
			return err
		}
		view, err = ctl.viewAt(ctx, t, snapshot)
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

// findComparable returns a target, and the sources that it is to be compared with.
func (ctl *Controller) findComparable(name string) (player.Target, []*source.Runner, error) {
	t, err := ctl.player.Target(name)
	if err != nil {
		return t, nil, err
	}
	setup := ctl.Setup()
	_, readsRows := connector.Ability[connector.RowReader](t.Store)
	if readsRows && !connector.AbilitiesOf(t.Store).Migrates { // it has every change, and so is compared with the log alone
		return t, nil, nil
	}
	s, err := setup.sourcesOf(t.Selector)
	_, isViewer := setup.targets[name].Target.Target.(connector.Viewer)
	switch {
	case err != nil || readsRows && len(s) == 0:
	case !isViewer && !readsRows:
		err = errors.New("its kind of store cannot be compared with a source")
	case len(s) == 0:
		err = errors.New("it is compared with a source, and takes the tables of no source of this daemon")
	case t.Paused || t.Reseeding:
		err = errors.New("it is paused or being reseeded, so it cannot be brought to its source's snapshot")
	}
	return t, s, err
}

// viewAt returns the target's view at a snapshot.
func (ctl *Controller) viewAt(ctx context.Context, t player.Target, snapshot *source.Snapshot) (view connector.View, err error) {
	log, err := ctl.log.Describe(ctx, snapshot.Index)
	if err != nil {
		return nil, err
	}
	if err := seed.CatchUp(ctx, t, ctl.log, snapshot.Index); err != nil {
		return nil, fmt.Errorf("cannot bring it to index %d: %w", snapshot.Index, err)
	}
	if reader, ok := connector.Ability[connector.RowReader](t.Store); ok {
		var rows connector.StoredRows
		rows, err = reader.ReadRows(ctx, log.Name)
		view = verify.RowsAsView(rows)
	} else {
		view, err = ctl.Setup().targets[t.Name].Target.Target.(connector.Viewer).View(ctx, log.Name, snapshot.Schemas())
	}
	if err == nil && view.Position() != log.At.Under(t.Selector.Fingerprint()) {
		view.Close()
		err = problem.Errorf("it is not at the snapshot's index %d of this log", snapshot.Index).
			Fix("If another player feeds it, pause it there first")
	}
	return view, err
}
