package pgschema

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// integrityViolation is the class of the SQLSTATEs that rows cause.
const integrityViolation = "23"

// misfits are the SQLSTATEs for a column, table, function, other object or key that is not there, and for types that do not match.
var misfits = []string{"42703", "42P01", "42883", "42704", "42830", "42804"}

const rightsRemedy = "Make the target's user a member of the roles that own the source's objects, or add --no-owner"

// judge leaves out what fails only because of the filters, and returns the other failures.
func (c *Clone) judge(failed []failure) (obstacles []error) {
	for _, f := range failed {
		switch isRuledOut := c.isRuledOut(f); {
		case f.isCosmetic || c.leftOut[f.object]:
		case f.givesRights && (f.name == "public" || f.name == "SCHEMA public"): // whose owner and privileges differ between versions
			c.Say(fmt.Sprintf("the schema public keeps its owner or privileges: %v", f.err))
		case isRuledOut && f.kind == "TABLE":
			c.Say(fmt.Sprintf("a part of %v is left out: %s", f.object, withoutDetail(f.err)))
		case isRuledOut:
			c.leaveOut(f.object, "it does not fit what is sent here ("+withoutDetail(f.err)+")")
		case f.givesRights:
			obstacles = append(obstacles, problem.Errorf("the owner or privileges of %v: %w", f.object, f.err).Fix("%s", rightsRemedy))
		default:
			obstacles = append(obstacles, problem.Errorf("%v: %w", f.object, f.err).Fix("Remove the cause in the target, or make it there by hand"))
		}
	}
	return obstacles
}

// lacksSome reports whether the target lacks rows or values of a table of the source's.
func (c *Clone) lacksSome(t table) bool {
	fed, isFed := c.Tables[t.Root]
	return fed.IsFiltered || !isFed && t.Kind != "m"
}

// isRuledOut reports whether a step has failed for want of what the filters keep back. A policy that only forbids is
// never left out, since that would open rows to others.
func (c *Clone) isRuledOut(f failure) bool {
	code := pg.Code(f.err)
	isAboutRows := strings.HasPrefix(code, integrityViolation)
	if t, name, ok := c.source.tableOf(f.object); ok && f.kind == "FK CONSTRAINT" && isAboutRows && c.lacksSome(c.source.Tables[t.ForeignKeys[name].Referenced]) {
		return true
	}
	if !isAboutRows && !slices.Contains(misfits, code) || f.kind == "POLICY" && strings.Contains(f.sql, " AS RESTRICTIVE") {
		return false
	}
	names := func(name string) bool { return sqlrow.Mentions(f.sql, name) }
	for o := range c.leftOut {
		name, _, _ := strings.Cut(o.name, "(")
		if _, own, ok := c.source.tableOf(o); ok {
			name = own
		}
		if names(name) {
			return true
		}
	}
	for _, t := range c.source.Tables {
		if hidden := c.Tables[t.Root].Hidden; hidden != nil && names(t.Name.Table) && slices.ContainsFunc(hidden, names) {
			return true
		}
	}
	return false
}

// withoutDetail leaves out the row that an error may quote.
func withoutDetail(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Message
	}
	return err.Error()
}

// differences tells of the objects that no step makes equal. One is an obstacle if it lacks something of the source's,
// or would refuse writes that the source takes.
func (c *Clone) differences() (obstacles []error) {
	for _, here := range c.target.objects {
		d, isWanted := c.source.byName[here.object]
		present := lines(here.sql)
		lacks := slices.ContainsFunc(lines(d.sql), func(line string) bool { return !slices.Contains(present, line) })
		for _, name := range c.extraConstraints(here.object) {
			obstacles = append(obstacles, problem.Errorf("%v has the constraint %s, which the source lacks", here.object, name).Fix("Drop it in the target"))
		}
		switch {
		case !isWanted && here.name != "public" && here.name != "SCHEMA public":
			c.Say(fmt.Sprintf("%v is not in the source, and stays", here.object))
		case !isWanted || d.sql == here.sql || c.replacement(d) != "" || d.kind == "SEQUENCE" || d.kind == "CHECK CONSTRAINT":
		case d.kind == "TABLE" && c.hasOtherColumns(d.object):
			c.Say(fmt.Sprintf("%v has other columns than in the source, or has them in another order", d.object))
		case d.kind == "TABLE" || c.made[d.object]: // and is spelled as another version would
		case lacks && (d.kind == "TYPE" || c.source.version == c.target.version):
			obstacles = append(obstacles, problem.Errorf("%v is not as in the source", d.object).Fix("Change it in the target, or drop it there"))
		default:
			c.Say(fmt.Sprintf("%v is not quite as in the source: compare the two with pg_dump --schema-only", d.object))
		}
	}
	return obstacles
}

func lines(sql string) []string { return strings.Split(strings.ReplaceAll(sql, ",\n", "\n"), "\n") }

// extraConstraints returns the checks and foreign keys that only the target has on one of the source's tables or
// domains, as an earlier run may have left them.
func (c *Clone) extraConstraints(o object) (names []string) {
	key := o.schema + "." + o.name
	switch {
	case !c.source.has(o):
	case o.kind == "DOMAIN":
		names = keysOnlyIn(c.target.Domains[key].Checks, c.source.Domains[key].Checks)
	case o.kind == "TABLE":
		have, want := c.target.Tables[key], c.source.Tables[key]
		names = append(keysOnlyIn(have.Checks, want.Checks), keysOnlyIn(have.ForeignKeys, want.ForeignKeys)...)
	}
	return names
}

func keysOnlyIn[V any](a, b map[string]V) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(a)), func(key string) bool { _, isInBoth := b[key]; return isInBoth })
}

// hasOtherColumns reports whether a table's columns differ in their names, types or order, other than by its filters.
func (c *Clone) hasOtherColumns(o object) bool {
	want, have := c.source.Tables[o.schema+"."+o.name], c.target.Tables[o.schema+"."+o.name]
	shown := func(t table) (columns []string) {
		for _, column := range t.Columns {
			if !slices.Contains(c.Tables[want.Root].Hidden, column.Name) {
				columns = append(columns, column.Name+" "+column.Type)
			}
		}
		return columns
	}
	return !slices.Equal(shown(want), shown(have))
}
