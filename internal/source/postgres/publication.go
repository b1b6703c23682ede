package postgres

import (
	"cmp"
	"context"
	"fmt"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// SQLSTATEs, and the class of bad data.
const (
	insufficientPrivilege = "42501"
	undefinedObject       = "42704"
	dataException         = "22"
)

// publicationOptions send a partition's changes under its own name, since only then are its truncates sent. From version 18 they send generated
// columns too, since without those PostgreSQL refuses updates under REPLICA IDENTITY FULL.
func (c *catalog) publicationOptions() string {
	options := "publish = 'insert, update, delete, truncate', publish_via_partition_root = false"
	if c.version >= 18 {
		options += ", publish_generated_columns = stored"
	}
	return options
}

// createPublication takes one that is there as it is, if it has the right options, so that an
// administrator can make it for a user who may not.
func (s *session) createPublication(ctx context.Context) error {
	var hasOptions *bool
	err := s.catalog.queryJSON(ctx, &hasOptions, `SELECT to_json(pubinsert AND pubupdate AND pubdelete AND pubtruncate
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
		name := pg.Name{Schema: m.Schema, Table: m.Table}
		if _, selected := s.Selects(name); !selected {
			return problem.Halt(problem.Errorf("the publication %s exists, with the table %v that this source does not list", s.Slot, name).
				Fix("Give the source another `slot`"))
		}
	}
	return err
}

// alter adds a table to the publication, or drops one.
func (s *session) alter(ctx context.Context, verb, table string) error {
	return s.execBriefly(ctx, fmt.Sprintf("ALTER PUBLICATION %s %s TABLE ONLY %s", pg.Quote(s.Slot), verb, table))
}

// execBriefly does not queue for long behind a lock, since the table's writers would queue behind it.
func (s *session) execBriefly(ctx context.Context, statement string) error {
	err := s.catalog.exec(ctx, "SET LOCAL lock_timeout = '1s'; "+statement)
	if pg.Code(err) == insufficientPrivilege {
		return problem.Errorf("%w", pg.Plain(err)).Fix("Have its owner run: %s;", statement)
	}
	return pg.Plain(err)
}

// publishByLeaf changes a publication that was made to send a partition's changes as its table's. If the source's user
// may not, any change to a partition that sends no rows costs a copy of the whole table.
func (s *session) publishByLeaf(ctx context.Context) error {
	var may bool
	err := s.catalog.queryJSON(ctx, &may, "SELECT to_json(pubviaroot AND pg_has_role(pubowner, 'USAGE')) FROM pg_publication WHERE pubname = $1", s.Slot)
	if err != nil || !may {
		return err
	}
	return s.catalog.exec(ctx, fmt.Sprintf("ALTER PUBLICATION %s SET (publish_via_partition_root = false)", pg.Quote(s.Slot)))
}

// unpublished returns, as SQL, what the publication lacks of a table.
func (f *catalogTable) unpublished() (names []string) {
	if !f.needsPublishingSingly() && f.Membership == 0 {
		return []string{f.ownName().SQL()}
	}
	for _, l := range f.Leaves {
		if f.needsPublishingSingly() && l.Membership == 0 {
			names = append(names, l.Name)
		}
	}
	return names
}

func (f *catalogTable) isPublished() bool { return f.Publication != 0 && f.unpublished() == nil }

// members returns the oids that the publication should list for a table.
func (f *catalogTable) members() (oids []uint32) {
	if !f.needsPublishingSingly() || f.Membership != 0 && !f.isPublished() {
		oids = append(oids, f.OID)
	}
	for i := 0; f.needsPublishingSingly() && i < len(f.Leaves); i++ {
		oids = append(oids, f.Leaves[i].OID)
	}
	return oids
}

// publish adds a table whole, even if it is in the publication with a filter or some of its columns.
func (s *session) publish(ctx context.Context, f *catalogTable) error {
	const duplicateObject = "42710"
	err := s.createPublication(ctx)
	for _, table := range f.unpublished() {
		if err != nil {
			break
		}
		err = s.alter(ctx, "ADD", table)
		if pg.Code(err) == duplicateObject {
			err = cmp.Or(s.alter(ctx, "DROP", table), s.alter(ctx, "ADD", table))
		}
	}
	return err
}

// passOnIdentity gives the partitions of a table with REPLICA IDENTITY FULL the same, which PostgreSQL does not.
func (s *session) passOnIdentity(ctx context.Context, f *catalogTable) (changed bool, err error) {
	for _, l := range f.Leaves {
		if f.Identity == identityFull && l.Identity != identityFull && l.Logged && !f.HasVirtual && err == nil {
			changed, err = true, s.execBriefly(ctx, "ALTER TABLE "+l.Name+" REPLICA IDENTITY FULL")
		}
	}
	return changed, err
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
		if err := s.alter(ctx, "DROP", name.SQL()); err != nil && ctx.Err() == nil && !s.unpublishFailed[m.OID] {
			s.unpublishFailed[m.OID] = true
			s.feed.Logger().Warn("cannot take a table out of the publication", "table", name.String(), "error", err)
		}
	}
	return err
}
