package verify

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/logplayer/logplayer/internal/row/kv"
	"github.com/logplayer/logplayer/span"
)

// A tableVersion is a table's rows from one truncate or copy to the next. It keeps its number through a rename.
type tableVersion struct {
	// table is its name at the end of the replay, or "" if the target no longer shows it.
	table string
	// isKnown means that it was empty at the start of the replay, or began during that.
	isKnown bool
	alters  []rowAlter
}

// A rowAlter changes every row that was written before the mutation with its count.
type rowAlter struct {
	count   uint64
	convert func(row []byte) ([]byte, error)
}

// replayed is what the replay of the log has found, besides the records that it has spilled.
type replayed struct {
	// Mutations are counted in the log's order.
	count    uint64
	versions []tableVersion
	// shown and copies have the numbers of the versions that a table's mutations go to.
	shown, copies map[string]uint32
	// moved has the keys between which a partial put has moved a row. Their records must be compared together.
	moved map[string]bool
}

// maxMoved bounds those keys. A row that moves past that is unchecked.
const maxMoved = 100_000

// forgetReplay makes the records that have been spilled so far count for nothing.
func (c *comparison) forgetReplay() {
	clear(c.versions)
	c.shown, c.copies, c.moved = map[string]uint32{}, map[string]uint32{}, map[string]bool{}
}

func (c *comparison) newVersion(isKnown bool) uint32 {
	c.versions = append(c.versions, tableVersion{isKnown: isKnown})
	return uint32(len(c.versions) - 1)
}

// show makes a version the one that a table shows.
func (c *comparison) show(table string, version uint32) {
	if old, exists := c.shown[table]; exists {
		c.versions[old].table = ""
	}
	table = strings.Clone(table)
	c.shown[table], c.versions[version].table = version, table
}

func (c *comparison) shownVersion(table string) uint32 {
	if _, exists := c.shown[table]; !exists {
		c.show(table, c.newVersion(c.Start == Empty))
	}
	return c.shown[table]
}

// copyOf returns the version that holds a table's copy. One may have begun before the replay.
func (c *comparison) copyOf(table string) (version uint32, exists bool) {
	version, exists = c.copies[table]
	if !exists && c.Start != Empty {
		version, exists = c.newVersion(false), true
		c.copies[strings.Clone(table)] = version
	}
	return version, exists
}

// replaySpan takes what the target was sent of a span.
func (c *comparison) replaySpan(log string, s span.Span) error {
	s, obstacle := c.receiver.Span(s)
	if obstacle != nil {
		return fmt.Errorf("it cannot have taken entry %d: %w", obstacle.Index, obstacle)
	}
	for e := range s.Entries() {
		var previous span.Mutation
		for m := range e.Mutations() {
			c.count++
			if err := c.replayMutation(log, e, previous, m); err != nil {
				return err
			}
			previous = m
		}
	}
	return nil
}

func (c *comparison) replayMutation(log string, e span.Entry, previous, m span.Mutation) error {
	schema, hasSchema := e.Schema(m)
	if c.rows != nil {
		return c.replayRow(e.Index(), schema, m)
	}
	if m.Op() == span.OpAlter {
		return c.replayAlter(m, schema)
	}
	version, inCopy := uint32(0), false
	if c.receiver.Migrates && m.Copy() != span.NoCopy {
		version, inCopy = c.copyOf(m.Table())
	}
	if !inCopy {
		version = c.shownVersion(m.Table())
	}
	r := record{count: c.count, op: m.Op(), delta: m.Delta(), version: version, key: kv.Key(log, e, m), value: m.Value()}
	switch {
	case m.Op() == span.OpTruncate && inCopy:
		c.copies[strings.Clone(m.Table())] = c.newVersion(true)
		return nil
	case m.Op() == span.OpTruncate:
		c.show(m.Table(), c.newVersion(true))
		return nil
	case m.Partial() && previous.Replaced() && previous.Ordinal()+1 == m.Ordinal():
		r.kind = movedRow
		if len(c.moved) < maxMoved {
			c.moved[string(previous.Key())], c.moved[string(m.Key())] = true, true
		}
	case m.Partial():
		r.kind = partialRow
	case hasSchema && !schema.Registered() && (c.receiver.Merges || c.receiver.Migrates):
		r.kind = wholeRow
	default:
		r.value = digest(r.value)
	}
	return c.spill.add(r)
}

func (c *comparison) replayAlter(m span.Mutation, after span.Schema) error {
	// What is kept of it must not keep the span.
	a, err := m.WithValue(bytes.Clone(m.Value())).Alteration()
	if err != nil {
		return err
	}
	switch a.Kind {
	case span.BeginCopy:
		c.copies[strings.Clone(m.Table())] = c.newVersion(true)
		return nil
	case span.ChangeTable:
		return c.replayChange(a, after)
	case span.EndCopy:
		if version, exists := c.copyOf(m.Table()); exists {
			c.show(m.Table(), version)
		}
	case span.DropTable:
		c.show(m.Table(), c.newVersion(true))
	}
	delete(c.copies, m.Table())
	return nil
}

func (c *comparison) replayChange(a span.Alteration, after span.Schema) error {
	version := c.shownVersion(a.Before.Table())
	if a.Before.Table() != after.Table() {
		c.show(a.Before.Table(), c.newVersion(true))
		c.show(after.Table(), version)
	}
	convert, err := kv.Alter(a, after)
	if convert != nil {
		c.versions[version].alters = append(c.versions[version].alters, rowAlter{c.count, convert})
	}
	return err
}
