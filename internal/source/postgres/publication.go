package postgres

import (
	"context"
	"fmt"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// SQLSTATEs, and the class of bad data.
const (
	insufficientPrivilege = "42501"
	undefinedObject       = "42704"
	dataException         = "22"
)

// publicationOptions send a partition's changes as its parent's. From version 18 they send generated
// columns too, since without those PostgreSQL refuses updates under REPLICA IDENTITY FULL.
func (c *catalog) publicationOptions() string {
	options := "publish = 'insert, update, delete, truncate', publish_via_partition_root = true"
	if c.version >= 18 {
		options += ", publish_generated_columns = stored"
	}
	return options
}

// createPublication takes one that is there as it is, if it has the right options, so that an
// administrator can make it for a user who may not.
func (s *session) createPublication(ctx context.Context) error {
	var hasOptions *bool
	err := s.catalog.queryJSON(ctx, &hasOptions, `SELECT to_json(pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot
		AND coalesce(to_jsonb(p) ->> 'pubgencols', 's') = 's') FROM pg_publication p WHERE pubname = $1`, s.Slot)
	if err != nil || hasOptions != nil && *hasOptions {
		return err
	}
	statement := "ALTER PUBLICATION %s SET (%s)"
	if hasOptions == nil {
		statement = "CREATE PUBLICATION %s WITH (%s)"
	}
	statement = fmt.Sprintf(statement, pg.Quote(s.Slot), s.catalog.publicationOptions())
	statement += fmt.Sprintf("; COMMENT ON PUBLICATION %s IS '%s'", pg.Quote(s.Slot), pg.SourceMark)
	if err := s.catalog.exec(ctx, statement); pg.Code(err) != insufficientPrivilege {
		return err
	}
	return problem.Halt(problem.Errorf("its user may not make the publication").
		Fix("Grant it CREATE on the database, or have an administrator run: %s;", statement))
}

// checkUnclaimed refuses a publication that is there for somebody else, whose tables would be taken out of it.
func (s *session) checkUnclaimed(ctx context.Context) error {
	var members []lookup
	err := s.catalog.queryJSON(ctx, &members, `SELECT json_agg(json_build_object('schema', schemaname, 'table', tablename))
		FROM pg_publication_tables JOIN pg_publication p USING (pubname)
		WHERE pubname = $1 AND obj_description(p.oid, 'pg_publication') IS DISTINCT FROM $2`, s.Slot, pg.SourceMark)
	for _, m := range members {
		if name := (pg.Name{Schema: m.Schema, Table: m.Table}); !s.listed[name] {
			return problem.Halt(problem.Errorf("the publication %s exists, with the table %v that this source does not list", s.Slot, name).
				Fix("Give the source another `slot`"))
		}
	}
	return err
}

// alter adds a table to the publication, or drops one. It does not queue for long behind a lock,
// since the table's writers would queue behind it.
func (s *session) alter(ctx context.Context, verb string, table pg.Name) error {
	statement := fmt.Sprintf("ALTER PUBLICATION %s %s TABLE ONLY %s", pg.Quote(s.Slot), verb, table.SQL())
	err := s.catalog.exec(ctx, "SET LOCAL lock_timeout = '1s'; "+statement)
	if pg.Code(err) == insufficientPrivilege {
		return problem.Errorf("%w", pg.Plain(err)).Fix("Have its owner run: %s;", statement)
	}
	return pg.Plain(err)
}

// survey compares the catalog with the config and the stored states. It marks tables that have diverged,
// keeps the publication to those that are safe to publish, and returns the ones to copy.
func (s *session) survey(ctx context.Context) (toCopy []table, err error) {
	published := map[uint32]bool{}
	err = s.feed.Survey(ctx, func(states map[string]connector.TableState) (connector.Survey, error) {
		lookups := s.lookups(states)
		found, err := s.catalog.describeTables(ctx, s.Slot, lookups)
		if err != nil {
			return nil, err
		}
		survey := s.compare(states, lookups, found)
		for i, t := range s.tables {
			now, result := found[i], survey[s.inLog[i].Name]
			if result.State != nil {
				if now != nil && !now.breaksWrites() {
					published[now.OID], result.Problem = true, now.lacksIdentity(t.Placement)
				}
			} else {
				result.Problem = now.unfit(t.Placement)
				if result.Problem == nil {
					published[now.OID] = true // even if it cannot be added here, since its owner may do that
					result.Problem = s.publish(ctx, now)
				}
				if result.Problem == nil {
					toCopy = append(toCopy, t)
				}
			}
			survey[s.inLog[i].Name] = result
		}
		return survey, nil
	})
	if err != nil {
		return nil, err
	}
	return toCopy, s.unpublishOthers(ctx, published)
}

// compare is the part of a survey that changes nothing in the database.
func (s *Source) compare(states map[string]connector.TableState, lookups []lookup, found []*catalogTable) connector.Survey {
	survey := connector.Survey{}
	for i, t := range s.tables {
		var result connector.TableSurvey
		name, now := s.inLog[i].Name, found[i]
		if lookups[i].OID != 0 {
			result.State, result.Gone = stateOf(states[name]).follow(t.Name, now).stored(), now == nil || now.name() != t.Name
		}
		if now != nil {
			result.Missing, result.Unsent = now.unlistedChildren(s.listed), now.unsent()
		}
		survey[name] = result
	}
	return survey
}

// lookups finds a table by its oid if its copy in the log still counts, and otherwise by its name.
func (s *Source) lookups(states map[string]connector.TableState) (lookups []lookup) {
	for i, t := range s.tables {
		l := lookup{Schema: t.Name.Schema, Table: t.Name.Table}
		if state, ok := states[s.inLog[i].Name]; ok && state.Placement == t.Placement {
			l.OID = stateOf(state).Shape.OID
		}
		lookups = append(lookups, l)
	}
	return lookups
}

// publish adds a table whole, even if it is in the publication with a filter or some of its columns.
func (s *session) publish(ctx context.Context, f *catalogTable) error {
	const duplicateObject = "42710"
	if f.Membership != 0 {
		return nil
	}
	table := f.name()
	if err := s.createPublication(ctx); err != nil {
		return err
	}
	err := s.alter(ctx, "ADD", table)
	if pg.Code(err) == duplicateObject {
		err = s.alter(ctx, "DROP", table)
		if err == nil {
			err = s.alter(ctx, "ADD", table)
		}
	}
	return err
}

// unpublishOthers logs a failure and goes on: the stream passes over tables that have no state.
func (s *session) unpublishOthers(ctx context.Context, published map[uint32]bool) error {
	var members []lookup
	err := s.catalog.queryJSON(ctx, &members, `SELECT json_agg(json_build_object('oid', c.oid::bigint, 'schema', nspname, 'table', relname))
		FROM pg_publication p JOIN pg_publication_rel r ON prpubid = p.oid JOIN pg_class c ON c.oid = prrelid JOIN pg_namespace n ON n.oid = relnamespace
		WHERE pubname = $1`, s.Slot)
	for _, m := range members {
		if published[m.OID] {
			continue
		}
		name := pg.Name{Schema: m.Schema, Table: m.Table}
		if err := s.alter(ctx, "DROP", name); err != nil && ctx.Err() == nil && !s.unpublishFailed[m.OID] {
			s.unpublishFailed[m.OID] = true
			s.feed.Logger().Warn("cannot take a table out of the publication", "table", name.String(), "error", err)
		}
	}
	return err
}
