package source

import (
	"cmp"
	"context"
	"fmt"
	"reflect"

	"github.com/logplayer/logplayer/internal/pg"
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
	var sound *bool
	err := s.catalog.ask(ctx, &sound, `SELECT to_json(pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot
		AND coalesce(to_jsonb(p) ->> 'pubgencols', 's') = 's') FROM pg_publication p WHERE pubname = $1`, s.Slot)
	if err != nil || sound != nil && *sound {
		return err
	}
	statement := "ALTER PUBLICATION %s SET (%s)"
	if sound == nil {
		statement = "CREATE PUBLICATION %s WITH (%s)"
	}
	statement = fmt.Sprintf(statement, pg.Quote(s.Slot), s.catalog.publicationOptions())
	statement += fmt.Sprintf("; COMMENT ON PUBLICATION %s IS '%s'", pg.Quote(s.Slot), pg.SourceMark)
	if err := s.catalog.exec(ctx, statement); pg.Code(err) != insufficientPrivilege {
		return err
	}
	return haltf("its user may not make the publication. Grant it CREATE on the database, or have an administrator run: %s;", statement)
}

// checkUnclaimed refuses a publication that is there for somebody else, whose tables would be taken out of it.
func (s *session) checkUnclaimed(ctx context.Context) error {
	var members []lookup
	err := s.catalog.ask(ctx, &members, `SELECT json_agg(json_build_object('schema', schemaname, 'table', tablename))
		FROM pg_publication_tables JOIN pg_publication p USING (pubname)
		WHERE pubname = $1 AND obj_description(p.oid, 'pg_publication') IS DISTINCT FROM $2`, s.Slot, pg.SourceMark)
	listed := s.listed()
	for _, m := range members {
		if name := (pg.Name{Schema: m.Schema, Table: m.Table}); !listed[name] {
			return haltf("the publication %s exists, with the table %v that this source does not list. Give the source another `slot`", s.Slot, name)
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
		return fmt.Errorf("%w. Have its owner run: %s;", pg.Plain(err), statement)
	}
	return pg.Plain(err)
}

// survey compares the catalog with the config and the book. It marks tables that have diverged,
// keeps the publication to those that are safe to publish, and returns the ones to copy.
func (s *session) survey(ctx context.Context) (toCopy []Table, err error) {
	var number uint64
	s.post(func(b *board) { b.surveysBegun++; number = b.surveysBegun })
	pages := s.book.allPages()
	lookups := s.lookups(pages)
	found, err := s.catalog.look(ctx, s.Slot, lookups)
	if err != nil {
		return nil, err
	}
	next, notes, published := map[string]page{}, map[string]note{}, map[uint32]bool{}
	listed, unsent := s.listed(), map[string]pg.Unsent{}
	for i, t := range s.Tables {
		name, now := s.names[i], found[i]
		var n note
		if lookups[i].OID != 0 {
			next[name] = pages[name].follow(t.Name, now)
			n.gone = now == nil || now.name() != t.Name
			if now != nil && !now.breaksWrites() {
				published[now.OID], n.problem = true, now.lacksIdentity(t.Placement)
			}
		} else {
			n.problem = now.unfit(t.Placement)
			if n.problem == nil {
				published[now.OID] = true // even if it cannot be added here, since its owner may do that
				n.problem = s.publish(ctx, now)
			}
			n.refused = n.problem != nil
			if !n.refused {
				toCopy = append(toCopy, t)
			}
		}
		if now != nil {
			n.missing = now.unlistedChildren(listed)
			now.noteUnsent(name, unsent)
		}
		notes[name] = n
	}
	for name, problem := range s.lacking(ctx, unsent) {
		n := notes[name]
		n.missing = cmp.Or(n.missing, problem)
		notes[name] = n
	}
	if err := s.turnPages(pages, next); err != nil {
		return nil, err
	}
	s.post(func(b *board) { s.announceNotes(b.notes, notes); b.notes, b.surveyed = notes, number })
	return toCopy, s.unpublishOthers(ctx, published)
}

// lookups finds a table by its oid if its copy in the log still counts, and otherwise by its name.
func (c *Config) lookups(pages map[string]page) (lookups []lookup) {
	for _, t := range c.Tables {
		l := lookup{Schema: t.Name.Schema, Table: t.Name.Table}
		if p, ok := pages[t.Name.String()]; ok && p.Placement == t.Placement {
			l.OID = p.Shape.OID
		}
		lookups = append(lookups, l)
	}
	return lookups
}

func (c *Config) listed() map[pg.Name]bool {
	listed := map[pg.Name]bool{}
	for _, t := range c.Tables {
		listed[t.Name] = true
	}
	return listed
}

// publish adds a table whole, even if it is in the publication with a filter or some of its columns.
func (s *session) publish(ctx context.Context, f *facts) error {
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
		if err = s.alter(ctx, "DROP", table); err == nil {
			err = s.alter(ctx, "ADD", table)
		}
	}
	return err
}

// turnPages replaces the pages that a survey began with. The stream may have marked some meanwhile.
func (s *session) turnPages(old, next map[string]page) error {
	return s.book.write(func(e *edit) {
		for name, was := range old {
			p, stays := next[name]
			if latest, _ := s.book.page(name); !stays {
				e.drop(name)
			} else if latest.Diverged == "" && !reflect.DeepEqual(was, p) {
				e.put(name, p)
			}
		}
	})
}

// unpublishOthers logs a failure and goes on: the stream passes over tables that have no page.
func (s *session) unpublishOthers(ctx context.Context, published map[uint32]bool) error {
	var members []lookup
	err := s.catalog.ask(ctx, &members, `SELECT json_agg(json_build_object('oid', c.oid::bigint, 'schema', nspname, 'table', relname))
		FROM pg_publication p JOIN pg_publication_rel r ON prpubid = p.oid JOIN pg_class c ON c.oid = prrelid JOIN pg_namespace n ON n.oid = relnamespace
		WHERE pubname = $1`, s.Slot)
	for _, m := range members {
		if published[m.OID] {
			continue
		}
		name := pg.Name{Schema: m.Schema, Table: m.Table}
		if err := s.alter(ctx, "DROP", name); err != nil && ctx.Err() == nil && !s.stuck[m.OID] {
			s.stuck[m.OID] = true
			s.logger.Warn("cannot take a table out of the publication", "table", name.String(), "error", err)
		}
	}
	return err
}
