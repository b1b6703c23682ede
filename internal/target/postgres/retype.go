package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/row/textrow"
	"github.com/logplayer/logplayer/span"
)

// These steps give a table the columns that its source has added, and the types that it has changed.

// hasSourceType reports whether a column still has the type that the earlier schema gave it, and not one of the user's choice.
func hasSourceType(a attribute, before layout, old string) bool {
	i := before.place(old)
	return i >= 0 && (a.hasTypeSetAside() || a.Declared == before.types[i].declared || a.Declared == before.types[i].full)
}

func (r *reshaping) retypeAndAdd() (err error) {
	r.after, err = r.layOut(r.tab.name, r.after.schema, true)
	if err != nil {
		return err
	}
	before, err := r.layOutBefore(r.tab.name, r.Alteration)
	if err == nil && len(r.tables) == 0 { // as after a type was set aside
		r.d, err = r.describe(r.tab.name)
	}
	if err != nil {
		return err
	}
	defaults, err := r.defaults()
	var additions script
	for i := 0; err == nil && i < len(r.after.columns); i++ {
		c, typ := r.after.columns[i], r.after.types[i].declared
		old, wasThere := r.Previous(c)
		switch a, isHere := r.d.attribute(c.Name); {
		case !isHere:
			additions.statements = append(additions.statements, r.addColumn(c, typ, defaults[c.Name])...)
		case !wasThere && r.refills:
			err = r.checkNotUsers(a, "NULL")
		case !wasThere && !a.Generated:
			err = r.checkNotUsers(a, cmp.Or(defaults[c.Name], "NULL"))
			additions.add(fmt.Sprintf("UPDATE %s SET %s = %s WHERE %[2]s::text IS DISTINCT FROM %[3]s::%[4]s::text",
				r.tab.only(), pg.Quote(c.Name), cmp.Or(defaults[c.Name], "NULL"), a.Full), nil)
		case wasThere && a.Declared != typ && hasSourceType(a, before, old.Name) && (a.hasTypeSetAside() || before.types[before.place(old.Name)].declared != typ):
			err = r.retype(a, typ)
		}
	}
	return cmp.Or(err, r.run(additions))
}

// checkNotUsers rejects a new column of the source's if one of that name has other values here than old rows are to get.
// With those values, the user has only made the same migration here.
func (r *reshaping) checkNotUsers(a attribute, value string) error {
	if r.recorded.schema.ID() == 0 || a.Generated || a.Inherited || r.wasGenerated(a.Name) {
		return nil
	}
	found, err := queryValue(r.ctx, r.conn, fmt.Sprintf("SELECT true FROM %s WHERE %s::text IS NOT NULL AND %[2]s::text IS DISTINCT FROM %s::%s::text LIMIT 1",
		r.tab.only(), pg.Quote(a.Name), value, a.Full))
	if found == "" {
		return err
	}
	return reject(r.tab.name, "%w", problem.Errorf("the source has added a column %q, which would overwrite your own of that name", a.Name).
		Fix("In the target, drop yours or run: ALTER TABLE %s RENAME COLUMN %s TO %s", r.tab.name.SQL(), pg.Quote(a.Name), pg.Quote(pg.WithSuffix(a.Name, "_own"))))
}

// layOutBefore has no columns for a table that is new.
func (t *transaction) layOutBefore(name pg.Name, a span.Alteration) (layout, error) {
	if a.Before.ID() == 0 {
		return layout{}, nil
	}
	return t.layOut(name, a.Before, false)
}

// defaults returns the value of old rows in each added column, as SQL, unless it is NULL.
func (r *reshaping) defaults() (map[string]string, error) {
	values := map[string]string{}
	if r.Defaults == nil {
		return values, nil
	}
	row, err := textrow.NewDecoder(r.after.columns).Decode(new(textrow.Arena), r.Defaults, nil)
	asSent := r.after.schema.Columns()
	for i, c := range r.after.columns {
		a, isHere := r.d.attribute(c.Name)
		if err == nil {
			if row[i], err = foreignDefault(r.tab.name, asSent[i], row[i], a.Base); err != nil {
				return nil, err
			}
		}
		if err == nil && row[i] != nil && pg.HasAmounts(c) && (pg.IsMoney(a.Base) || !isHere && pg.IsMoney(r.after.types[i].declared)) {
			row[i], err = pg.MoneyText(row[i], r.after.moneyScale)
		}
		if row[i] != nil {
			values[c.Name] = pg.Literal(string(row[i]))
		}
	}
	if err != nil {
		return nil, reject(r.tab.name, "the defaults of its new columns: %w", err)
	}
	return values, nil
}

// addColumn writes no row, since PostgreSQL keeps the value of the old ones in its catalog.
func (r *reshaping) addColumn(c span.Column, typ, value string) []string {
	add := fmt.Sprintf("ALTER TABLE %s ADD COLUMN %s %s", r.tab.name.SQL(), pg.Quote(c.Name), typ)
	if value == "" {
		return []string{add}
	}
	add += " DEFAULT " + value
	if c.Required {
		add += " NOT NULL"
	}
	return []string{add, fmt.Sprintf("ALTER TABLE %s ALTER COLUMN %s DROP DEFAULT", r.tab.name.SQL(), pg.Quote(c.Name))}
}

// retype takes a column's default off meanwhile, and leaves it off if it does not fit the new type.
func (r *reshaping) retype(a attribute, typ string) error {
	if a.Default == "" || a.Generated {
		return r.convert(a, typ)
	}
	var s script
	s.add(r.alterColumn(a, "ALTER COLUMN %s DROP DEFAULT"))
	restore, err := r.alterColumn(a, "ALTER COLUMN %s SET DEFAULT %s", a.Default)
	if err == nil {
		err = inOrder(func() error { return r.run(s) }, func() error { return r.convert(a, typ) })
	}
	if err == nil {
		_, err = r.try(restore)
	}
	return err
}

// convert keeps the values if it can, so that rows keep their keys and so the user's own columns.
func (r *reshaping) convert(a attribute, typ string) error {
	var s script
	if !r.refills && !a.hasTypeSetAside() {
		s.add(r.alterColumn(a, "ALTER COLUMN %s TYPE %s", typ))
		return r.run(s)
	}
	if r.refills { // each table that shares the column is converted with its own copy, and then linked again
		if err := cmp.Or(r.followInheritance(r.tab.name, r.recorded.structure, nil), r.exec("SELECT")); err != nil {
			return err
		}
		a, _ = r.d.attribute(a.Name)
	}
	convert, err := r.alterColumn(a, "ALTER COLUMN %s TYPE %s USING %[1]s::text::%[2]s", typ)
	if err == nil {
		err = r.attempt(func() error { return run(r.ctx, r.conn, convert) }, func(code string) bool { return r.refills && isAboutValues(code) })
	}
	if errors.Is(err, errUndone) {
		err = nil
		if slices.Contains(r.after.key, a.Name) {
			err = r.discardRows()
		} else {
			s.add(r.alterColumn(a, "ALTER COLUMN %s DROP NOT NULL"))
		}
		s.add(r.alterColumn(a, "ALTER COLUMN %s TYPE %s USING NULL", typ))
		if a.NotNull {
			r.unrequired = append(r.unrequired, a.Name)
		}
	}
	s.add("SELECT", err) // so that the table is described again either way
	return r.run(s)
}
