package delta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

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
	} else if err != nil && d.definition.mayBeRedeclared(schema) {
		return e.redeclare(ctx, d, m, schema)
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

// redeclare is openBatch for a table that has been registered with another key or other types than its rows have.
func (e *edit) redeclare(ctx context.Context, d *draft, m *span.Mutation, schema span.Schema) (*rowBatch, error) {
	if err := d.flush(ctx, e.rows); err != nil {
		return nil, err
	}
	next, changes, err := d.definition.redeclared(schema, e.index)
	if err != nil {
		return nil, reject(m.Table(), lastingError{err, changePartitionBy})
	}
	if err := d.rewriteAs(ctx, e.rows, next, changes); err != nil {
		return nil, err
	}
	d.pending = newPendingRows()
	return e.openBatch(ctx, d, m, schema)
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
