package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/pg"
	"github.com/logplayer/logplayer/internal/source"
)

var (
	slotName   = regexp.MustCompile(`^[a-z0-9_]{1,63}$`)
	sourceName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,52}$`)
)

func (c *Config) parseSource(n *yaml.Node) error {
	var s source.Config
	listed := map[pg.Name]bool{}
	for _, other := range c.Sources {
		for _, t := range other.Tables {
			listed[t.Name] = true
		}
	}
	err := mapping(n, keys{
		"name":   word(&s.Name),
		"url":    text(func(text string) (err error) { s.URL, err = pg.ParseURL(text); return err }),
		"slot":   word(&s.Slot),
		"tables": list(func(n *yaml.Node) error { return parseTable(n, &s, listed) }),
		"outbox": list(text(func(pattern string) error { s.Outbox = append(s.Outbox, pattern); return nil })),
	})
	if s.Slot == "" {
		s.Slot = "logplayer_" + strings.ReplaceAll(strings.ToLower(s.Name), "-", "_")
	}
	switch {
	case err != nil:
		return err
	case !sourceName.MatchString(s.Name):
		return fmt.Errorf("a source needs a name of up to 53 letters, digits, - and _, not %q", s.Name)
	case !slotName.MatchString(s.Slot):
		return fmt.Errorf("PostgreSQL takes as a slot up to 63 small letters, digits and _, not %q", s.Slot)
	case s.URL == pg.URL{}:
		return fmt.Errorf("source %q has no url", s.Name)
	case len(s.Tables)+len(s.Outbox) == 0:
		return fmt.Errorf("source %q has neither tables nor an outbox", s.Name)
	}
	for _, other := range c.Sources {
		if other.Name == s.Name || other.Slot == s.Slot {
			return fmt.Errorf("sources %q and %q have one name, or one slot", other.Name, s.Name)
		}
	}
	c.Sources = append(c.Sources, s)
	return nil
}

func parseTable(n *yaml.Node, s *source.Config, listed map[pg.Name]bool) error {
	var t source.Table
	name := text(func(text string) (err error) { t.Name, err = pg.ParseName(text); return err })
	parse := name
	if n.Kind == yaml.MappingNode {
		parse = func(n *yaml.Node) error {
			return mapping(n, keys{"name": name, "shard_by": text(func(text string) error {
				if t.Everywhere = text == "all"; !t.Everywhere {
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
	case t.Name.Schema == "logplayer" || t.Name.Schema == source.OutboxSchema && len(s.Outbox) > 0:
		return fmt.Errorf("the schema of %v is one whose name LogPlayer uses itself", t.Name)
	case listed[t.Name]:
		return fmt.Errorf("the table %v is listed twice. It has one name in the log, so one source may have it, once", t.Name)
	}
	s.Tables, listed[t.Name] = append(s.Tables, t), true
	return nil
}

// checkSources needs the whole config.
func (c *Config) checkSources() error {
	if c.Log.OnKafka() && c.PoolFirst != "" {
		return errors.New("the nodes of a pool each keep a log of their own, so pool does not go with a kafka:// url")
	}
	if c.Log.Addr != "" && (c.Tables != nil || c.PoolFirst != "") {
		return errors.New("tables and pool belong in the config of the daemon that keeps the log, not beside log.url")
	}
	if c.Log.Addr != "" && len(c.Sources) > 0 {
		return errors.New("sources belong in the config of the daemon that keeps the log, not beside log.url")
	}
	for _, t := range c.Targets {
		if err := c.checkAgainstSources(t); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) checkAgainstSources(t Target) error {
	for _, s := range c.Sources {
		if url, ok := t.URL.Postgres(); ok && url.SameDatabase(s.URL) && s.Feeds(t.Selector) {
			return fmt.Errorf("target %q is the database of source %q, so the first copy would empty the tables that it reads", t.Name, s.Name)
		}
		for _, table := range s.Tables {
			name := table.Name.String()
			short, inPublic := strings.CutPrefix(name, "public.")
			if inPublic && !t.Selector.TakesTable(name) && t.Selector.TakesTable(short) && !c.registers(short) {
				return fmt.Errorf("target %q would miss the table %s of source %q, which has its schema in the log. Write %s in the target's `tables`", t.Name, short, s.Name, name)
			}
		}
	}
	return nil
}

// registers reports whether a name is that of one of the config's own tables.
func (c *Config) registers(name string) bool {
	return slices.ContainsFunc(c.Tables, func(t Table) bool { return t.Name == name })
}
