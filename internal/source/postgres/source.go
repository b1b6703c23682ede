// Package postgres is the PostgreSQL source. It reads one logical replication slot through pgoutput, copies tables
// from snapshots that are aligned with that stream, and compares the catalog with what it last saw to notice the
// migrations that send no rows.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/driver/pg"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// Connector reads postgres://USER@HOST/DATABASE as a source.
func Connector(name, url string, _ keys.Folder) (connector.Source, keys.Map, error) {
	parsed, err := pg.ParseURL(url)
	s := &Source{URL: parsed, name: name, Slot: "logplayer_" + strings.ReplaceAll(strings.ToLower(name), "-", "_"), listed: map[pg.Name]bool{}}
	return s, keys.Map{
		"slot":   keys.Word(&s.Slot),
		"tables": keys.List(s.parseTable),
		"outbox": keys.List(keys.Text(func(pattern string) error { s.Outbox = append(s.Outbox, pattern); return nil })),
	}, err
}

// A Source is one database to follow.
type Source struct {
	URL pg.URL
	// Slot names both the slot and the publication.
	Slot string
	// Outbox has patterns for the prefixes of the messages to take.
	Outbox []string

	name   string
	tables []table
	inLog  []connector.SourceTable // the same tables
	listed map[pg.Name]bool
}

// A table is one to follow, with what places its rows.
type table struct {
	Name pg.Name
	connector.Placement
}

func (s *Source) parseTable(n *yaml.Node) error {
	var t table
	name := keys.Text(func(text string) (err error) { t.Name, err = pg.ParseName(text); return err })
	parse := name
	if n.Kind == yaml.MappingNode {
		parse = func(n *yaml.Node) error {
			return keys.Mapping(n, keys.Map{"name": name, "shard_by": keys.Text(func(text string) error {
				t.Everywhere = text == "all"
				if !t.Everywhere {
					t.Column = pg.Unquote(text)
				}
				return nil
			})})
		}
	}
	switch err := parse(n); {
	case err != nil:
		return err
	case t.Name == pg.Name{}:
		return errors.New("the table has no name")
	case s.listed[t.Name]:
		return problem.Errorf("the table %v is listed twice", t.Name).Fix("Remove one of the two")
	}
	inLog := connector.SourceTable{Name: t.Name.String(), Placement: t.Placement}
	if short, inPublic := strings.CutPrefix(inLog.Name, "public."); inPublic {
		inLog.ShortName = short
	}
	s.tables, s.inLog, s.listed[t.Name] = append(s.tables, t), append(s.inLog, inLog), true
	return nil
}

var slotName = regexp.MustCompile(`^[a-z0-9_]{1,63}$`)

func (s *Source) Validate(earlier []connector.Source) error {
	switch {
	case !slotName.MatchString(s.Slot):
		return fmt.Errorf("PostgreSQL takes as a slot up to 63 small letters, digits and _, not %q", s.Slot)
	case len(s.tables)+len(s.Outbox) == 0:
		return fmt.Errorf("source %q has neither tables nor an outbox", s.name)
	}
	for _, t := range s.tables {
		if t.Name.Schema == "logplayer" || t.Name.Schema == outboxSchema && len(s.Outbox) > 0 {
			return fmt.Errorf("the schema of %v is one whose name LogPlayer uses itself", t.Name)
		}
	}
	for _, other := range ofThisKind(earlier) {
		if other.Slot == s.Slot {
			return fmt.Errorf("sources %q and %q have one slot", other.name, s.name)
		}
	}
	return nil
}

func ofThisKind(sources []connector.Source) (own []*Source) {
	for _, s := range sources {
		if database, ok := s.(*Source); ok {
			own = append(own, database)
		}
	}
	return own
}

func (s *Source) String() string                               { return s.URL.String() }
func (s *Source) Places() []string                             { return s.URL.Places() }
func (s *Source) Identify(ctx context.Context) (string, error) { return pg.Identify(ctx, s.URL) }
func (s *Source) Tables() []connector.SourceTable              { return s.inLog }
func (s *Source) NewTableDetail() connector.TableDetail        { return new(tableDetail) }
func (s *Source) Objects() string                              { return "the slot and the publication " + s.Slot }

func (s *Source) TableName(text string) (string, error) {
	name, err := pg.ParseName(text)
	return name.String(), err
}

func (s *Source) Describe(status *pb.SourceStatus, durable connector.Offset) {
	status.Slot = s.Slot
	if durable > 0 {
		status.Lsn = LSN(durable).String()
	}
}

// fencePrefix is that of the empty message which marks a moment in the WAL.
const fencePrefix = "logplayer.fence"

// Fence writes to the WAL, since only a commit of its own is sure to come after the asynchronous
// commits before it, and to be flushed.
func (s *Source) Fence(ctx context.Context) (connector.Offset, error) {
	c, err := connect(ctx, s.URL)
	var lsn LSN
	if err == nil {
		defer c.close()
		err = c.exec(ctx, "SET synchronous_commit = local")
	}
	if err == nil {
		lsn, err = c.lsn(ctx, fmt.Sprintf("pg_logical_emit_message(true, '%s', '')", fencePrefix))
	}
	if pg.Code(err) == insufficientPrivilege {
		err = problem.Halt(err)
	}
	return connector.Offset(lsn), pg.Plain(err)
}

func (s *Source) Drop(ctx context.Context) error {
	conn, err := connect(ctx, s.URL)
	if err != nil {
		return pg.Plain(err)
	}
	defer conn.close()
	if err := conn.dropSlot(ctx, s.Slot); err != nil {
		return fmt.Errorf("cannot drop the slot %s: %w", s.Slot, pg.Plain(err))
	}
	if err := conn.exec(ctx, "DROP PUBLICATION IF EXISTS "+pg.Quote(s.Slot)); err != nil {
		return fmt.Errorf("the slot is gone, but the publication %s cannot be dropped: %w", s.Slot, pg.Plain(err))
	}
	return nil
}

// lastingBreakf is for a break in the history that the log has followed.
func lastingBreakf(format string, args ...any) error {
	return connector.Break{Cause: fmt.Errorf(format, args...), Lasting: true}
}
