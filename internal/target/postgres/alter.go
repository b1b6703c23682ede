package postgres

import (
	"cmp"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/driver/pg"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// A definition is an alteration with all that it says of the table from then on.
type definition struct {
	span.Alteration
	schema    span.Schema
	structure *pb.PostgresTable
}

func (t *transaction) applyAlter(e span.Entry, m span.Mutation) error {
	name, err := tableName(m.Table())
	if err != nil {
		return shard.Reject(err)
	}
	schema, known := e.Schema(m)
	if !known {
		return fmt.Errorf("entry %d came without the schema of table %q", e.Index(), m.Table())
	}
	a, err := m.Alteration()
	to := definition{a, schema, new(pb.PostgresTable)}
	if err := cmp.Or(err, proto.Unmarshal(a.Postgres, to.structure)); err != nil {
		return shard.Reject(err)
	}
	if err := t.prepareForDDL(); err != nil {
		return err
	}
	t.isAltering, t.source = true, to.structure.GetSource()
	defer func() { t.isAltering = false }()
	tab := &table{id: tableID{name: strings.Clone(m.Table()), schema: schema.ID()}, name: name}
	switch {
	case a.Kind == span.BeginCopy:
		err = t.beginCopy(tab, to)
	case a.Kind == span.EndCopy:
		err = t.endCopy(tab, to)
	case a.Kind == span.CancelCopy:
		err = t.dropCopy(name)
	case a.Kind == span.DropTable:
		err = cmp.Or(t.dropCopy(name), t.setAside(name))
	case m.Copy() != span.NoCopy:
		err = t.alterCopy(name, to)
	case t.reseeding:
		err = t.defineForReseed(tab, to)
	case a.Kind == span.ChangeTable:
		err = t.changeTable(tab, to)
	default:
		err = t.clearLivePartitions(tab, to)
	}
	if err == nil {
		err = t.passOnNames()
	}
	t.forgetTable(name)
	if pg.Code(err) != "" && isRejection(aboutTable(name, err)) && problem.Remedy(err) == "" { // a skip would leave the table wrong
		err = problem.Errorf("it cannot follow its source's migration: %w", pg.Plain(err)).
			Fix("Drop or change what is in its way in the target, as you have at the source. It then goes on by itself")
		return reject(name, "%w", err)
	}
	return aboutTable(name, err)
}

func (t *transaction) changeTable(tab *table, to definition) error {
	if to.Before.Table() != to.schema.Table() {
		if err := t.renameTable(to.Before.Table(), tab); err != nil {
			return err
		}
	}
	kind, err := kindOf(t.ctx, t.conn, tab.name)
	if kind == "" { // its next row makes it
		return err
	}
	r, err := t.beginReshaping(tab, kind, to)
	if err != nil {
		return err
	}
	// Labels are renamed before the types are compared, or the new names would be added beside the old.
	return inOrder(r.dropIndexes, r.dropPartitions, r.dropGenerated, r.dropAndRename, r.renameLabels, r.retypeAndAdd, r.collate, r.addGenerated,
		r.addPartitions, r.require, r.relabelRows, r.addIndexes, r.finish)
}

// inOrder runs steps until one fails.
func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (t *transaction) renameTable(nameInLog string, to *table) error {
	from, err := tableName(nameInLog)
	if err != nil {
		return shard.Reject(err)
	}
	old, err := t.registration(from)
	if err != nil {
		return err
	}
	if !old.isOwn {
		kind, err := kindOf(t.ctx, t.conn, to.name)
		if kind != "" || err != nil { // the user has renamed it here too
			return err
		}
		return reject(to.name, "it was renamed from %v, whose rows are not here. Reseed the target", from)
	}
	kind, err := kindOf(t.ctx, t.conn, from)
	if err == nil {
		_, err = t.lockLive(&table{id: tableID{name: nameInLog, schema: to.id.schema}, name: from}, kind)
	}
	if err == nil {
		err = cmp.Or(t.vacate(to.name), t.setAside(to.name)) // which a reseed from the log has emptied
	}
	if err == nil {
		err = t.moveTable(from, to.name)
	}
	if err != nil {
		return err
	}
	t.forgetTable(from)
	_, err = query(t.ctx, t.conn, "DELETE FROM logplayer.tables WHERE schema_name = $1 AND table_name = $2", to.name.Schema, to.name.Table)
	if err == nil {
		_, err = query(t.ctx, t.conn, `UPDATE logplayer.tables SET schema_name = $3, table_name = $4, name_in_log = $5 WHERE schema_name = $1 AND table_name = $2`,
			from.Schema, from.Table, to.name.Schema, to.name.Table, to.id.name)
	}
	return err
}

// moveTable goes by way of a name that neither schema has.
func (t *transaction) moveTable(from, to pg.Name) error {
	if !strings.HasPrefix(from.Table, pg.CopyPrefix) {
		t.freed = append(t.freed, from)
	}
	if from.Schema == to.Schema {
		return run(t.ctx, t.conn, "ALTER TABLE "+from.SQL()+" RENAME TO "+pg.Quote(to.Table))
	}
	if err := createSchema(t.ctx, t.conn, to.Schema); err != nil {
		return err
	}
	const passing = `"logplayer_passing"`
	return run(t.ctx, t.conn, fmt.Sprintf("ALTER TABLE %s RENAME TO %s; ALTER TABLE %s.%[2]s SET SCHEMA %[4]s; ALTER TABLE %[4]s.%[2]s RENAME TO %[5]s",
		from.SQL(), passing, pg.Quote(from.Schema), pg.Quote(to.Schema), pg.Quote(to.Table)))
}

// setAside moves a table that the log has written out of the way. It leaves any other alone.
func (t *transaction) setAside(name pg.Name) error {
	r, err := t.registration(name)
	if !r.isOwn {
		return err
	}
	d, err := t.describe(name)
	if err != nil || d.Followed != "" {
		return err
	}
	if err := cmp.Or(t.followInheritance(name, r.structure, nil), t.moveAside(name)); err != nil {
		return err
	}
	_, err = query(t.ctx, t.conn, "DELETE FROM logplayer.tables WHERE schema_name = $1 AND table_name = $2", name.Schema, name.Table)
	return err
}

// moveAside moves a table and its partitions to the schema for dropped ones, each with its oid after its name.
func (t *transaction) moveAside(name pg.Name) error {
	const tree = "(SELECT $1::regclass::oid UNION SELECT relid FROM pg_partition_tree($1::regclass))"
	// Their indexes and sequences go along, and an earlier table of such a name had the same.
	renames, err := queryList(t.ctx, t.conn, `SELECT format('ALTER TABLE %s RENAME TO %I', c.oid::regclass, left(relname, 12) || '_' || c.oid) FROM pg_class c
		WHERE c.oid IN (SELECT indexrelid FROM pg_index WHERE indrelid IN `+tree+`
			UNION SELECT objid FROM pg_depend WHERE (classid, refclassid) = ('pg_class'::regclass, 'pg_class'::regclass) AND refobjid IN `+tree+`
				AND deptype IN ('a', 'i')) AND relkind IN ('i', 'I', 'S')`, name.SQL())
	if err == nil && renames != nil {
		err = run(t.ctx, t.conn, strings.Join(renames, "; "))
	}
	if err != nil {
		return err
	}
	tables, err := query(t.ctx, t.conn, "SELECT nspname, relname, c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid IN "+tree, name.SQL())
	for i := 0; err == nil && i < len(tables); i++ {
		from := pg.Name{Schema: string(tables[i][0]), Table: string(tables[i][1])}
		err = t.moveTable(from, pg.Name{Schema: pg.DroppedSchema, Table: pg.WithSuffix(from.Table, "_"+string(tables[i][2]))})
	}
	return err
}

// freeName returns a name with a suffix, and a number after that if a relation has it already.
func (t *transaction) freeName(base pg.Name, suffix string) (pg.Name, error) {
	for n, next := 1, suffix; ; n, next = n+1, fmt.Sprint(suffix, n) {
		name := pg.Name{Schema: base.Schema, Table: pg.WithSuffix(base.Table, next)}
		if kind, err := kindOf(t.ctx, t.conn, name); kind == "" {
			return name, err
		}
	}
}
