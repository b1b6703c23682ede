package postgres

import (
	"errors"
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/driver/pg"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// PostgreSQL does not send a virtual generated column, nor before version 18 a stored one, so the target computes them.
// One whose expression fails here is left out, and status then says so.

// generatedDefinition returns a column as in CREATE TABLE. Before version 18 a virtual one is stored.
func (t *transaction) generatedDefinition(s *pb.PostgresTable, g *pb.PostgresGenerated) (string, error) {
	c := g.GetColumn()
	types, err := t.sourceTypes([]span.Column{{PostgresType: c.GetPostgresType(), PostgresModifier: c.GetPostgresModifier()}}, []*pb.Column{c})
	if err != nil {
		return "", err
	}
	storage := "STORED"
	if g.GetIsVirtual() && pg.Version(t.conn) >= 18 {
		storage = "VIRTUAL"
	}
	if c.GetRequired() {
		storage += " NOT NULL"
	}
	collation, err := t.collateClause(s, c.GetName())
	return fmt.Sprintf("%s %s%s GENERATED ALWAYS AS (%s) %s", pg.Quote(c.GetName()), types[0].declared, collation, g.GetExpression(), storage), err
}

// try runs one statement that has SQL of the source's in it, and reports false if this database refuses that.
func (t *transaction) try(statement string) (ok bool, err error) {
	err = t.attempt(func() error {
		_, err := query(t.ctx, t.conn, statement) // which takes no second statement
		return err
	}, func(code string) bool { return !isTransient(code) && code != codeNoPrivilege })
	if errors.Is(err, errUndone) {
		return false, nil
	}
	return err == nil, err
}

// dropGenerated drops the generated columns that the source no longer has as they were, and renames the others. One whose
// new name is still taken is dropped too, and added again later.
func (r *reshaping) dropGenerated() error {
	var s script
	for _, old := range r.recorded.structure.GetGenerated() {
		a, _ := r.d.attribute(old.GetColumn().GetName())
		i := slices.IndexFunc(r.structure.GetGenerated(), func(g *pb.PostgresGenerated) bool { return g.GetVersion() == old.GetVersion() })
		var name string
		if i >= 0 {
			name = r.structure.GetGenerated()[i].GetColumn().GetName()
		}
		_, isTaken := r.d.attribute(name)
		switch {
		case !a.Generated || a.Inherited || name == a.Name:
		case i >= 0 && !isTaken:
			s.add(r.alterColumn(a, "RENAME COLUMN %s TO %s", pg.Quote(name)))
		case slices.ContainsFunc(r.schema.Columns(), func(c span.Column) bool { return isStoredForm(c, old.GetColumn()) }):
			s.add(r.alterColumn(a, "ALTER COLUMN %s DROP EXPRESSION"))
		default:
			s.add(r.alterColumn(a, "DROP COLUMN %s"))
		}
	}
	return r.run(s)
}

// isStoredForm reports whether a column is a generated one that has only lost its expression.
func isStoredForm(c span.Column, generated *pb.Column) bool {
	return c.Name == generated.GetName() && c.ID == generated.GetId() &&
		c.PostgresType == generated.GetPostgresType() && c.PostgresModifier == generated.GetPostgresModifier()
}

// wasGenerated reports whether a column of that name was a generated one of the source's.
func (r *reshaping) wasGenerated(name string) bool {
	return slices.ContainsFunc(r.recorded.structure.GetGenerated(), func(g *pb.PostgresGenerated) bool { return g.GetColumn().GetName() == name })
}

func (r *reshaping) addGenerated() (err error) {
	for _, g := range r.structure.GetGenerated() {
		switch a, isHere := r.d.attribute(g.GetColumn().GetName()); {
		case err != nil:
		case !isHere:
			err = r.addGeneratedTo(r.tab.name, r.structure, g)
		case a.Generated && !a.Inherited && a.NotNull != g.GetColumn().GetRequired():
			_, err = r.try(fmt.Sprintf("ALTER TABLE %s ALTER COLUMN %s %s", r.tab.name.SQL(), pg.Quote(a.Name), nullability(!a.NotNull)))
		}
	}
	return err
}

func (t *transaction) addGeneratedTo(name pg.Name, s *pb.PostgresTable, g *pb.PostgresGenerated) error {
	definition, err := t.generatedDefinition(s, g)
	if err == nil {
		_, err = t.try("ALTER TABLE " + name.SQL() + " ADD COLUMN " + definition)
	}
	return err
}
