package delta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// An edit is one try at a commit to a table of present rows. Which rows it deletes depends on the files that it has
// seen, so it is committed only as the very next version. The store's turn keeps its own compactions from coming between.
type edit struct {
	*Store
	rows   *rowFiles
	before map[string]*add // the table's files
	shown  *draft
	copied *draft // nil unless a copy is under way
	// copyErr says why a copy that is under way cannot go on.
	copyErr       error
	copyID        int64
	isCopyChanged bool
	// otherLogs have rows in the table too.
	otherLogs []string
	isReseed  bool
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
		e.shown = newDraft(t.definition, t.files)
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
		func() error { return e.shown.dropDeletedRows(ctx, e.rows) },
		func() error { return e.shown.seal(ctx, e.rows, vectors) },
	}
	if e.isCopyChanged && e.copied != nil {
		steps = append(steps,
			func() error { return e.copied.flush(ctx, e.rows) },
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

func reject(table string, err error) error {
	return shard.Reject(fmt.Errorf("table %q: %w", table, err))
}

// pendingBytes limits the mutations that a draft holds in memory.
const pendingBytes = 48 << 20

// mutate applies one mutation. It asks for the schema only if it needs that.
func (e *edit) mutate(ctx context.Context, m *span.Mutation, schemaOf func() span.Schema) error {
	if m.Op() == span.OpAlter {
		return e.alter(ctx, *m, schemaOf())
	}
	d := e.shown
	if m.Copy() != span.NoCopy {
		if err := e.checkCopying(m.Table()); err != nil {
			return err
		}
		d, e.isCopyChanged = e.copied, true
	}
	if m.Op() == span.OpTruncate {
		if err := cmp.Or(e.checkTable(d, m.Table()), e.checkReplaceable(d, m.Table(), schemaOf())); err != nil {
			return err
		}
		*d = *newDraft(d.definition, nil)
	}
	if d.pending == nil {
		d.pending = newPendingRows()
	}
	b := d.pending.batches[m.SchemaID()]
	if b == nil || m.Table() != d.definition.Configuration[tableProperty] {
		var err error
		b, err = e.openBatch(ctx, d, m, schemaOf())
		if err != nil {
			return err
		}
	}
	if m.Op() == span.OpTruncate {
		return nil
	}
	if err := d.pending.take(b, m); err != nil {
		return shard.Reject(fmt.Errorf("record %d, of table %q: %w", m.Ordinal()+1, m.Table(), err))
	}
	if d.pending.bytes > pendingBytes {
		return d.flush(ctx, e.rows)
	}
	return nil
}

func (e *edit) checkTable(d *draft, table string) error {
	if err := d.definition.checkTable(table); err != nil {
		return reject(table, err)
	}
	if d.definition.Configuration[appendOnly] == "true" {
		return reject(table, lastingError{fmt.Errorf("the Delta table has the property %s", appendOnly), "Unset it. The target then goes on by itself"})
	}
	return nil
}

func (e *edit) checkCopying(table string) error {
	if e.copied == nil {
		return reject(table, needsReseed("%w", cmp.Or(e.copyErr, errors.New("it is being copied, and the target has missed the copy's beginning"))))
	}
	return nil
}

// checkReplaceable refuses to remove all of a source's table if another log has rows there. The nodes of a pool share
// their tables, so a truncate of one of those is meant for all.
func (e *edit) checkReplaceable(d *draft, table string, schema span.Schema) error {
	if d == e.shown && len(d.files) > 0 && len(e.otherLogs) > 0 && !e.isReseed && isSources(schema) {
		return reject(table, connector.ForeignRows{Logs: e.otherLogs})
	}
	return nil
}

// openBatch fits a draft to a mutation's schema, and gives it a batch for that. A draft with no rows takes any schema.
func (e *edit) openBatch(ctx context.Context, d *draft, m *span.Mutation, schema span.Schema) (*rowBatch, error) {
	if schema.ID() != m.SchemaID() {
		return nil, reject(m.Table(), errNoSchema)
	}
	if err := e.checkTable(d, m.Table()); err != nil {
		return nil, err
	}
	if d.definition.isDefined() && !d.definition.isLaidOutFor(e.PartitionBy) && len(d.files) > 0 {
		if err := d.repartition(ctx, e.rows, e.Options); err != nil {
			return nil, err
		}
		d.pending = newPendingRows() // it had none, since this comes before its first batch
	}
	s, err := d.definition.shapeAsIs(schema)
	isUnfit := err != nil || !d.definition.isDefined() || !d.definition.isLaidOutFor(e.PartitionBy)
	if isUnfit && len(d.files) == 0 && len(d.pending.batches) == 0 {
		s, err = d.definition.shapeAnew(strings.Clone(m.Table()), schema, e.Options)
	}
	if err != nil {
		return nil, reject(m.Table(), withOwnRemedy(err))
	}
	b, err := newRowBatch(s, schema)
	if err != nil {
		return nil, reject(m.Table(), err)
	}
	d.definition, d.pending.batches[m.SchemaID()] = s.definition, b
	return b, nil
}

func (e *edit) alter(ctx context.Context, m span.Mutation, schema span.Schema) error {
	a, err := m.Alteration()
	if schema.ID() == 0 {
		err = errNoSchema
	}
	table, holds := schema.Table(), e.shown.definition.Configuration[tableProperty]
	switch {
	case err != nil:
		return reject(m.Table(), err)
	case a.Kind == span.CancelCopy || a.Kind == span.DropTable: // a table that is dropped keeps its last rows
		if holds == table {
			e.setCopy(nil)
		}
		return nil
	case a.Kind == span.BeginCopy:
		return e.beginCopy(schema)
	case a.Kind == span.EndCopy:
		return e.endCopy(ctx, schema)
	case a.Kind != span.ChangeTable:
		return reject(table, fmt.Errorf("an alter of kind %d is not known", a.Kind))
	case m.Copy() != span.NoCopy: // of its indexes or partitions, since any other begins the copy again
		return nil
	case a.Before.ID() != 0 && a.Before.Table() != table && a.Before.Table() != holds:
		return reject(table, needsReseed("it was called %q, and its rows are not in this Delta table", a.Before.Table()))
	}
	if err := cmp.Or(e.checkTable(e.shown, cmp.Or(a.Before.Table(), table)), e.shown.flush(ctx, e.rows)); err != nil {
		return err
	}
	return e.shown.migrate(ctx, e.rows, a, schema, e.Options)
}

func (e *edit) beginCopy(schema span.Schema) error {
	if err := cmp.Or(e.checkTable(e.shown, schema.Table()), e.checkReplaceable(e.shown, schema.Table(), schema)); err != nil {
		return err
	}
	s, err := e.shown.definition.shapeAnew(schema.Table(), schema, e.Options)
	if err != nil {
		return reject(schema.Table(), withOwnRemedy(err))
	}
	if !e.shown.definition.isDefined() {
		e.shown.definition = s.definition
	}
	e.setCopy(newDraft(s.definition, nil))
	return nil
}

func (e *edit) endCopy(ctx context.Context, schema span.Schema) error {
	if err := cmp.Or(e.checkTable(e.shown, schema.Table()), e.checkCopying(schema.Table())); err != nil {
		return err
	}
	err := cmp.Or(e.rows.checkCopy(ctx, e.copied), e.copied.flush(ctx, e.rows))
	if errors.Is(err, errCopyLost) {
		return reject(schema.Table(), needsReseed("%w", err))
	} else if err != nil {
		return err
	}
	e.copied.definition = e.shown.definition.takeShapeOf(e.copied.definition)
	e.shown = e.copied
	e.setCopy(nil)
	return nil
}
