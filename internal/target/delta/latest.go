package delta

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/span"
)

// An edit is one try at a commit to a table of present rows. Which rows it deletes depends on the files that it has
// seen, so it is committed only as the very next version. The store's turn keeps its own compactions from coming between.
type edit struct {
	*Store
	rows     *rowFiles
	before   map[string]*add // the table's files
	replaced int64           // the size of those that only its history has
	shown    *draft
	copied   *draft // nil unless a copy is under way
	// copyErr says why a copy that is under way cannot go on.
	copyErr       error
	copyID        int64
	isCopyChanged bool
	// otherLogs have rows in the table too.
	otherLogs []string
	isReseed  bool
	index     uint64 // of the entry that is being applied
}

// beginEdit takes the turn. If it succeeds, the edit must be released.
func (s *Store) beginEdit(ctx context.Context, fence string, look func(*table, *edit) error) (*edit, error) {
	e := &edit{Store: s, rows: new(rowFiles)}
	select {
	case e.rows.known = <-s.turn:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	err := s.withTable(ctx, func(t *table) (err error) {
		if err := t.refresh(ctx); err != nil {
			return err
		}
		e.rows.stagedFiles, e.before, e.copyID = t.beginStaging(fence), maps.Clone(t.files), t.copyID()
		e.shown, e.replaced = newDraft(t.definition, t.files), t.replacedBytes()
		e.copied, err = t.readCopy(ctx)
		if errors.Is(err, errCopyLost) {
			e.copyErr, err = err, nil
		}
		return cmp.Or(err, look(t, e))
	})
	if err != nil {
		s.turn <- e.rows.known
		return nil, err
	}
	return e, nil
}

// release gives the turn back. It keeps what is known of the files from before the edit too, in case that was not committed.
func (e *edit) release() {
	e.rows.known.keepOnly(e.shown, e.copied, &draft{files: e.before})
	e.turn <- e.rows.known
}

// prepareLatest is prepare for a table of present rows.
func (s *Store) prepareLatest(ctx context.Context, log string, sp span.Span) (ending, error) {
	e, err := s.beginEdit(ctx, fencePrefix+log, func(t *table, e *edit) error {
		e.otherLogs, e.isReseed = t.logsBesides(log), connector.IsReseed(sp)
		return t.checkPosition(log, sp.From())
	})
	if err != nil {
		return nil, err
	}
	actions, err := e.apply(ctx, sp)
	end := func(commit bool) error {
		defer e.release()
		if !commit {
			e.rows.discard(ctx)
			return nil
		}
		return e.commit(ctx, e.rows.stagedFiles, "MERGE", func(t *table) []action { return append(actions, t.positionActions(log, sp.To())...) })
	}
	if err != nil {
		return nil, cmp.Or(end(false), err)
	}
	return end, nil
}

// commit writes the version that the edit has aimed at, with files that it or a compaction has staged.
func (e *edit) commit(ctx context.Context, staged *stagedFiles, operation string, actions func(*table) []action) error {
	err := e.withTable(ctx, func(t *table) error {
		return t.commit(ctx, operation, func() ([]action, error) {
			if t.version+1 != e.rows.version || !staged.canCommit(t.snapshot) {
				return nil, errStale // its files are left to deleteOrphans, since the commit that came between may be this one
			}
			return actions(t), nil
		})
	})
	if err == nil {
		e.committed.Ring()
	}
	return err
}

// apply works a span into the drafts, stores their files, and returns the actions that make them the table's.
func (e *edit) apply(ctx context.Context, sp span.Span) ([]action, error) {
	if e.shown.definition == nil {
		e.shown.definition = e.newDefinition()
	}
	e.shown.definition = e.shown.definition.withHistory(e.History)
	if !goesForward(sp) { // the entries that follow are not those of the copy
		e.setCopy(nil)
	}
	types := typer{shared: e.shared}
	defer types.close()
	for entry := range sp.Entries() {
		e.index = entry.Index()
		for m := range entry.Mutations() {
			if m.SchemaID() == 0 {
				types.give(&m)
			}
			if err := e.mutate(ctx, &m, func() span.Schema { return types.schemaOf(entry, m) }); err != nil {
				return nil, err
			}
		}
	}
	if !e.shown.definition.holdsLatest() { // the span is a marker or a move, or it would have been rejected
		return e.shown.definition.changesSince(e.rows.base), nil
	}
	return e.seal(ctx, true)
}

// goesForward tells deliveries and skips from the moves that take a store back or to another log.
func goesForward(sp span.Span) bool {
	from, to := sp.From(), sp.To()
	return from.IsEmpty() || from.LogID() == to.LogID() && from.Selector() == to.Selector() && from.Index() <= to.Index()
}

func (e *edit) seal(ctx context.Context, dataChange bool) (actions []action, err error) {
	vectors := newVectorsFile(e.rows.version)
	steps := []func() error{
		func() error { return e.shown.flush(ctx, e.rows) },
		func() error { return e.shown.dropDeletedRows(ctx, e.rows, e.replaced) },
		func() error { return e.shown.seal(ctx, e.rows, vectors) },
	}
	if e.isCopyChanged && e.copied != nil {
		steps = append(steps,
			func() error { return e.copied.flush(ctx, e.rows) },
			func() error { return e.copied.mergeSmallFiles(ctx, e.rows) },
			func() error { return e.copied.seal(ctx, e.rows, vectors) },
			func() (err error) { e.copyID, err = e.rows.writeCopy(ctx, e.copied); return err })
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, err
		}
	}
	if vectors.Bytes() != nil {
		err = e.files.Create(ctx, vectors.Name(), vectors.Bytes())
	}
	return slices.Concat(e.shown.definition.changesSince(e.rows.base), []action{copyAction(e.copyID)}, e.shown.changesFrom(e.before, dataChange)), err
}

func (e *edit) setCopy(d *draft) { e.copied, e.copyErr, e.copyID, e.isCopyChanged = d, nil, 0, true }
