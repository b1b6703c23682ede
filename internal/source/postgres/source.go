// Package postgres is the PostgreSQL source. It reads one logical replication slot through pgoutput, and installs nothing
// in the database but a publication.
//
// The stream does not say what a migration has done, so the source compares the catalog with each table's stored shape:
// when the stream describes the table again, and every few seconds. What the catalog proves becomes an alter. After
// anything else, the runner copies the table again.
package postgres

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/driver/pg"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// Connector reads postgres://USER@HOST/DATABASE as a source.
func Connector(name, url string, folder keys.Folder) (connector.Source, keys.Map, error) {
	parsed, err := pg.ParseURL(url)
	s := &Source{URL: parsed, name: name, Slot: "logplayer_" + strings.ReplaceAll(strings.ToLower(name), "-", "_")}
	s.placements, s.aliases, s.ownNames, s.filters = map[pg.Name]connector.Placement{}, map[pg.Name]pg.Name{}, map[pg.Name]pg.Name{}, map[uint64]filter{}
	return s, keys.Map{
		"slot":     keys.Word(&s.Slot),
		"tables":   s.parseTables,
		"hash_key": keys.Text(s.setHashKey),
		"hash_key_file": keys.Text(func(path string) error {
			key, err := os.ReadFile(folder.Resolve(path))
			return cmp.Or(err, s.setHashKey(string(key)))
		}),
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

	name       string
	named      []connector.SourceTable
	placements map[pg.Name]connector.Placement // of those, by their names in the database
	// These lead from those names to the ones that `as` gives them, and back from the names in the log.
	aliases, ownNames map[pg.Name]pg.Name
	filters           map[uint64]filter // by fingerprint
	hashKey           []byte
	// A table that is not named is taken if the last rule that matches it says so.
	rules     []rule
	hasTables bool // the config has that key
}

var slotName = regexp.MustCompile(`^[a-z0-9_]{1,63}$`)

func (s *Source) Validate(earlier []connector.Source) error {
	switch {
	case !slotName.MatchString(s.Slot):
		return fmt.Errorf("PostgreSQL takes as a slot up to 63 small letters, digits and _, not %q", s.Slot)
	case s.hasTables && len(s.named)+len(s.rules)+len(s.Outbox) == 0:
		return problem.Errorf("source %q has an empty list of tables", s.name).Fix("For every table, leave the key out")
	}
	for _, f := range s.filters {
		if f.Hash != nil && s.hashKey == nil {
			return problem.Errorf("source %q hashes columns, and has no key for that", s.name).Fix("Give it hash_key: ${VARIABLE}, or hash_key_file")
		}
	}
	for name, own := range s.ownNames {
		if s.isReserved(name) || s.isReserved(own) {
			return fmt.Errorf("the schema or name of %v is one that LogPlayer uses itself", name)
		}
	}
	// With nothing but exclusions, or nothing at all, it starts from every table.
	includes := slices.ContainsFunc(s.rules, func(r rule) bool { return !r.excludes })
	if len(s.named) == 0 && !includes && (len(s.rules) > 0 || len(s.Outbox) == 0) {
		s.rules = slices.Insert(s.rules, 0, newRule(everyTable, false, connector.Placement{}, alias{}))
	}
	if err := s.mergeFilters(); err != nil {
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
func (s *Source) Tables() []connector.SourceTable              { return s.named }
func (s *Source) NewTableDetail() connector.TableDetail        { return new(tableDetail) }
func (s *Source) Objects() string                              { return "the slot and the publication " + s.Slot }

func (s *Source) TableName(text string) (string, error) {
	name, err := pg.ParseName(text)
	if _, isInLog := s.ownName(name); !isInLog {
		name = s.logName(name)
	}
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

// lastingBreakf is for a break in the history that the log has followed.
func lastingBreakf(format string, args ...any) error {
	return connector.Break{Cause: fmt.Errorf(format, args...), Lasting: true}
}

// DatabaseName implements connector.DatabaseNamer.
func (s *Source) DatabaseName() string { return s.URL.Database() }
