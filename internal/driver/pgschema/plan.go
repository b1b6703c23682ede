package pgschema

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/driver/pg"
)

// A step is statements that bring one object of the target nearer to the source's.
type step struct {
	object
	sql string
	// isLate means that it waits until the target is fed no more, since it would get in the way of that.
	isLate bool
	// isView means that it waits too, unless something else may need it.
	isView bool
	// isCosmetic means that nothing is lost if it fails.
	isCosmetic bool
	// givesRights means that it sets an owner or privileges.
	givesRights bool
}

var (
	lateKinds = []string{"ACL", "DEFAULT ACL", "COMMENT", "SECURITY LABEL", "TRIGGER", "EVENT TRIGGER", "RULE", "POLICY", "ROW SECURITY",
		"PUBLICATION", "PUBLICATION TABLE", "PUBLICATION TABLES IN SCHEMA"}
	// The statements of these can be run again.
	repeatableKinds  = []string{"ACL", "DEFAULT ACL", "COMMENT", "SECURITY LABEL", "ROW SECURITY", "DEFAULT", "SEQUENCE OWNED BY"}
	replaceableKinds = []string{"FUNCTION", "PROCEDURE", "AGGREGATE", "VIEW", "TRIGGER", "RULE"}

	// alterations follow a CREATE TABLE.
	alterations = regexp.MustCompile(`(?m)^ALTER TABLE .*;$`)
)

// plan returns the steps that the latest dumps call for.
func (c *Clone) plan() (steps []step) {
	var owners, rights []step
	for _, d := range c.source.objects {
		here, exists := c.target.byName[d.object]
		s := step{object: d.object, isLate: slices.Contains(lateKinds, d.kind), givesRights: strings.HasSuffix(d.kind, "ACL")}
		// A view that needs a key is first dumped with no rows, and gets its query later.
		s.isView = d.kind == "VIEW" || d.kind == "RULE" && strings.HasPrefix(d.sql, "CREATE OR REPLACE VIEW")
		s.isLate = s.isLate && !s.isView
		switch {
		case c.leftOut[d.object] || s.givesRights && c.NoOwner:
			continue
		case d.kind == "TABLE" && exists:
			steps = append(steps, c.tableSteps(d, here)...)
		case d.kind == "DOMAIN" && exists:
			steps = append(steps, c.domainSteps(d.object)...)
		case d.kind == "CHECK CONSTRAINT": // its table or domain gets it
		case !exists:
			s.sql = d.sql
		case d.sql != here.sql && !c.made[d.object]:
			s.sql = c.replacement(d)
		}
		if s.sql != "" && s.givesRights {
			rights = append(rights, s)
		} else if s.sql != "" {
			steps = append(steps, s)
		}
		if d.owner != here.owner && !c.NoOwner {
			owners = append(owners, step{object: d.object, sql: d.owner, isLate: true, givesRights: true})
		}
	}
	return slices.Concat(steps, owners, rights)
}

// refreshes are the steps that fill the materialized views which the source has filled.
func (c *Clone) refreshes() (steps []step) {
	for _, d := range c.source.objects {
		if view := c.source.Tables[d.schema+"."+d.name]; d.kind == "MATERIALIZED VIEW" && view.IsPopulated {
			steps = append(steps, step{object: d.object, sql: "REFRESH MATERIALIZED VIEW " + view.Name.SQL()})
		}
	}
	return steps
}

// replacement returns the statements for an object that the target has in another form, or "" if there are none.
func (c *Clone) replacement(d definition) string {
	name := pg.Name{Schema: d.schema, Table: d.name}
	switch {
	case slices.Contains(repeatableKinds, d.kind):
		return d.sql
	case slices.Contains(replaceableKinds, d.kind) && !strings.HasPrefix(d.sql, "CREATE CONSTRAINT"):
		return "CREATE OR REPLACE " + strings.TrimPrefix(strings.TrimPrefix(d.sql, "CREATE "), "OR REPLACE ")
	case d.kind == "INDEX":
		return "DROP INDEX " + name.SQL() + "; " + d.sql
	case d.kind == "MATERIALIZED VIEW": // what depends on it is made again in the next round
		return "DROP MATERIALIZED VIEW " + name.SQL() + " CASCADE; " + d.sql
	case d.kind == "CONSTRAINT" || d.kind == "FK CONSTRAINT":
		if t, constraint, ok := c.source.tableOf(d.object); ok {
			return "ALTER TABLE " + t.Name.SQL() + " DROP CONSTRAINT " + pg.Quote(constraint) + " CASCADE; " + d.sql
		}
	}
	return ""
}

// tableOf reads the name of a constraint, which comes after its table's and a space.
func (c catalog) tableOf(o object) (t table, constraint string, ok bool) {
	for i, r := range o.name {
		if t, ok = c.Tables[o.schema+"."+o.name[:i]]; ok && r == ' ' {
			return t, o.name[i+1:], true
		}
	}
	return t, "", false
}

func (c *Clone) domainSteps(o object) (steps []step) {
	want, have := c.source.Domains[o.schema+"."+o.name], c.target.Domains[o.schema+"."+o.name]
	alter := func(change string) {
		steps = append(steps, step{object: o, sql: "ALTER DOMAIN " + pg.Name{Schema: o.schema, Table: o.name}.SQL() + " " + change})
	}
	if want.Default != have.Default {
		alter(setDefault(want.Default))
	}
	if want.NotNull && !have.NotNull {
		alter("SET NOT NULL")
	}
	for _, name := range slices.Sorted(maps.Keys(want.Checks)) {
		if have.Checks[name] == "" {
			alter("ADD CONSTRAINT " + pg.Quote(name) + " " + want.Checks[name])
		}
	}
	return steps
}

func setDefault(expression string) string {
	if expression == "" {
		return "DROP DEFAULT"
	}
	return "SET DEFAULT " + expression
}
