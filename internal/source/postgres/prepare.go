package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// A fixable is a problem that some statements remove.
type fixable struct {
	error
	statements []string
}

func (f fixable) Unwrap() error { return f.error }

// fixedBy returns a problem whose remedy is to run statements.
func fixedBy(cause *problem.Problem, statements ...string) error {
	return fixable{cause.Fix("Run: %s;", strings.Join(statements, "; ")), statements}
}

const keyAdvice = "Without REPLICA IDENTITY FULL, PostgreSQL refuses updates of a followed table from when its key is dropped until the daemon notices. " +
	"If your migrations leave a table without a key, add --full, which costs more WAL for each update"

// Needs implements connector.Preparer.
func (s *Source) Needs(ctx context.Context, tables map[string]connector.TableState, needsWholeRows func(string, connector.Placement) string, full bool,
) (needs []connector.Need, advice string, err error) {
	conn, server, err := s.examineServer(ctx)
	if err != nil {
		return nil, "", pg.Explain(s.URL, err)
	}
	defer conn.close()
	problems, err := conn.serverNeeds(ctx, server)
	if err != nil {
		return nil, "", pg.Plain(err)
	}
	obstacles, _, err := s.findObstacles(ctx, conn, server, tables, needsWholeRows)
	if err != nil {
		return nil, "", pg.Plain(err)
	}
	found, err := s.find(ctx, conn, newTableCache(s))
	for _, name := range slices.Sorted(maps.Keys(found)) {
		t := found[name]
		if t.catalogTable == nil || t.KeyParts == nil || t.HasVirtual || t.lacksFull("any") == nil {
			continue
		}
		if full {
			obstacles = append(obstacles, fmt.Errorf("table %s: %w", name, t.lacksFull("it is to send whole old rows")))
		} else {
			advice = keyAdvice
		}
	}
	listed := map[string]bool{}
	for _, p := range append(problems, obstacles...) {
		need := connector.Need{Cause: words.Error(p)}
		if f, ok := errors.AsType[fixable](p); ok {
			need.Cause, _ = problem.Split(p)
			need.Statements = f.statements
		}
		if key := cmp.Or(strings.Join(need.Statements, ";"), need.Cause); !listed[key] {
			needs, listed[key] = append(needs, need), true
		}
	}
	return needs, advice, pg.Plain(err)
}

func (c *catalog) serverNeeds(ctx context.Context, server *serverFacts) (problems []error, err error) {
	var isRDS bool
	err = c.queryJSON(ctx, &isRDS, "SELECT to_json(to_regrole('rds_replication') IS NOT NULL)")
	switch mayNot := problem.Errorf("its user may not open a replication connection"); {
	case pg.Code(server.Refusal) == pg.CodeNoPrivilege && isRDS:
		problems = append(problems, fixedBy(mayNot, "GRANT rds_replication TO "+server.User))
	case pg.Code(server.Refusal) == pg.CodeNoPrivilege:
		problems = append(problems, fixedBy(mayNot, "ALTER ROLE "+server.User+" REPLICATION"))
	case server.Refusal != nil:
		problems = append(problems, fmt.Errorf("no replication connection can be made: %w", server.Refusal))
	}
	if level := server.Settings["wal_level"]; level != "logical" {
		problems = append(problems, fixedBy(problem.Errorf("wal_level is %s. A change takes a restart, and on a managed server is made in its console", level),
			"ALTER SYSTEM SET wal_level = logical"))
	}
	if server.Standby {
		problems = append(problems, problem.Errorf("the server is a standby").Fix("Point `url` at the primary"))
	}
	return problems, err
}

// Meet implements connector.Preparer. The application's queries would queue behind a statement that waits for a lock.
func (s *Source) Meet(ctx context.Context, need connector.Need) error {
	conn, err := connectAs(ctx, s.URL, false)
	if err != nil {
		return pg.Plain(err)
	}
	defer conn.close()
	if err := conn.exec(ctx, "SET lock_timeout = '2s'"); err != nil {
		return pg.Plain(err)
	}
	return pg.Plain(conn.exec(ctx, strings.Join(need.Statements, "; ")))
}
