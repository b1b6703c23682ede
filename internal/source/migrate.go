package source

import (
	"bytes"
	"cmp"
	"context"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/span"
)

// The methods of this file change a table's stage. They need the turn.

// put gives a table its next state, or with nil removes it, as a part of the entry that is being made.
func (f *feed) put(name string, t *tableState) {
	was, _ := f.store.table(name)
	f.edits.Add(1)
	f.store.set(name, t)
	f.edited[name] = true
	if t == nil || t.copyKind() == span.NoCopy {
		f.stopWorker(name)
	}
	if t != nil && t.Copy != nil && t.Copy.Kind == span.NoCopy {
		f.queue.add(name, false)
	}
	f.logTable(name, was, t)
}

func (f *feed) Copy(d connector.Definition, p connector.Placement, replaced bool) {
	name := d.Schema.Table()
	t, exists := f.store.table(name)
	switch {
	case !exists:
		t.Stale, t.Asked = "it is new", true
	case t.Placement != p:
		t.invalidate("its shard_by or its filters have changed")
		t.Asked = true
	case t.Schema != d.Schema.ID():
		t.invalidate("its columns have changed")
	}
	t.Placement, t.Schema, t.detail, t.Copy = p, d.Schema.ID(), d.Detail, new(copyState)
	t.Replaced = t.Replaced || replaced
	f.put(name, &t)
}

func (f *feed) Invalidate(name, cause string) {
	t, exists := f.store.table(name)
	if !exists {
		return
	}
	f.withdraw(name)
	t.invalidate(cause)
	f.miss(&t, cause)
	f.put(name, &t)
}

// miss records that stores which do not migrate have wrong rows from here on. A survey decides what follows for each.
func (f *feed) miss(t *tableState, cause string) {
	t.Missed = missed{Cause: cause, Index: f.log.Info().End.Index()}
	if t.copyKind() != span.NoCopy {
		t.editCopy().Outdated = true
	}
	f.wake.Ring()
}

func (f *feed) Diverge(name string, key []byte, cause string) {
	if t, exists := f.store.table(name); exists && (t.addLacking(key) || t.Diverged == "") {
		t.Diverged = cmp.Or(t.Diverged, cause)
		f.put(name, &t)
	}
}

func (f *feed) Migrate(ctx context.Context, before uint64, m connector.Migration) error {
	t, _ := f.store.table(m.Table)
	if t.Schema == 0 {
		t.Schema, t.Shown = m.Before.ID(), m.Before.ID()
	}
	name := m.Schema.Table()
	if name != m.Table && (!t.isShown() || f.targets.LacksRowsAfterRename(name, m.Table)) {
		err := f.remove(ctx, before, m.Table, true)
		f.Copy(m.Definition, t.Placement, false)
		return err
	}
	if (m.Removed != nil || m.Stale != nil) && !f.followsPartitions(ctx, m.Table) {
		f.put(m.Table, &t)
		f.Invalidate(m.Table, partitionsCause(m))
		return nil
	}
	if m.Removed != nil {
		if err := f.clearPartitions(ctx, before, &t, span.RemovePartitions, m.Removed, partitionsCause(m)); err != nil {
			return err
		}
	}
	if err := f.redefine(ctx, before, &t, m); err != nil {
		return err
	}
	f.queuePartitions(&t, m.Stale)
	if m.ChangesRows != "" {
		f.miss(&t, m.ChangesRows)
	}
	if name != m.Table {
		f.put(m.Table, nil)
	}
	f.put(name, &t)
	return f.endStep(ctx)
}

func partitionsCause(m connector.Migration) string {
	if m.Removed != nil {
		return "a partition was detached or dropped with its rows"
	}
	return m.Stale[0].Cause
}

// redefine gives a state its next schema and detail, and tells targets what that changes for them.
func (f *feed) redefine(ctx context.Context, before uint64, t *tableState, m connector.Migration) (err error) {
	changesRows := t.Schema != m.Schema.ID() || m.Relabels != nil
	changes := changesRows || !bytes.Equal(connector.StructureOf(t.detail), connector.StructureOf(m.Detail))
	t.Schema, t.detail = m.Schema.ID(), m.Detail
	switch {
	case !changes:
		return nil
	case t.isShown():
		err = f.appendMigration(ctx, before, f.schema(t.Shown), m)
		t.Shown = t.Schema
	case t.copyKind() != span.NoCopy && !changesRows: // a long copy must outlast the partitions that come meanwhile
		a := span.Alteration{Before: m.Schema, Postgres: connector.StructureOf(m.Detail)}
		err = f.add(ctx, before, span.Alter(m.Schema, a).InCopy(t.copyKind()))
	}
	if changesRows && t.Copy != nil { // the rows that it has read are of the old schema
		t.Copy = new(copyState)
	}
	t.Generation++
	return err
}

// appendMigration follows a rename with a drop of the old name, for the targets that take only that.
func (f *feed) appendMigration(ctx context.Context, before uint64, old span.Schema, m connector.Migration) error {
	mutations := []span.Mutation{span.Alter(m.Schema, span.Alteration{Before: old, Defaults: m.Defaults, Relabels: m.Relabels, Postgres: connector.StructureOf(m.Detail)})}
	if old.Table() != m.Schema.Table() {
		mutations = append(mutations, span.Alter(old, span.Alteration{Kind: span.DropTable}))
	}
	f.logger.Info("table altered", "table", m.Schema.Table())
	return f.add(ctx, before, mutations...)
}

func (f *feed) Remove(ctx context.Context, name string, dropped bool) error {
	return cmp.Or(f.remove(ctx, 0, name, dropped), f.endStep(ctx))
}

func (f *feed) remove(ctx context.Context, before uint64, name string, dropped bool) (err error) {
	t, _ := f.store.table(name)
	switch schema := f.schema(t.Schema); {
	case t.Schema == 0:
	case dropped:
		f.logger.Info("table dropped", "table", name)
		err = f.add(ctx, before, span.Alter(schema, span.Alteration{Kind: span.DropTable}))
	case t.isPending():
		err = f.add(ctx, before, span.Alter(schema, span.Alteration{Kind: span.CancelCopy}))
	}
	f.put(name, nil)
	return err
}

// endStep gives each of a survey's steps an entry of its own, since a store may need a lock for each table of an entry.
func (f *feed) endStep(ctx context.Context) error {
	if !f.isBetween || f.draft.Len() == 0 {
		return nil
	}
	return f.cut(ctx, true)
}

// alteration returns one that takes targets from the table that they show to the one that the state has.
func (f *feed) alteration(kind span.AlterKind, t tableState) span.Alteration {
	a := span.Alteration{Kind: kind, Before: f.schema(t.Shown), Replaced: t.Replaced, Postgres: connector.StructureOf(t.detail)}
	if p := t.copiedPartition(); p != 0 {
		a.Partitions = []uint32{p}
	}
	return a
}
