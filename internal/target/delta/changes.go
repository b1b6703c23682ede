package delta

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/logplayer/logplayer/span"
)

// prepareChanges is prepare for a table that has a row for each mutation.
func (s *Store) prepareChanges(ctx context.Context, log string, sp span.Span, mayRetype bool) (ending, error) {
	pending := &pendingCommit{Options: s.Options}
	keepRewrite := func(err error) error {
		if err != nil && pending.rewrite != nil {
			s.unfinished.Store(pending.rewrite)
		}
		return err
	}
	err := s.withTable(ctx, func(t *table) error {
		if err := t.refresh(ctx); err != nil {
			return err
		}
		pending.stagedFiles, pending.definition = t.beginStaging(fencePrefix+log), t.definition
		pending.wasEmpty = len(t.files) == 0
		if mayRetype {
			pending.rewrite = t.beginRewrite(fencePrefix+log, s.unfinished.Swap(nil))
		}
		return t.checkPosition(log, sp.From())
	})
	if err != nil {
		return nil, keepRewrite(err)
	}
	if pending.definition == nil {
		pending.definition = s.newDefinition()
	}
	pending.definition = pending.definition.withHistory(s.History)
	spare := cmp.Or(s.spare.Swap(nil), new([]*fileWriter))
	writers, err := pending.writeFiles(ctx, log, sp, *spare)
	cause, _ := errors.AsType[*schemaMismatch](err)
	s.lastMismatch.Store(cause)
	if err != nil {
		pending.discard(ctx)
		return nil, keepRewrite(err)
	}
	if !s.isOfLake { // whose many tables would each keep the memory of their largest span
		s.spare.Store(&writers)
	}
	return func(commit bool) error {
		if !commit {
			pending.discard(ctx)
			return keepRewrite(errStale)
		}
		return keepRewrite(s.commitStaged(ctx, pending.stagedFiles, "STREAMING UPDATE", func(t *table) ([]action, error) {
			return pending.actionsFor(ctx, t, log, sp)
		}))
	}, nil
}

// actionsFor returns those of the commit, but for the adds of the span's own files.
func (d *pendingCommit) actionsFor(ctx context.Context, t *table, log string, sp span.Span) ([]action, error) {
	actions := slices.Concat(d.definition.changesSince(d.base), t.positionActions(log, sp.To()))
	err := t.checkPosition(log, sp.From())
	if err == nil && d.laidOut && len(t.files) > 0 { // another writer has added files with no partition
		err = errStale
	}
	if err != nil || d.rewrite == nil || !d.canCommit(t.snapshot) {
		return actions, err
	}
	replacements, err := d.rewrite.actions(ctx, slices.Collect(maps.Values(t.files)))
	if _, refused := errors.AsType[refusal](err); refused { // for a file that has just come; the next try rejects the span
		err = errStale
	}
	return append(actions, replacements...), err
}
