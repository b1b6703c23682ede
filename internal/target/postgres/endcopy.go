package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// endCopy shows a copy's rows: as the table itself if it can, and otherwise by merging them into it.
func (t *transaction) endCopy(tab *table, to definition) error {
	found, ok, err := t.findCopy(tab.name)
	if !ok { // its beginning was skipped, so its rows have gone to the table itself
		return err
	}
	t.forgetTable(found)
	kind, err := t.kindAfterVacating(tab, to)
	if err != nil {
		return err
	}
	if kind == "" {
		return t.promoteCopy(tab, found, to)
	}
	r, err := t.beginRefill(tab, kind, to)
	if err != nil {
		return err
	}
	dropped, err := r.dropForCopy(found)
	switch {
	case err != nil:
		return err
	case dropped:
		return t.promoteCopy(tab, found, to)
	}
	return inOrder(r.beforeRefill, func() error { return r.mergeCopy(found) }, r.afterRefill, r.finish)
}

// promoteCopy makes a copy the table.
func (t *transaction) promoteCopy(tab *table, found pg.Name, to definition) error {
	if err := cmp.Or(t.addMissingKey(found, to.schema.Key()), t.moveTable(found, tab.name), t.nameKey(tab.name)); err != nil {
		return err
	}
	if to.structure.GetPartitionKey() != "" {
		m, err := t.makePartitions(tab.name, to.structure)
		if err := cmp.Or(err, t.namePartitions(m, nil)); err != nil {
			return err
		}
	}
	indexes := to.structure.GetIndexes()
	if err := cmp.Or(t.buildIndexes(tab.name, found, indexes, nil), t.nameIndexes(tab.name, found, indexes)); err != nil {
		return err
	}
	if err := cmp.Or(t.register(tab), run(t.ctx, t.conn, "COMMENT ON TABLE "+tab.name.SQL()+" IS NULL")); err != nil {
		return err
	}
	_, err := query(t.ctx, t.conn, "UPDATE logplayer.tables SET writers = ARRAY[$3::text] WHERE schema_name = $1 AND table_name = $2", tab.name.Schema, tab.name.Table, t.log)
	return cmp.Or(err, t.record(tab.name, to))
}

const primaryKeySQL = "SELECT relname FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = $1::regclass AND indisprimary"

func (t *transaction) addMissingKey(name pg.Name, key []string) error {
	index, err := queryValue(t.ctx, t.conn, primaryKeySQL, name.SQL())
	if err != nil || index != "" || len(key) == 0 {
		return err
	}
	return run(t.ctx, t.conn, addPrimaryKey(name, key))
}

// nameKey gives the primary key of what was a copy the name that PostgreSQL would have chosen.
func (t *transaction) nameKey(table pg.Name) error {
	index, err := queryValue(t.ctx, t.conn, primaryKeySQL, table.SQL())
	if !strings.HasPrefix(index, pg.CopyPrefix) {
		return err
	}
	name, err := t.freeName(table, "_pkey")
	if err != nil {
		return err
	}
	return run(t.ctx, t.conn, fmt.Sprintf("ALTER INDEX %s RENAME TO %s", pg.Name{Schema: table.Schema, Table: index}.SQL(), pg.Quote(name.Table)))
}

func (r *reshaping) mergeCopy(found pg.Name) error {
	planned, err := r.openTable(r.tab.id, r.schema, false)
	if err != nil {
		return err
	}
	r.deferTriggers(planned)
	if err := cmp.Or(r.send(), run(r.ctx, r.conn, "ANALYZE "+found.SQL()+"; "+planners("on"))); err != nil {
		return err
	}
	replace := func(condition string) error { return r.replaceRows(planned, found, condition) }
	if r.Partitions == nil {
		err = replace("true")
	} else {
		var top *node
		top, err = r.readTree(r.tab.name)
		err = cmp.Or(err, r.withCondition(r.tab.name, matchPartitions(top, r.structure), r.Partitions[0], replace))
	}
	if err != nil {
		return err
	}
	return r.exec("DROP TABLE "+found.SQL(), planners("off"))
}

// planners turns the plans that read whole tables on or off.
func planners(value string) string {
	return strings.ReplaceAll("SET enable_seqscan = ?; SET enable_hashjoin = ?; SET enable_mergejoin = ?", "?", value)
}

// replaceRows writes only those that differ, among the rows that meet a condition. It updates them where that keeps the user's own columns or fires the
// right triggers, unless a unique index forbids the order in which that happens.
func (t *transaction) replaceRows(tab *table, found pg.Name, condition string) error {
	copied := func(c int) string { return "s." + tab.quoted(c) }
	insert := fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s s", tab.name.SQL(), words.Join(tab.written, ", ", tab.quoted), words.Join(tab.written, ", ", copied), found.SQL())
	if len(tab.written) == 0 {
		insert = fmt.Sprintf("INSERT INTO %s SELECT FROM %s", tab.name.SQL(), found.SQL())
	}
	if len(tab.key) == 0 && tab.hasOwnColumns && len(tab.written) > 0 {
		return run(t.ctx, t.conn, replaceKeylessSQL(tab, found, condition, insert))
	}
	if len(tab.key) == 0 {
		return run(t.ctx, t.conn, "DELETE FROM "+tab.only()+" WHERE "+condition+"; "+insert)
	}
	sameKey := words.Join(tab.key, " AND ", func(c int) string { return tab.compared(c) + " " + copied(c) + "::" + tab.columns[c].Base })
	same := func(columns []int) string {
		return fmt.Sprintf(`ROW(%s)::text = ROW(%s)::text COLLATE "C"`, words.Join(columns, ", ", tab.stored), words.Join(columns, ", ", copied))
	}
	deleteUnless := func(kept string) string {
		return fmt.Sprintf("DELETE FROM %s t WHERE %s AND NOT EXISTS (SELECT FROM %s s WHERE %s AND %s); ", tab.only(), condition, found.SQL(), sameKey, kept)
	}
	insert += fmt.Sprintf(" WHERE NOT EXISTS (SELECT FROM %s t WHERE %s)", tab.only(), sameKey)
	if set := tab.filter(tab.written, func(c *column) bool { return !c.Identity }); len(set) > 0 && (tab.hasOwnColumns || tab.triggered) {
		update := fmt.Sprintf("UPDATE %s t SET %s FROM %s s WHERE %s AND NOT %s; ", tab.only(),
			words.Join(set, ", ", func(c int) string { return tab.quoted(c) + " = " + copied(c) }), found.SQL(), sameKey, same(tab.written))
		err := t.attempt(func() error { return run(t.ctx, t.conn, deleteUnless(same(tab.identities()))+update+insert) },
			func(code string) bool { return code == codeDuplicate || code == codeExclusion })
		if !errors.Is(err, errUndone) {
			return err
		}
	}
	return run(t.ctx, t.conn, deleteUnless(same(tab.written))+insert)
}

// replaceKeylessSQL pairs equal rows off by their numbers, and writes only those that are left over. Insert selects from s.
func replaceKeylessSQL(tab *table, found pg.Name, condition, insert string) string {
	image, _ := tab.images()
	numbered := func(from, where string) string {
		return fmt.Sprintf(`(SELECT t.tableoid part, t.ctid place, %s COLLATE "C" image, row_number() OVER (PARTITION BY %[1]s COLLATE "C") n FROM %s t WHERE %s)`, image, from, where)
	}
	return fmt.Sprintf(`WITH pairs AS MATERIALIZED (SELECT was.part, was.place, copied.place AS new FROM %s was FULL JOIN %s copied USING (image, n)),
		gone AS (DELETE FROM %s t USING pairs WHERE new IS NULL AND (t.tableoid, t.ctid) = (part, place))
		%s WHERE s.ctid IN (SELECT new FROM pairs WHERE place IS NULL)`, numbered(tab.only(), condition), numbered(found.SQL(), "true"), tab.only(), insert)
}
