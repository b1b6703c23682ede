package pgschema

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// Build makes all that does not keep the target from being fed, and tries the rest out. It returns what has failed.
func (c *Clone) Build(ctx context.Context) (obstacles []error, err error) {
	if err := c.begin(ctx); err != nil {
		return nil, err
	}
	obstacles, err = c.missingRoles(ctx)
	if obstacles != nil || err != nil {
		return obstacles, err
	}
	b := builder{Clone: c, successes: map[string]int{}, failures: map[string]error{}}
	// A view would keep the target from following a migration, so it is tried without them first.
	refreshes := c.refreshes()
	failed, err := b.runRounds(ctx, refreshes != nil)
	if failed != nil && err == nil {
		failed, err = b.runRounds(ctx, true)
	}
	for _, s := range refreshes {
		if err == nil && c.target.has(s.object) {
			if outcome := c.target.run(ctx, s.sql); outcome != nil {
				failed = append(failed, failure{s, outcome})
			}
		}
	}
	if err == nil {
		err = c.copyLargeObjects(ctx)
	}
	if err != nil {
		return nil, err
	}
	obstacles = b.judge(failed)
	if obstacles == nil {
		obstacles, err = b.rehearse(ctx)
	}
	return append(obstacles, c.differences()...), err
}

type builder struct {
	*Clone
	// These are by statement.
	successes map[string]int
	failures  map[string]error
}

type failure struct {
	step
	err error
}

// runRounds goes on until no step is new or succeeds. The target's dump is then up to date.
func (b builder) runRounds(ctx context.Context, withViews bool) (failed []failure, err error) {
	for {
		failed, b.late = nil, nil
		hasChanged := false
		for _, s := range b.plan() {
			// An object is made again if it has gone with another that was replaced, but not for ever.
			isGone := strings.HasPrefix(s.sql, "CREATE ") && !b.target.has(s.object)
			switch done := b.successes[s.sql]; {
			case done > 0 && !isGone || done > 2:
			case s.isLate || s.isView && !withViews:
				b.late = append(b.late, s)
			case b.try(ctx, s):
				hasChanged = true
			case pg.Code(b.failures[s.sql]) == "":
				return nil, b.failures[s.sql]
			default:
				failed = append(failed, failure{s, b.failures[s.sql]})
			}
		}
		if !hasChanged {
			return failed, nil
		}
		if err := b.target.read(ctx, b.pgDump); err != nil {
			return nil, err
		}
	}
}

// try does not repeat a step that the rows have failed, which would read them all again.
func (b builder) try(ctx context.Context, s step) (ok bool) {
	if !strings.HasPrefix(pg.Code(b.failures[s.sql]), integrityViolation) {
		b.failures[s.sql] = b.target.run(ctx, s.sql)
	}
	if b.failures[s.sql] != nil {
		return false
	}
	b.successes[s.sql]++
	b.made[s.object] = b.made[s.object] || !s.givesRights
	return true
}

// SQLSTATEs, and the class of those that rows cause.
const (
	integrityViolation = "23"
	undefinedColumn    = "42703"
)

// missingObject are the SQLSTATEs for a table, a function or anything else that is not there, and for a key that is not.
var missingObject = []string{"42P01", "42883", "42704", "42830"}

// judge leaves out what fails only because of the filters, and returns the other failures.
func (b builder) judge(failed []failure) (obstacles []error) {
	hides, lacksRows := false, false
	for _, t := range b.source.Tables {
		fed, isFed := b.Tables[t.Root]
		hides, lacksRows = hides || fed.Hidden != nil, lacksRows || fed.IsFiltered || !isFed && t.Kind != "m"
	}
	for _, f := range failed {
		code := pg.Code(f.err)
		isConstraint := f.kind == "FK CONSTRAINT" || f.kind == "CHECK"
		switch {
		case f.givesRights && (f.name == "public" || f.name == "SCHEMA public"): // whose owner and privileges differ between versions
			b.Say(fmt.Sprintf("the schema public keeps its owner or privileges: %v", f.err))
		case f.isCosmetic:
		case f.kind == "TABLE" && code == undefinedColumn && hides:
			b.Say(fmt.Sprintf("a part of %v is left out: %v", f.object, f.err))
		case f.kind != "TABLE" && (hides && code == undefinedColumn || lacksRows && isConstraint && strings.HasPrefix(code, integrityViolation) ||
			(hides || len(b.leftOut) > 0) && slices.Contains(missingObject, code)):
			if b.leftOut[f.object] == "" {
				b.leaveOut(f.object, "it does not fit what is sent here ("+withoutDetail(f.err)+")")
			}
		case f.givesRights:
			obstacles = append(obstacles, problem.Errorf("the owner or privileges of %v: %w", f.object, f.err).Fix("%s", rightsRemedy))
		default:
			obstacles = append(obstacles, problem.Errorf("%v: %w", f.object, f.err).Fix("Remove the cause in the target, or make it there by hand"))
		}
	}
	return obstacles
}

const rightsRemedy = "Make the target's user a member of the roles that own the source's objects, or add --no-owner"

// withoutDetail leaves out the row that an error may quote.
func withoutDetail(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Message
	}
	return err.Error()
}

// rehearse runs the late steps in a transaction that it rolls back, and keeps those that succeed for Finish.
func (b builder) rehearse(ctx context.Context) ([]error, error) {
	var failed []failure
	var kept []step
	err := b.target.run(ctx, "BEGIN")
	for _, s := range b.late {
		if err != nil {
			break
		}
		outcome := b.target.run(ctx, "SAVEPOINT step;\n"+s.sql+"\n; RELEASE step")
		if outcome == nil {
			kept = append(kept, s)
		} else {
			failed, err = append(failed, failure{s, outcome}), b.target.run(ctx, "ROLLBACK TO step; RELEASE step")
		}
	}
	b.late = kept
	return b.judge(failed), cmp.Or(err, b.target.run(ctx, "ROLLBACK"))
}

// missingRoles finds the roles that the source's objects name, and that the target lacks.
func (c *Clone) missingRoles(ctx context.Context) (obstacles []error, err error) {
	var roles []string
	err = c.source.conn.QueryRow(ctx, `SELECT ARRAY(SELECT DISTINCT rolname::text FROM pg_shdepend JOIN pg_roles r ON r.oid = refobjid
		WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database()) AND refclassid = 'pg_authid'::regclass
			AND classid <> 'pg_publication'::regclass AND (deptype = 'r' OR NOT $1))`, c.NoOwner).Scan(&roles)
	if err == nil {
		err = c.target.conn.QueryRow(ctx, "SELECT ARRAY(SELECT unnest($1::text[]) EXCEPT SELECT rolname::text FROM pg_roles ORDER BY 1)", roles).Scan(&roles)
	}
	for _, role := range roles {
		obstacles = append(obstacles, problem.Errorf("the source's objects name the role %s, which is not here", role).
			Fix("Make it, as pg_dumpall --roles-only shows, or leave owners and privileges out with --no-owner"))
	}
	return obstacles, pg.Plain(err)
}

// differences tells of the objects that no step makes equal. One is an obstacle if it lacks something of the source's.
func (c *Clone) differences() (obstacles []error) {
	for _, here := range c.target.objects {
		d, isWanted := c.source.byName[here.object]
		present := lines(here.sql)
		lacks := slices.ContainsFunc(lines(d.sql), func(line string) bool { return !slices.Contains(present, line) })
		switch {
		case !isWanted && here.name != "public" && here.name != "SCHEMA public":
			c.Say(fmt.Sprintf("%v is not in the source, and stays", here.object))
		case !isWanted || d.sql == here.sql || c.replacement(d) != "" || d.kind == "SEQUENCE" || d.kind == "CHECK CONSTRAINT":
		case d.kind == "TABLE" && !c.hasOtherColumns(d.object):
		case d.kind == "TABLE":
			c.Say(fmt.Sprintf("%v has other columns than in the source, or has them in another order", d.object))
		case c.made[d.object]: // and is spelled as another version would
		case lacks && (d.kind == "TYPE" || c.source.version == c.target.version):
			obstacles = append(obstacles, problem.Errorf("%v is not as in the source", d.object).Fix("Change it in the target, or drop it there"))
		default:
			c.Say(fmt.Sprintf("%v is not quite as in the source: compare the two with pg_dump --schema-only", d.object))
		}
	}
	return obstacles
}

func lines(sql string) []string { return strings.Split(strings.ReplaceAll(sql, ",\n", "\n"), "\n") }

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
