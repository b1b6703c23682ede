package pgschema

import (
	"cmp"
	"context"
	"strings"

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
			if outcome := c.runBesideDelivery(ctx, s); outcome != nil {
				failed = append(failed, failure{s, outcome})
			}
		}
	}
	if err == nil {
		_, err = c.copyLargeObjects(ctx)
	}
	if err == nil { // so that one which cannot be read shows before the pause
		_, err = c.sequenceStatements(ctx)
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
		b.failures[s.sql] = b.runBesideDelivery(ctx, s)
	}
	if b.failures[s.sql] != nil {
		return false
	}
	b.successes[s.sql]++
	b.made[s.object] = b.made[s.object] || !s.givesRights
	return true
}

// runBesideDelivery holds delivery up only for a step that has deadlocked with it, since a step may read many rows.
func (c *Clone) runBesideDelivery(ctx context.Context, s step) error {
	const deadlock = "40P01"
	err := c.target.run(ctx, s.sql)
	if pg.Code(err) == deadlock {
		return c.target.run(ctx, c.HoldDelivery+";\n"+s.sql)
	}
	return err
}

// rehearse runs the late steps in a transaction that it rolls back, and keeps those that succeed for Finish. Delivery
// waits meanwhile, since it would lock the same tables in another order.
func (b builder) rehearse(ctx context.Context) ([]error, error) {
	var failed []failure
	var kept []step
	err := b.target.run(ctx, "BEGIN; "+b.HoldDelivery)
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
