package postgres

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/driver/pg"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// A copy's rows, and the changes that come with them, go to a table of their own. Readers see the old rows until the
// copy ends. A new table's copy lies beside where that will be, so that it gets the schema's default privileges, and is
// then renamed. Any other lies in the schema logplayer, and is merged into the table by key.

// copyNames returns the two places where a table's copy may be.
func (t *transaction) copyNames(name pg.Name) []pg.Name {
	table := fmt.Sprintf("%s%016x", pg.CopyPrefix, xxhash.Sum64String(t.log+"\x00"+name.String()))
	return []pg.Name{{Schema: name.Schema, Table: table}, {Schema: ownSchema, Table: table}}
}

func (t *transaction) findCopy(name pg.Name) (found pg.Name, ok bool, err error) {
	names := t.copyNames(name)
	found.Table = names[0].Table
	found.Schema, err = queryValue(t.ctx, t.conn, `SELECT nspname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
		WHERE relname = $1 AND nspname IN ($2, $3)`, found.Table, names[0].Schema, names[1].Schema)
	return found, found.Schema != "", err
}

func (t *transaction) dropCopy(name pg.Name) error {
	found, ok, err := t.findCopy(name)
	if !ok {
		return err
	}
	t.forgetTable(found)
	return run(t.ctx, t.conn, "DROP TABLE "+found.SQL())
}

func (t *transaction) beginCopy(tab *table, to definition) error {
	if err := t.dropCopy(tab.name); err != nil {
		return err
	}
	kind, err := kindOf(t.ctx, t.conn, tab.name)
	if err != nil {
		return err
	}
	willVacate, err := t.isOwnPartition(tab.name)
	if err != nil {
		return err
	}
	places := t.copyNames(tab.name)
	if kind == "" || willVacate {
		return t.createLike(places[0], to)
	}
	r, err := t.beginRefill(tab, kind, to)
	if err != nil {
		return err
	}
	if r.isRepartitioned() {
		return t.createLike(places[0], to)
	}
	l, err := r.layOutWithUsersTypes()
	if err != nil {
		return err
	}
	return t.createTable(places[1], l, &pb.PostgresTable{Generated: to.structure.GetGenerated(), Collations: to.structure.GetCollations()})
}

// isRepartitioned reports whether the source has put a table with other partitioning, or other types in that, in the place of one that this
// mirrors. No ALTER can follow that, so the old one is set aside.
func (r *reshaping) isRepartitioned() bool {
	was := r.recorded.structure
	keys := r.structure.GetPartitionKey()
	for _, p := range r.structure.GetPartitions() {
		keys += p.GetPartitionKey()
	}
	isRetyped := slices.ContainsFunc(r.schema.Columns(), func(c span.Column) bool {
		old, wasThere := r.Previous(c)
		return wasThere && strings.Contains(keys, pg.Quote(c.Name)) && (old.PostgresType != c.PostgresType || old.PostgresModifier != c.PostgresModifier)
	})
	return r.Replaced && was != nil && (was.GetPartitionKey() != r.structure.GetPartitionKey() || isRetyped) && r.tab.partitioned == (was.GetPartitionKey() != "")
}

// kindAfterVacating returns a table's relkind, or "" once its name is free for one that is made anew.
func (t *transaction) kindAfterVacating(tab *table, to definition) (kind string, err error) {
	if err := t.vacate(tab.name); err != nil {
		return "", err
	}
	kind, err = kindOf(t.ctx, t.conn, tab.name)
	if kind == "" {
		return "", err
	}
	r, err := t.beginRefill(tab, kind, to)
	if err != nil || !r.isRepartitioned() {
		return kind, err
	}
	return "", t.setAside(tab.name)
}

// createLike makes a table as the source has it, but for its key.
func (t *transaction) createLike(place pg.Name, to definition) error {
	l, err := t.layOut(place, to.schema, true)
	if err == nil {
		err = cmp.Or(run(t.ctx, t.conn, lockCreation), createSchema(t.ctx, t.conn, place.Schema))
	}
	if err != nil {
		return err
	}
	return t.createTable(place, l, to.structure)
}

// createTable puts the generated columns in their places, unless one of them is refused.
func (t *transaction) createTable(place pg.Name, l layout, s *pb.PostgresTable) error {
	create := func(definitions []string) string {
		statement := "CREATE TABLE " + place.SQL() + " (" + strings.Join(definitions, ", ") + ")"
		if s.GetPartitionKey() != "" {
			statement += " PARTITION BY " + s.GetPartitionKey()
		}
		return statement
	}
	stored := l.definitions()
	for i, c := range l.columns {
		clause, err := t.collateClause(s, c.Name)
		if err != nil {
			return err
		}
		stored[i] += clause
	}
	all := slices.Clone(stored)
	for added, g := range s.GetGenerated() {
		definition, err := t.generatedDefinition(s, g)
		if err != nil {
			return err
		}
		before := sort.Search(len(l.columns), func(i int) bool { return l.columns[i].ID > g.GetColumn().GetId() })
		all = slices.Insert(all, before+added, definition)
	}
	var made bool
	var err error
	if len(s.GetGenerated()) > 0 {
		made, err = t.try(create(all))
	}
	if !made && err == nil {
		_, err = query(t.ctx, t.conn, create(stored))
	}
	for i := 0; !made && err == nil && i < len(s.GetGenerated()); i++ {
		err = t.addGeneratedTo(place, s, s.GetGenerated()[i])
	}
	if err == nil && s.GetPartitionKey() != "" {
		_, err = t.makePartitions(place, s)
	}
	return err
}

// alterCopy follows a change to the partitions of a table that is being copied.
func (t *transaction) alterCopy(name pg.Name, to definition) error {
	found, ok, err := t.findCopy(name)
	if !ok {
		return err
	}
	t.forgetTable(found)
	if to.Kind == span.ChangeTable {
		_, err = t.makePartitions(found, to.structure)
		return cmp.Or(err, t.dropStrayIndexes(found, to.structure.GetIndexes()))
	}
	return t.clearPartitions(found, to)
}

// layOutWithUsersTypes gives a copy the types that the user has chosen for the table, so that a value which does not fit
// is rejected with its own entry.
func (r *reshaping) layOutWithUsersTypes() (layout, error) {
	l, err := r.layOut(r.tab.name, r.schema, true)
	if err != nil {
		return l, err
	}
	r.d, err = r.describe(r.tab.name) // one of its types may have been set aside
	if err != nil {
		return l, err
	}
	before, err := r.layOutBefore(r.tab.name, r.Alteration)
	if err != nil {
		return l, err
	}
	for i, c := range l.columns {
		old, wasThere := r.Previous(c)
		here, isHere := r.d.attribute(cmp.Or(old.Name, c.Name))
		// A new column that has the name of one which goes does not get that one's type.
		isUsers := wasThere && !hasSourceType(here, before, old.Name) || !wasThere && before.place(c.Name) < 0 && !r.wasGenerated(c.Name) && !r.KeepDropped
		if isHere && (isUsers || r.Before.ID() == 0) && !here.hasTypeSetAside() {
			l.types[i].declared = here.Declared
		}
	}
	return l, nil
}

// openCopy returns the description of a table's copy, if it has one. Until that has its index, it is written as if it had no key.
func (t *transaction) openCopy(tab *table, l *layout) (d description, err error) {
	found, ok, err := t.findCopy(tab.name)
	if !ok {
		return d, err
	}
	tab.name, tab.isCopy = found, true
	kind, err := kindOf(t.ctx, t.conn, found)
	if err != nil {
		return d, err
	}
	tab.partitioned = kind == "p"
	d, err = t.describe(found)
	switch {
	case err != nil || len(l.key) == 0 || d.hasPrimaryKey():
	case tab.forLookup:
		d, err = t.alter(found, addPrimaryKey(found, l.key))
	default:
		l.key = nil
	}
	return d, err
}

func (d *description) hasPrimaryKey() bool {
	return slices.ContainsFunc(d.Indexes, func(x index) bool { return x.Primary != "" })
}

func addPrimaryKey(name pg.Name, key []string) string {
	return "ALTER TABLE " + name.SQL() + " ADD PRIMARY KEY (" + words.Join(key, ", ", pg.Quote) + ")"
}
