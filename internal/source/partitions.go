package source

import (
	"context"
	"slices"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/span"
)

// A partition of a source's table can lose or gain rows that the stream does not bring. A store that mirrors PostgreSQL
// follows that at the cost of the one partition. Any other that migrates needs the whole table again, and then all get it.
// The methods of this file need the turn.

func (f *feed) followsPartitions(ctx context.Context, table string) bool {
	return !slices.ContainsFunc(f.targets.Takers(ctx, table), func(t Taker) bool { return (t.Migrates || t.Merges) && !t.MirrorsPostgres })
}

func (f *feed) EmptyPartitions(ctx context.Context, before uint64, name string, partitions []uint32) error {
	const cause = "a partition was truncated"
	if !f.followsPartitions(ctx, name) {
		f.Invalidate(name, cause)
		return nil
	}
	t, _ := f.store.table(name)
	err := f.clearPartitions(ctx, before, &t, span.EmptyPartitions, partitions, cause)
	f.put(name, &t)
	return err
}

// clearPartitions tells targets that some partitions have lost their rows, or have gone.
func (f *feed) clearPartitions(ctx context.Context, before uint64, t *tableState, kind span.AlterKind, partitions []uint32, cause string) error {
	schema := f.schema(t.Schema)
	var mutations []span.Mutation
	if t.copyKind() == span.PartitionCopy {
		t.Copy, mutations = new(copyState), append(mutations, span.Alter(schema, span.Alteration{Kind: span.CancelCopy}))
	}
	if t.isShown() || t.copyKind() != span.NoCopy {
		a := span.Alteration{Kind: kind, Postgres: connector.StructureOf(t.detail), Partitions: partitions}
		mutations = append(mutations, span.Alter(schema, a).InCopy(t.copyKind()))
	}
	if t.copyKind() != span.NoCopy { // its chunks may have rows that are gone
		f.restartWorker(schema.Table())
	}
	if kind == span.RemovePartitions {
		t.Partitions = slices.DeleteFunc(slices.Clone(t.Partitions), func(p connector.StalePartition) bool { return slices.Contains(partitions, p.ID) })
	}
	if t.isShown() && !t.Asked && t.copyKind() == span.NoCopy && len(t.Partitions) == 0 { // a survey queues any other copy again
		t.Copy = nil
	}
	f.miss(t, cause)
	t.Generation++
	return f.add(ctx, before, mutations...)
}

// queuePartitions has some copied, unless a copy of the whole table has yet to begin.
func (f *feed) queuePartitions(t *tableState, stale []connector.StalePartition) {
	if !t.isShown() && t.copyKind() == span.NoCopy {
		return
	}
	for _, p := range stale {
		if !t.isStale(p.ID) {
			queued := p
			queued.IsNew = p.IsNew && t.isShown() // or else the copy of the whole table may bring some of its rows
			t.Partitions = append(slices.Clip(t.Partitions), queued)
		}
		if t.copiedPartition() == p.ID || t.Copy == nil && !t.Asked {
			t.Copy = new(copyState)
		}
		// A new partition of a table with no key is stale only because it is published late, and is usually still empty.
		if !p.IsNew || len(t.detail.KeyColumns()) > 0 {
			f.miss(t, p.Cause)
		}
		t.Generation++
	}
}
