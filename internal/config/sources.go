package config

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/source"
)

var sourceName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,52}$`)

// parseSource reads the name and the URL first, since the connector says which other keys there may be.
func (c *Config) parseSource(n *yaml.Node, f keys.Folder, connectors connector.Table) error {
	var s source.Config
	known := keys.Map{
		"name": keys.Ignore, "url": keys.Ignore,
		"copy_workers":          keys.Count(&s.CopyWorkers),
		"copy_bytes_per_second": keys.Size(&s.CopyBytesPerSecond, 64<<10, "20MiB"),
	}
	if err := keys.Peek(n, "name", keys.Word(&s.Name)); err != nil {
		return err
	}
	err := keys.Peek(n, "url", keys.URL(connectors.HasLogin, func(url string) (err error) {
		var own keys.Map
		s.Source, own, err = connectors.Source(s.Name, url, f)
		maps.Copy(known, own)
		return err
	}))
	switch {
	case err != nil:
		return err
	case checkSourceName(s.Name) != nil:
		return checkSourceName(s.Name)
	case s.Source == nil:
		return fmt.Errorf("source %q has no url", s.Name)
	}
	if err := keys.Mapping(n, known); err != nil {
		return err
	}
	return c.addSource(s)
}

func checkSourceName(name string) error {
	if !sourceName.MatchString(name) {
		return fmt.Errorf("a source needs a name of up to 53 letters, digits, - and _, not %q", name)
	}
	return nil
}

// AddSource adds a source with no other keys to a config that is complete.
func (c *Config) AddSource(name, url string, connectors connector.Table) (err error) {
	s := source.Config{Name: name}
	s.Source, _, err = connectors.Source(name, url, ".")
	if err := cmp.Or(err, checkSourceName(name)); err != nil {
		return err
	}
	return cmp.Or(c.addSource(s), c.check())
}

func (c *Config) addSource(s source.Config) error {
	listed := map[string]bool{}
	for _, other := range c.Sources {
		if other.Name == s.Name {
			return fmt.Errorf("two sources are named %q", s.Name)
		}
		if shared := sharedPattern(s, other); shared != "" {
			return problem.Errorf("sources %q and %q may both take %s, and a table has one name in the log", other.Name, s.Name, shared).
				Fix("Give them `tables` that do not overlap")
		}
		for _, t := range other.Tables() {
			listed[t.Name] = true
		}
	}
	for _, t := range s.Tables() {
		if listed[t.Name] {
			return problem.Errorf("the table %s is listed twice", t.Name).Fix("It has one name in the log, so only one source may have it")
		}
	}
	if err := s.Validate(c.SourceConnectors()); err != nil {
		return err
	}
	c.Sources = append(c.Sources, s)
	return nil
}

// sharedPattern returns a name or pattern of one source that the other's patterns may match, or "".
func sharedPattern(a, b source.Config) string {
	for _, pair := range [][2]source.Config{{a, b}, {b, a}} {
		own := slices.Concat(pair[0].TableNames(), pair[0].Patterns())
		if i := slices.IndexFunc(own, pair[1].MayMatch); i >= 0 {
			return own[i]
		}
	}
	return ""
}

// SourceConnectors returns the sources as their connectors have read them.
func (c *Config) SourceConnectors() (sources []connector.Source) {
	for _, s := range c.Sources {
		sources = append(sources, s.Source)
	}
	return sources
}

func (c *Config) checkAgainstSources(t Target) error {
	for _, s := range c.Sources {
		if connector.SamePlace(s, t) && s.Feeds(t.Selector) {
			return fmt.Errorf("target %q is the database of source %q, so the first copy would empty the tables that it reads", t.Name, s.Name)
		}
		for _, table := range c.recordTablesOf(s) {
			if t.Selector.TakesTable(table) && connector.Reaches(t.Target, table, s) {
				return problem.Errorf("target %q would write what source %q reads back to %v, without end", t.Name, s.Name, s.Source).
					Fix("Give it another topic, or `tables` without %s", table)
			}
		}
		for _, table := range s.Tables() {
			if table.ShortName != "" && !t.Selector.TakesTable(table.Name) && t.Selector.TakesTable(table.ShortName) && !c.registers(table.ShortName) {
				return problem.Errorf("target %q would miss the table %s of source %q, which has its schema in the log", t.Name, table.ShortName, s.Name).
					Fix("Write %s in the target's `tables`", table.Name)
			}
		}
	}
	return nil
}

// recordTablesOf returns where a source's records go: to its table, and to that one's dead letters.
func (c *Config) recordTablesOf(s source.Config) []string {
	records, ok := s.Source.(connector.RecordSource)
	if !ok {
		return nil
	}
	tables := []string{records.RecordTable()}
	for _, t := range c.Tables {
		if t.Name == tables[0] && t.DeadLetters != "" {
			tables = append(tables, t.DeadLetters)
		}
	}
	return tables
}

// registers reports whether a name is that of one of the config's own tables.
func (c *Config) registers(name string) bool {
	return slices.ContainsFunc(c.Tables, func(t record.Table) bool { return t.Name == name })
}
