package postgres

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/driver/pg"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// The source's tables reach a target each in its own time, so a partition's name may still be another table's here, or
// be wanted by one. The partition then has this after its name, until that is free.
const pendingSuffix = "_pending"

// namePartitions gives each the source's name, unless the user has given it another than the source had.
func (t *transaction) namePartitions(m match, before *pb.PostgresTable) error {
	had := map[string]bool{}
	for _, p := range before.GetPartitions() {
		had[p.GetName()] = true
	}
	for _, id := range slices.Sorted(maps.Keys(m.nodes)) {
		n := m.nodes[id]
		name, refusal := tableName(m.source[id].GetName())
		if n == nil || refusal != nil || n.name == name {
			continue
		}
		if had[n.name.String()] || strings.HasPrefix(n.name.Table, pg.CopyPrefix) || strings.Contains(n.name.Table, pendingSuffix) {
			if err := t.namePartition(n.name, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *transaction) namePartition(from, to pg.Name) error {
	kind, err := kindOf(t.ctx, t.conn, to)
	if kind != "" && from == pendingName(to) {
		return nil
	}
	if kind != "" {
		to, err = t.freeName(to, pendingSuffix)
	}
	if err != nil {
		return err
	}
	return cmp.Or(t.moveTable(from, to), t.nameKey(to))
}

func pendingName(name pg.Name) pg.Name {
	return pg.Name{Schema: name.Schema, Table: pg.WithSuffix(name.Table, pendingSuffix)}
}

func (t *transaction) isOwnPartition(name pg.Name) (bool, error) {
	found, err := queryValue(t.ctx, t.conn, `SELECT true FROM pg_class c JOIN logplayer.tables ON relation = pg_partition_root(c.oid)
		WHERE c.oid = to_regclass($1) AND relispartition AND has_schema`, name.SQL())
	return found != "", err
}

// vacate renames a partition or a type whose name the source has since given to a table.
func (t *transaction) vacate(name pg.Name) error {
	kind, err := t.typeKind(name)
	if err != nil {
		return err
	}
	if kind == "e" || kind == "d" {
		return t.setTypeAside(name)
	}
	if isOwn, err := t.isOwnPartition(name); !isOwn {
		return err
	}
	return t.namePartition(name, name)
}

// passOnNames gives the names that an alter has freed to the partitions that wait for them.
func (t *transaction) passOnNames() (err error) {
	for i := 0; err == nil && i < len(t.freed); i++ {
		var waits bool
		waits, err = t.isOwnPartition(pendingName(t.freed[i]))
		if waits {
			err = t.namePartition(pendingName(t.freed[i]), t.freed[i])
		}
	}
	t.freed = nil
	return err
}
