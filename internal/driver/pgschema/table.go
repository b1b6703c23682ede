package pgschema

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/driver/pg"
)

// tableSteps completes a table that has been followed, and so has its rows and little else.
func (c *Clone) tableSteps(d, here definition) (steps []step) {
	want, have := c.source.Tables[d.schema+"."+d.name], c.target.Tables[d.schema+"."+d.name]
	alter := "ALTER TABLE " + want.Name.SQL() + " "
	var statements []string
	for _, column := range want.Columns {
		if !slices.Contains(c.Tables[want.Root].Hidden, column.Name) {
			statements = append(statements, columnStatements(want, have, column)...)
		}
	}
	statements = append(statements, indexStatements(want, have)...)
	if want.Options != have.Options && want.Options != "" {
		statements = append(statements, alter+"SET ("+want.Options+")")
	}
	for _, sql := range statements {
		steps = append(steps, step{object: d.object, sql: sql})
	}
	for _, name := range slices.Sorted(maps.Keys(want.Checks)) {
		add := "ADD CONSTRAINT " + pg.Quote(name) + " " + want.Checks[name]
		if have.Checks[name] != "" {
			add = "DROP CONSTRAINT " + pg.Quote(name) + ", " + add
		}
		if have.Checks[name] != want.Checks[name] {
			steps = append(steps, step{object: object{"CHECK", d.schema, d.name + " " + name}, sql: alter + add})
		}
	}
	for _, column := range want.Columns { // PostgreSQL 18 has names for these, which a rename leaves as they were
		is, wanted := have.column(column.Name).NotNullName, cmp.Or(column.NotNullName, pg.NotNullName(want.Name.Table, column.Name))
		if column.NotNull && is != "" && is != wanted && len(wanted) <= pg.MaxName {
			steps = append(steps, step{object: d.object, sql: alter + "RENAME CONSTRAINT " + pg.Quote(is) + " TO " + pg.Quote(wanted), isCosmetic: true})
		}
	}
	if c.target.IsSuperuser {
		steps = append(steps, inheritanceSteps(d.object, want, have)...)
	}
	for _, found := range alterations.FindAllStringIndex(masked(d.sql), -1) {
		if sql := d.sql[found[0]:found[1]]; !strings.Contains(here.sql, sql) {
			steps = append(steps, step{object: d.object, sql: sql, isLate: true})
		}
	}
	return steps
}

// inheritanceSteps make columns that a table has only from its parent go with that one's. No DDL does that, so they
// write to the catalog, as pg_upgrade does.
func inheritanceSteps(o object, want, have table) (steps []step) {
	for _, c := range want.Columns {
		if here := have.column(c.Name); !c.IsLocal && here.IsLocal && here.IsInherited {
			which := pg.Literal(want.Name.SQL()) + "::regclass AND "
			steps = append(steps, step{object: o, isLate: true, sql: fmt.Sprintf(`UPDATE pg_attribute SET attislocal = false WHERE attrelid = %s attname = %s;
				UPDATE pg_constraint SET conislocal = %[3]t WHERE conrelid = %[1]s contype = 'n' AND coninhcount > 0
					AND conkey = ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = conrelid AND attname = %[2]s)`, which, pg.Literal(c.Name), c.HasLocalNotNull)})
		}
	}
	return steps
}

// column returns the zero column if there is none of that name.
func (t table) column(name string) column {
	if i := slices.IndexFunc(t.Columns, func(c column) bool { return c.Name == name }); i >= 0 {
		return t.Columns[i]
	}
	return column{}
}

func columnStatements(want, have table, c column) (statements []string) {
	alter, name, typ := "ALTER TABLE "+want.Name.SQL()+" ", pg.Quote(c.Name), c.Type
	if c.Collation != "" {
		typ += " COLLATE " + c.Collation
	}
	here := have.column(c.Name)
	if c.Generated != "" && here.Generated == "" && !c.IsInherited {
		storage := map[string]string{"s": "STORED", "v": "VIRTUAL"}[c.Generated]
		return []string{fmt.Sprintf("%sDROP COLUMN IF EXISTS %s, ADD COLUMN %[2]s %s GENERATED ALWAYS AS (%s) %s", alter, name, typ, c.Default, storage)}
	}
	// Money is a numeric where the two databases give it other decimals, and converting it would change amounts.
	if (c.Type != here.Type || c.Collation != here.Collation) && !here.IsInherited && !pg.IsMoney(c.Type) {
		convert := fmt.Sprintf("%sALTER COLUMN %s TYPE %s", alter, name, typ)
		if c.Type != here.Type && here.Generated == "" {
			convert += fmt.Sprintf(" USING %s::text::%s", name, c.Type)
		}
		statements = append(statements, convert)
	}
	if c.Default != here.Default && c.Generated == "" {
		statements = append(statements, fmt.Sprintf("ALTER TABLE ONLY %s ALTER COLUMN %s %s", want.Name.SQL(), name, setDefault(c.Default)))
	}
	if c.NotNull && !here.NotNull {
		statements = append(statements, alter+"ALTER COLUMN "+name+" SET NOT NULL")
	}
	return statements
}

// indexStatements give the source's names to the same indexes under others, and make room for the source's primary key.
func indexStatements(want, have table) (statements []string) {
	wanted, renamed := slices.Sorted(maps.Keys(want.Indexes)), map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(have.Indexes)) {
		x := have.Indexes[name]
		if other, isWanted := want.Indexes[name]; isWanted && other.IsPrimary == x.IsPrimary {
			continue
		}
		i := slices.IndexFunc(wanted, func(other string) bool {
			_, isHere := have.Indexes[other]
			return !isHere && !renamed[other] && want.Indexes[other].Definition == x.Definition && want.Indexes[other].IsUnique == x.IsUnique
		})
		switch {
		case i >= 0:
			renamed[wanted[i]] = true
			statements = append(statements, "ALTER INDEX "+pg.Name{Schema: want.Name.Schema, Table: name}.SQL()+" RENAME TO "+pg.Quote(wanted[i]))
		case x.IsPrimary && want.Name == want.Root: // it is on the source's replica identity
			statements = append(statements, "ALTER TABLE "+want.Name.SQL()+" DROP CONSTRAINT "+pg.Quote(name))
		}
	}
	return statements
}
