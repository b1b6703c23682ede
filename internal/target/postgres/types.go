package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/driver/pg"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// makeTypes gives the database the source's enums, domains and extensions. A column whose type may not be made is
// text, or has its domain's base type. A domain gets no constraints, since the source has checked its values.
func (t *transaction) makeTypes(types []*pb.PostgresType) error {
	for _, typ := range types {
		name := pg.Name{Schema: typ.GetSchema(), Table: typ.GetName()}
		kind, err := t.typeKind(name)
		if kind != "" && typ.GetExtension() == "" && t.isAltering {
			kind, err = t.vacateIfOther(name, kind, typ)
		}
		switch {
		case err != nil:
		case kind == "":
			err = t.tryCreateType(name, typ)
		case kind == "e" && typ.GetIsEnum():
			err = t.checkLabels(name, typ)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *transaction) tryCreateType(name pg.Name, typ *pb.PostgresType) error {
	err := t.attempt(func() error { return t.createType(name, typ) }, func(code string) bool { return !isTransient(code) })
	if errors.Is(err, errUndone) {
		return nil
	}
	return err
}

// typeKind returns a type's typtype, or "" if there is none.
func (t *transaction) typeKind(name pg.Name) (string, error) {
	return queryValue(t.ctx, t.conn, "SELECT typtype FROM pg_type JOIN pg_namespace n ON n.oid = typnamespace WHERE nspname = $1 AND typname = $2", name.Schema, name.Table)
}

// vacateIfOther sets aside what has a type's name, if the source has since given that to another type. It returns the kind that is left.
func (t *transaction) vacateIfOther(name pg.Name, kind string, typ *pb.PostgresType) (string, error) {
	if kind == "c" { // the row type of a table that is about to be dropped
		if err := t.setAside(name); err != nil {
			return "", err
		}
		return t.typeKind(name)
	}
	isSame, err := t.isSameType(name, kind, typ)
	if !isSame && err == nil && kind == "e" && typ.GetIsEnum() {
		isSame, err = t.isShared(name.SQL())
	}
	if isSame || err != nil {
		return kind, err
	}
	return "", t.setTypeAside(name)
}

// isShared reports whether a table of another source has a type. Such an enum only ever gains labels.
func (t *transaction) isShared(typ string) (bool, error) {
	tables, err := query(t.ctx, t.conn, `WITH RECURSIVE above(oid) AS (
			SELECT $1::regtype::oid UNION SELECT t.oid FROM above JOIN pg_type t ON above.oid IN (typbasetype, typelem))
		SELECT DISTINCT nspname, relname FROM above JOIN pg_attribute ON atttypid = above.oid
		JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace`, typ)
	for i := 0; err == nil && i < len(tables); i++ {
		var r registration
		r, err = t.registration(pg.Name{Schema: string(tables[i][0]), Table: string(tables[i][1])})
		if source := r.structure.GetSource(); source != "" && source != t.source {
			return true, err
		}
	}
	return false, err
}

// isSameType takes an enum for the same as long as the labels that both have are in the same order.
func (t *transaction) isSameType(name pg.Name, kind string, typ *pb.PostgresType) (bool, error) {
	if typ.GetIsEnum() {
		labels, err := queryList(t.ctx, t.conn, "SELECT enumlabel FROM pg_enum WHERE enumtypid = $1::regtype ORDER BY enumsortorder", name.SQL())
		wanted := typ.GetLabels()
		return kind == "e" && slices.Equal(without(labels, without(labels, wanted)), without(wanted, without(wanted, labels))), err
	}
	base, err := t.sourceTypes([]span.Column{{PostgresType: typ.GetBase(), PostgresModifier: typ.GetBaseModifier()}}, nil)
	if err != nil {
		return false, err
	}
	here, err := queryValue(t.ctx, t.conn, "SELECT format_type(typbasetype, typtypmod) FROM pg_type WHERE oid = $1::regtype", name.SQL())
	return here == base[0].full, err
}

// setTypeAside leaves the type with the columns that have it, until their tables are next altered.
func (t *transaction) setTypeAside(name pg.Name) error {
	oid, err := queryValue(t.ctx, t.conn, "SELECT $1::regtype::oid", name.SQL())
	if err := cmp.Or(err, createSchema(t.ctx, t.conn, pg.DroppedSchema)); err != nil {
		return err
	}
	clear(t.tables)
	aside := pg.Name{Schema: name.Schema, Table: pg.WithSuffix(name.Table, "_"+oid)}
	return run(t.ctx, t.conn, fmt.Sprintf("ALTER TYPE %s RENAME TO %s; ALTER TYPE %s SET SCHEMA %s", name.SQL(), pg.Quote(aside.Table), aside.SQL(), pg.DroppedSchema))
}

func (a attribute) hasTypeSetAside() bool { return strings.HasPrefix(a.Declared, pg.DroppedSchema+".") }

var errUndone = errors.New("the statements have failed, and were undone")

// attempt runs statements, and undoes them if they fail with a SQLSTATE that it may.
func (t *transaction) attempt(statements func() error, may func(code string) bool) error {
	if err := run(t.ctx, t.conn, "SAVEPOINT attempt"); err != nil {
		return err
	}
	err := statements()
	if code := pg.Code(err); code != "" && may(code) {
		return cmp.Or(run(t.ctx, t.conn, "ROLLBACK TO attempt; RELEASE attempt"), errUndone)
	}
	if err != nil {
		return err
	}
	return run(t.ctx, t.conn, "RELEASE attempt")
}

// isTransient leaves out the class of files that are missing, as those of an extension may be.
func isTransient(code string) bool {
	return code[:2] != "58" && slices.Contains(transientClasses, code[:2])
}

func (t *transaction) createType(name pg.Name, typ *pb.PostgresType) error {
	if err := cmp.Or(run(t.ctx, t.conn, lockCreation), createSchema(t.ctx, t.conn, name.Schema)); err != nil {
		return err
	}
	if extension := typ.GetExtension(); extension != "" {
		return run(t.ctx, t.conn, "CREATE EXTENSION IF NOT EXISTS "+pg.Quote(extension)+" SCHEMA "+pg.Quote(name.Schema)+" CASCADE")
	}
	if typ.GetIsEnum() {
		return run(t.ctx, t.conn, "CREATE TYPE "+name.SQL()+" AS ENUM ("+words.Join(typ.GetLabels(), ", ", pg.Literal)+")")
	}
	base, err := t.sourceTypes([]span.Column{{PostgresType: typ.GetBase(), PostgresModifier: typ.GetBaseModifier()}}, nil)
	if err != nil {
		return err
	}
	return run(t.ctx, t.conn, "CREATE DOMAIN "+name.SQL()+" AS "+base[0].full)
}

// missingLabels ends a transaction that needs more labels in an enum, since it could not use one that it has added itself.
type missingLabels struct {
	name pg.Name
	typ  *pb.PostgresType
	// oids has those of the labels that the enum had, by the names that the transaction had given them.
	oids map[string]string
}

func (m *missingLabels) Error() string { return fmt.Sprintf("the enum %v needed more labels", m.name) }

// labelsOf returns the oid of each label of an enum.
func (t *transaction) labelsOf(name pg.Name) (map[string]string, error) {
	rows, err := query(t.ctx, t.conn, "SELECT enumlabel, oid FROM pg_enum WHERE enumtypid = to_regtype($1)", name.SQL())
	oids := map[string]string{}
	for _, row := range rows {
		oids[string(row[0])] = string(row[1])
	}
	return oids, err
}

func (t *transaction) checkLabels(name pg.Name, typ *pb.PostgresType) error {
	oids, err := t.labelsOf(name)
	if err == nil && slices.ContainsFunc(typ.GetLabels(), func(label string) bool { return oids[label] == "" }) {
		return &missingLabels{name, typ, oids}
	}
	return err
}

// addLabels is a transaction of its own. It checks the position, or a slow player could bring back a label that has
// since been renamed.
func (t *transaction) addLabels(m *missingLabels, at span.Position) error {
	t.advance(span.Move(at, at))
	if err := t.send(); err != nil {
		return err
	}
	present, err := t.labelsOf(m.name)
	if err != nil {
		return tableError(m.name, err)
	}
	if len(present) == 0 && len(m.oids) > 0 { // the transaction that was undone had made it
		return tableError(m.name, t.createType(m.name, m.typ))
	}
	names := map[string]string{} // by oid
	for name, oid := range present {
		names[oid] = name
	}
	labels, place := m.typ.GetLabels(), ""
	if first := slices.IndexFunc(labels, func(label string) bool { return m.oids[label] != "" }); first >= 0 {
		place = " BEFORE " + pg.Literal(names[m.oids[labels[first]]])
	}
	for _, label := range labels {
		if oid := m.oids[label]; oid != "" {
			label = names[oid]
		} else if err := run(t.ctx, t.conn, "ALTER TYPE "+m.name.SQL()+" ADD VALUE IF NOT EXISTS "+pg.Literal(label)+place); err != nil {
			return tableError(m.name, err)
		}
		place = " AFTER " + pg.Literal(label)
	}
	return nil
}

// renameLabels renames each in its enum, unless that has been done for another table.
func (r *reshaping) renameLabels() error {
	for _, label := range r.Relabels {
		typ, err := queryValue(r.ctx, r.conn, `WITH RECURSIVE under(oid) AS (
				SELECT atttypid FROM pg_attribute WHERE attrelid = $1::regclass AND attname = $2
				UNION ALL SELECT typbasetype FROM under JOIN pg_type USING (oid) WHERE typtype = 'd')
			SELECT enumtypid::regtype FROM under JOIN pg_enum ON enumtypid = under.oid
			GROUP BY 1 HAVING bool_or(enumlabel = $3) AND NOT bool_or(enumlabel = $4)`, r.tab.name.SQL(), label.Column, label.From, label.To)
		var isShared bool
		if typ != "" {
			isShared, err = r.isShared(typ)
		}
		if typ != "" && !isShared && err == nil {
			err = run(r.ctx, r.conn, fmt.Sprintf("ALTER TYPE %s RENAME VALUE %s TO %s", typ, pg.Literal(label.From), pg.Literal(label.To)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// relabelRows is for a column that is text here, or whose enum has both labels.
func (r *reshaping) relabelRows() error {
	for _, label := range r.Relabels {
		isDone, err := queryValue(r.ctx, r.conn, `SELECT true FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
			WHERE attrelid = $1::regclass AND attname = $2 AND typtype = 'e' AND NOT EXISTS (SELECT FROM pg_enum WHERE enumtypid = t.oid AND enumlabel = $3)`,
			r.tab.name.SQL(), label.Column, label.From)
		if err == nil && isDone == "" {
			err = run(r.ctx, r.conn, fmt.Sprintf("UPDATE %s SET %s = %s WHERE %[2]s::text = %[4]s", r.tab.only(), pg.Quote(label.Column), pg.Literal(label.To), pg.Literal(label.From)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// labelsAt is missingLabels with the position at which its transaction began.
type labelsAt struct {
	*missingLabels
	at span.Position
}
