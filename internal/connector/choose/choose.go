// Package choose reads a source's key `tables`: which tables it takes, under which names, and with which filters.
// docs/filters.md describes those.
package choose

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/keys"
)

// Tables is what a config says of a source's tables. A source embeds it, and is then a connector.Matcher and a connector.Namer.
type Tables struct {
	Naming Naming

	named      []connector.SourceTable
	placements map[sqlrow.Name]connector.Placement // of those, by their names in the database
	// These lead from those names to the ones that `as` gives them, and back from the names in the log.
	aliases, ownNames map[sqlrow.Name]sqlrow.Name
	filters           map[uint64]Filter // by fingerprint
	hashKey           []byte
	// A table that is not named is taken if the last rule that matches it says so.
	rules     []rule
	hasTables bool // the config has that key
	spelled   []string
}

// A Naming says how one kind of database names its tables.
type Naming struct {
	// Schema is that of a name which has none. With HasOneSchema, the source follows no other.
	Schema       string
	HasOneSchema bool
	MaxBytes     int
	// FoldsColumns means that the case of a column's name does not count. Filters then list those in lower case.
	FoldsColumns bool
	// Tables with these are LogPlayer's own, and are never taken.
	ReservedSchemas []string
	ReservedPrefix  string
}

// New returns one that the config has yet to fill in.
func New(naming Naming) *Tables {
	return &Tables{
		Naming: naming, placements: map[sqlrow.Name]connector.Placement{}, aliases: map[sqlrow.Name]sqlrow.Name{}, ownNames: map[sqlrow.Name]sqlrow.Name{}, filters: map[uint64]Filter{},
	}
}

// Keys returns the parsers of `tables`, and of the key for its hashes.
func (s *Tables) Keys(folder keys.Folder) keys.Map {
	return keys.Map{
		"tables":   s.parseTables,
		"hash_key": keys.Text(s.setHashKey),
		"hash_key_file": keys.Text(func(path string) error {
			key, err := os.ReadFile(folder.Resolve(path))
			return cmp.Or(err, s.setHashKey(string(key)))
		}),
	}
}

// Complete is called once the config has filled in the keys. With hasMore, the source has something else to take, so it
// takes no tables unless it is told to.
func (s *Tables) Complete(source string, hasMore bool) error {
	if s.hasTables && len(s.named)+len(s.rules) == 0 && !hasMore {
		return problem.Errorf("source %q has an empty list of tables", source).Fix("For every table, leave the key out")
	}
	for _, f := range s.filters {
		if f.Hash != nil && s.hashKey == nil {
			return problem.Errorf("source %q hashes columns, and has no key for that", source).Fix("Give it hash_key: ${VARIABLE}, or hash_key_file")
		}
	}
	for name, own := range s.ownNames {
		if s.isReserved(name) || s.isReserved(own) {
			return fmt.Errorf("the schema or name of %v is one that LogPlayer uses itself", name)
		}
	}
	// With nothing but exclusions, or nothing at all, it starts from every table.
	includes := slices.ContainsFunc(s.rules, func(r rule) bool { return !r.excludes })
	if len(s.named) == 0 && !includes && (len(s.rules) > 0 || !hasMore) {
		s.rules = slices.Insert(s.rules, 0, newRule(s.everyTable(), false, connector.Placement{}, alias{}))
	}
	return s.mergeFilters()
}

func (s *Tables) everyTable() string {
	if s.Naming.HasOneSchema {
		return sqlrow.Name{Schema: s.Naming.Schema, Table: "*"}.String()
	}
	return "*.*"
}

func (s *Tables) parseName(text string) (sqlrow.Name, error) {
	return sqlrow.ParseName(text, s.Naming.Schema, s.Naming.MaxBytes)
}

// Named returns the tables that the config names, and OwnNames their names in the database.
func (s *Tables) Named() []connector.SourceTable { return s.named }
func (s *Tables) OwnNames() []sqlrow.Name        { return slices.Collect(maps.Keys(s.placements)) }

// Spelled returns the table's part of each name and pattern in the config.
func (s *Tables) Spelled() []string { return s.spelled }

// IsNamed reports whether the config names a table of the database, and not merely matches it.
func (s *Tables) IsNamed(own sqlrow.Name) bool {
	_, isNamed := s.placements[own]
	return isNamed
}

// Excludes reports whether a pattern leaves a table of the database out.
func (s *Tables) Excludes(own sqlrow.Name) bool {
	r, _ := s.lastRule(own)
	return r.excludes
}

// Filter returns the one with a fingerprint, or none if the config no longer has it.
func (s *Tables) Filter(fingerprint uint64) Filter { return s.filters[fingerprint] }

// FilteredColumns returns the names that any filter has.
func (s *Tables) FilteredColumns() (names []string) {
	for _, f := range s.filters {
		names = append(names, f.Names()...)
	}
	return names
}

// HashKey returns the key for hashed columns, or nil.
func (s *Tables) HashKey() []byte { return s.hashKey }

// TableName implements connector.Namer.
func (s *Tables) TableName(text string) (string, error) {
	name, err := s.parseName(text)
	if _, isInLog := s.OwnName(name); !isInLog {
		name = s.LogName(name)
	}
	return name.String(), err
}
