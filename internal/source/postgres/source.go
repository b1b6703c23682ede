// Package postgres is the PostgreSQL source. It reads one logical replication slot through pgoutput, and installs nothing
// in the database but a publication.
//
// The stream does not say what a migration has done, so the source compares the catalog with each table's stored shape:
// when the stream describes the table again, and every few seconds. What the catalog proves becomes an alter. After
// anything else, the runner copies the table again.
package postgres

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/choose"
	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/driver/pg"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// Connector reads postgres://USER@HOST/DATABASE as a source.
func Connector(name, url string, folder keys.Folder) (connector.Source, keys.Map, error) {
	parsed, err := pg.ParseURL(url)
	s := &Source{URL: parsed, name: name, Slot: "logplayer_" + strings.ReplaceAll(strings.ToLower(name), "-", "_")}
	s.chosen = choose.New(choose.Naming{Schema: "public", MaxBytes: pg.MaxName, ReservedSchemas: []string{"logplayer", pg.DroppedSchema}, ReservedPrefix: pg.CopyPrefix})
	known := s.Keys(folder)
	known["slot"] = keys.Word(&s.Slot)
	known["outbox"] = keys.List(keys.Text(func(pattern string) error { s.Outbox = append(s.Outbox, pattern); return nil }))
	return s, known, err
}

// A Source is one database to follow.
type Source struct {
	URL pg.URL
	// Slot names both the slot and the publication.
	Slot string
	// Outbox has patterns for the prefixes of the messages to take.
	Outbox []string

	name string
	*chosen
}

// chosen keeps the embedded field from having the name of the method Tables.
type chosen = choose.Tables

var slotName = regexp.MustCompile(`^[a-z0-9_]{1,63}$`)

func (s *Source) Validate(earlier []connector.Source) error {
	if !slotName.MatchString(s.Slot) {
		return fmt.Errorf("PostgreSQL takes as a slot up to 63 small letters, digits and _, not %q", s.Slot)
	}
	if len(s.Outbox) > 0 {
		s.Naming.ReservedSchemas = append(s.Naming.ReservedSchemas, outboxSchema)
	}
	if err := s.Complete(s.name, len(s.Outbox) > 0); err != nil {
		return err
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
func (s *Source) Tables() []connector.SourceTable              { return s.Named() }
func (s *Source) NewTableDetail() connector.TableDetail        { return new(tableDetail) }
func (s *Source) Objects() string                              { return "the slot and the publication " + s.Slot }

func (s *Source) Describe(status *pb.SourceStatus, durable connector.Offset) {
	status.Slot = s.Slot
	if durable > 0 {
		status.Lsn = LSN(durable).String()
	}
}

// fencePrefix is that of the empty message which marks a moment in the WAL.
const fencePrefix = "logplayer.fence"

func (s *Source) Fence(ctx context.Context) (connector.Offset, error) {
	c, err := connect(ctx, s.URL)
	if err != nil {
		return 0, pg.Plain(err)
	}
	defer c.close()
	return c.fence(ctx)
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

// DatabaseName implements connector.DatabaseNamer.
func (s *Source) DatabaseName() string { return s.URL.Database() }
