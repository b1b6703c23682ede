//go:build e2e && postgres

package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// The first letter of a generated table's name says what may happen to it, and so which targets can take it.
const (
	keyedTable       = 'k' // it always has a key and the default replica identity
	shardedTable     = 's' // it has a key and REPLICA IDENTITY FULL
	unrulyTable      = 'u' // it may lose its key, and have generated columns
	partitionedTable = 'p'
	keylessParent    = 'q' // it is partitioned, and has no key
	tableKinds       = "kksuupq"
)

// A ddlTable is one as the source's catalog has it. Its first column is its id, and is never dropped.
type ddlTable struct {
	Name    string
	Columns []ddlColumn
}

type ddlColumn struct {
	Name, Type string
	Generated  bool
}

const ddlTablesSQL = `SELECT json_agg(json_build_object('Name', relname, 'Columns', (
		SELECT json_agg(json_build_object('Name', attname, 'Type', format_type(atttypid, atttypmod), 'Generated', attgenerated <> '') ORDER BY attnum)
		FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)) ORDER BY relname)
	FROM pg_class c WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p') AND relname !~ '^leaf'`

// A ddlGenerator makes statements from a seed. PostgreSQL refuses some of them, which costs nothing.
type ddlGenerator struct {
	*rand.Rand
	tables []ddlTable
}

func pick[T any](g *ddlGenerator, choices ...T) T { return choices[g.IntN(len(choices))] }

// Names are few, so that they are used again.
func (g *ddlGenerator) columnName() string         { return string(rune('a' + g.IntN(7))) }
func (g *ddlGenerator) tableName(kind byte) string { return fmt.Sprintf("%c%d", kind, g.IntN(3)) }
func (g *ddlGenerator) label() string              { return fmt.Sprintf("'label %d'", g.IntN(12)) }

func (g *ddlGenerator) columnType() string {
	return pick(g, "integer", "integer", "bigint", "text", "text", "character varying(10)", "character varying(40)", "numeric(12,2)", "timestamp with time zone", "integer[]", "mood", "positive")
}

// value returns an expression of a type, which depends on another of type integer.
func (g *ddlGenerator) value(typ, from string) string {
	n := fmt.Sprintf("((%s + %d) %% 1000)", from, g.IntN(1000))
	switch {
	case typ == "text":
		return fmt.Sprintf("CASE WHEN %s %% 50 = 0 THEN (SELECT string_agg(md5((j + %[1]s)::text), '') FROM generate_series(1, 150) j) ELSE 'text ' || %[1]s END", n)
	case typ == "mood":
		return fmt.Sprintf("(enum_range(NULL::mood))[1 + %s %% cardinality(enum_range(NULL::mood))]", n)
	case typ == "integer[]":
		return "ARRAY[" + n + "::int, NULL]"
	case strings.HasPrefix(typ, "timestamp"):
		return "to_timestamp(" + n + " * 1e6)"
	}
	return fmt.Sprintf("nullif(%s, 7)::%s", n, typ)
}

func (g *ddlGenerator) constant(typ string) string {
	switch {
	case typ == "mood":
		return "enum_first(NULL::mood)"
	case typ == "integer[]":
		return "'{1,NULL}'"
	case strings.HasPrefix(typ, "timestamp"):
		return "now()"
	}
	return fmt.Sprintf("'%d'", g.IntN(100))
}

func (g *ddlGenerator) insert(t ddlTable, first, count int) string {
	names, values := []string{t.Columns[0].Name}, []string{"i"}
	for _, c := range t.Columns[1:] {
		if !c.Generated {
			names, values = append(names, c.Name), append(values, g.value(c.Type, "i"))
		}
	}
	return fmt.Sprintf("INSERT INTO %s (%s) SELECT %s FROM generate_series(%d, %d) i ON CONFLICT DO NOTHING",
		t.Name, strings.Join(names, ", "), strings.Join(values, ", "), first, first+count-1)
}

// write returns a change to some rows of a table.
func (g *ddlGenerator) write(t ddlTable) string {
	id, c, first := t.Columns[0].Name, pick(g, t.Columns...), g.IntN(pick(g, 400, 400, 3000))
	some := fmt.Sprintf("%s BETWEEN %d AND %d", id, first, first+g.IntN(pick(g, 3, 60)))
	switch g.IntN(6) {
	case 0:
		return "DELETE FROM " + t.Name + " WHERE " + some
	case 1:
		return fmt.Sprintf("UPDATE %s SET %s = %[2]s + %d WHERE %s AND NOT EXISTS (SELECT FROM %[1]s other WHERE other.%[2]s = %[1]s.%[2]s + %[3]d)", t.Name, id, g.IntN(200), some)
	case 2, 3:
		return fmt.Sprintf("UPDATE %s SET %s = %s WHERE %s", t.Name, c.Name, g.value(c.Type, id), some)
	}
	return g.insert(t, first, 1+g.IntN(40))
}

func (g *ddlGenerator) create(kind byte) string {
	t := ddlTable{g.tableName(kind), []ddlColumn{{Name: "id"}, {Name: "a", Type: "integer"}, {Name: "b", Type: "text"}, {Name: "c", Type: g.columnType()}}}
	columns := "a integer, b text, c " + t.Columns[3].Type
	create := fmt.Sprintf("CREATE TABLE %s (id integer PRIMARY KEY, %s)", t.Name, columns)
	if kind == keylessParent {
		create = fmt.Sprintf("CREATE TABLE %s (id integer, %s)", t.Name, columns)
	}
	if kind == partitionedTable || kind == keylessParent {
		create += fmt.Sprintf(" PARTITION BY RANGE (id); CREATE TABLE leaf_%s_%d PARTITION OF %[1]s DEFAULT", t.Name, g.Uint32())
	}
	if kind != keyedTable && kind != partitionedTable {
		create += "; ALTER TABLE " + t.Name + " REPLICA IDENTITY FULL"
	}
	return create + "; " + g.insert(t, 0, pick(g, 0, 300, 300, 2500))
}

// migration returns the statements of one, to be run in one transaction unless it is a VACUUM.
func (g *ddlGenerator) migration() string {
	if len(g.tables) < 6 || g.IntN(25) == 0 {
		return g.create(tableKinds[g.IntN(len(tableKinds))])
	}
	t := pick(g, g.tables...)
	kind := t.Name[0]
	switch n := g.IntN(20); {
	case n == 0:
		return pick(g, "ALTER TYPE mood ADD VALUE "+g.label(), "ALTER TYPE mood RENAME VALUE "+g.label()+" TO "+g.label())
	case n < 4:
		return g.alterTable(t)
	case n > 17:
		return g.alterIndex(t)
	case n < 12 && (kind == partitionedTable || kind == keylessParent):
		return g.alterPartition(t)
	case n < 8 && kind == unrulyTable:
		c := pick(g, t.Columns...).Name
		return "ALTER TABLE " + t.Name + pick(g,
			" ADD PRIMARY KEY ("+t.Columns[0].Name+")", " ADD "+g.columnName()+" bigint GENERATED ALWAYS AS ("+t.Columns[0].Name+" * 2) STORED", " ALTER "+c+" DROP EXPRESSION")
	case n < 10 && kind == unrulyTable:
		return fmt.Sprintf(`DO $$BEGIN EXECUTE (SELECT 'ALTER TABLE %s DROP CONSTRAINT ' || conname FROM pg_constraint WHERE conrelid = '%[1]s'::regclass AND contype = 'p'); END$$`, t.Name)
	}
	return "ALTER TABLE " + t.Name + " " + g.alterColumn(t)
}

func (g *ddlGenerator) alterTable(t ddlTable) string {
	other := g.tableName(t.Name[0])
	return pick(g, "DROP TABLE "+t.Name, "TRUNCATE "+t.Name+"; "+g.insert(t, 0, 300), "VACUUM FULL "+t.Name,
		"ALTER TABLE "+t.Name+" RENAME TO "+other, "ALTER TABLE "+t.Name+" RENAME TO "+other,
		fmt.Sprintf("ALTER TABLE %s RENAME TO passing; ALTER TABLE %s RENAME TO %[1]s; ALTER TABLE passing RENAME TO %[2]s", t.Name, other))
}

func (g *ddlGenerator) alterIndex(t ddlTable) string {
	name := func() string { return fmt.Sprint("index_", g.IntN(6)) }
	columns := "(" + t.Columns[0].Name + ", " + pick(g, t.Columns...).Name + ")"
	return pick(g, "CREATE INDEX "+name()+" ON "+t.Name+" "+columns, "CREATE UNIQUE INDEX "+name()+" ON "+t.Name+" "+columns,
		"ALTER TABLE "+t.Name+" ADD CONSTRAINT "+name()+" UNIQUE "+columns, "ALTER TABLE "+t.Name+" DROP CONSTRAINT "+name(),
		"DROP INDEX "+name(), "ALTER INDEX "+name()+" RENAME TO "+name())
}

func (g *ddlGenerator) alterColumn(t ddlTable) string {
	id, c, typ := t.Columns[0].Name, pick(g, t.Columns...), g.columnType()
	if c.Name == id {
		return pick(g, "RENAME "+id+" TO "+pick(g, "id", "key"), "ALTER "+id+" TYPE "+pick(g, "integer", "bigint"), "ADD "+g.columnName()+" "+typ)
	}
	add, number := "ADD "+g.columnName()+" "+typ, "numeric(14,2)"
	if c.Generated { // from there to text, its stored values would no longer be those of its expression
		number = "text"
	}
	return pick(g, add, add+" DEFAULT "+g.constant(typ), add+" NOT NULL DEFAULT "+g.constant(typ), "ADD "+g.columnName()+" integer DEFAULT random() * 100",
		"DROP "+c.Name, "DROP "+c.Name, "RENAME "+c.Name+" TO "+g.columnName(), "RENAME "+c.Name+" TO "+g.columnName(),
		"ALTER "+c.Name+" TYPE "+pick(g, "text", "character varying(40)", number), "ALTER "+c.Name+" TYPE integer USING "+g.value("integer", id),
		"ALTER "+c.Name+" SET NOT NULL", "ALTER "+c.Name+" DROP NOT NULL", "ALTER "+c.Name+" SET DEFAULT "+g.constant(c.Type))
}

// alterPartition works on the one for some hundred ids. One that is detached needs a replica identity of its own.
func (g *ddlGenerator) alterPartition(t ddlTable) string {
	id, slot := t.Columns[0].Name, g.IntN(3)
	leaf, bound := fmt.Sprintf("leaf_%s_%d", t.Name, slot), fmt.Sprintf("FOR VALUES FROM (%d) TO (%d)", 100*slot, 100*slot+100)
	makeRoom := fmt.Sprintf("DELETE FROM %s WHERE %s >= %d AND %[2]s < %[4]d; ", t.Name, id, 100*slot, 100*slot+100)
	create, fill := makeRoom+fmt.Sprintf("CREATE TABLE %s PARTITION OF %s %s; ", leaf, t.Name, bound), g.insert(t, 100*slot, 50)
	return pick(g, create, create+fill, create+fill, "TRUNCATE "+leaf, "DROP TABLE "+leaf, "VACUUM FULL "+leaf,
		fmt.Sprintf("ALTER TABLE %s DETACH PARTITION %s; ALTER TABLE %[2]s REPLICA IDENTITY FULL", t.Name, leaf),
		makeRoom+fmt.Sprintf("ALTER TABLE %s ATTACH PARTITION %s %s", t.Name, leaf, bound),
		fmt.Sprintf("ALTER TABLE %s SET UNLOGGED; DELETE FROM %[1]s WHERE %s %% 3 = %d; %s; ALTER TABLE %[1]s SET LOGGED", leaf, id, g.IntN(3), fill))
}

// transaction returns writes, with a migration among them if it is told to. It is then in two parts, of which that begins the second.
func (g *ddlGenerator) transaction(withMigration bool) (parts []string) {
	var statements []string
	for range pick(g, 0, 0, 1, 3) {
		if len(g.tables) > 0 {
			statements = append(statements, g.write(pick(g, g.tables...)))
		}
	}
	if !withMigration {
		return []string{strings.Join(append(statements, g.write(pick(g, g.tables...))), "; ")}
	}
	migration := g.migration()
	if strings.HasPrefix(migration, "VACUUM") {
		return []string{migration}
	}
	place := g.IntN(len(statements) + 1)
	return []string{strings.Join(statements[:place], "; "), strings.Join(slices.Insert(statements, place, migration)[place:], "; ")}
}
