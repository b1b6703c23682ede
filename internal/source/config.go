package source

import (
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/span"
)

// Config is one item of `sources`.
type Config struct {
	Name string
	connector.Source
	// CopyWorkers is how many queries its copies run at once, and CopyBytesPerSecond how fast they read. 0 is the default.
	CopyWorkers        int
	CopyBytesPerSecond int64
}

// TableNames returns the names in the log of the tables that the config names.
func (c Config) TableNames() (names []string) {
	for _, t := range c.Tables() {
		names = append(names, t.Name)
	}
	return names
}

// Patterns returns those by which the source takes more tables.
func (c Config) Patterns() []string {
	if matcher, ok := c.Source.(connector.Matcher); ok {
		return matcher.Patterns()
	}
	return nil
}

// Matches reports whether the source's patterns take a table.
func (c Config) Matches(table string) bool {
	matcher, ok := c.Source.(connector.Matcher)
	return ok && matcher.Matches(table)
}

// Feeds reports whether a selector may take any of the source's tables.
func (c Config) Feeds(selector span.Selector) bool {
	if slices.ContainsFunc(c.TableNames(), selector.TakesTable) || c.Patterns() != nil && selector.Tables() == nil {
		return true
	}
	return slices.ContainsFunc(selector.Tables(), c.MayMatch)
}

// MayMatch reports whether a name or a pattern may be of a table that the source's patterns take.
func (c Config) MayMatch(pattern string) bool {
	if !strings.Contains(pattern, "*") {
		return c.Matches(pattern)
	}
	return slices.ContainsFunc(c.Patterns(), func(own string) bool { return connector.PatternsOverlap(own, pattern) })
}
