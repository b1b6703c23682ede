package mysql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector/choose"
	driver "github.com/logplayer/logplayer/internal/driver/mysql"
)

// An alteration applies the clauses of an ALTER TABLE to a shape, as far as it is sure what they do to the rows.
type alteration struct {
	shape
	filter    choose.Filter
	isMariaDB bool
	// defaults has the text form of what old rows get in each added column, by its id.
	defaults map[uint32][]byte
	// changed has the ids of the columns that a clause has touched. The server applies clauses all at once, and not in turn.
	changed map[uint32]bool
	// changesRows says what a store misses that does not migrate.
	changesRows string
}

func newAlteration(s shape, f choose.Filter, isMariaDB bool) *alteration {
	s.Columns, s.Key = slices.Clone(s.Columns), slices.Clone(s.Key)
	return &alteration{shape: s, filter: f, isMariaDB: isMariaDB, defaults: map[uint32][]byte{}, changed: map[uint32]bool{}}
}

// apply reports false for a clause that only a copy can bring to targets. The shape is then of no more use.
func (a *alteration) apply(p *parser) bool {
	switch {
	case len(p.rest) == 0:
		return true
	case p.accept("ADD"):
		return a.add(p)
	case p.accept("DROP"):
		return a.drop(p)
	case p.accept("MODIFY"):
		p.accept("COLUMN")
		return a.redefine(p.peek().Text, p)
	case p.accept("CHANGE"):
		p.accept("COLUMN")
		return a.redefine(p.word(), p)
	case p.accept("RENAME", "COLUMN"):
		i := a.touch(p.word())
		return i >= 0 && p.accept("TO") && a.rename(i, p.word())
	case p.accept("RENAME"): // an index, since the caller has taken the table's own
		p.take()
		if strings.EqualFold(p.word(), a.KeyName) && p.accept("TO") {
			a.KeyName = p.word()
		}
		return true
	case p.accept("ALTER"): // which MariaDB applies to a column that the same statement adds
		p.accept("COLUMN")
		return p.peek().Is("INDEX", "KEY", "CHECK", "CONSTRAINT") || a.touch(p.word()) >= 0
	case p.acceptAny("DISABLE", "ENABLE", "ANALYZE", "OPTIMIZE", "REBUILD", "PARTITION", "REMOVE", "REORGANIZE", "COALESCE"):
		return true
	}
	return a.options(p)
}

var harmlessOptions = []string{
	"ALGORITHM", "LOCK", "FORCE", "COMMENT", "AUTO_INCREMENT", "ROW_FORMAT", "KEY_BLOCK_SIZE", "STATS_PERSISTENT", "STATS_AUTO_RECALC", "STATS_SAMPLE_PAGES",
	"COMPRESSION", "ENCRYPTION", "ENGINE", "DEFAULT", "CHARSET", "CHARACTER", "COLLATE",
}

// options takes those of the table, which need no commas between them.
func (a *alteration) options(p *parser) bool {
	if p.has("CHARSET", "CHARACTER", "COLLATE") {
		a.Collation = ""
	}
	return p.peek().Is(harmlessOptions...) && !p.has("VERSIONING") && (!p.has("ENGINE") || p.has("InnoDB"))
}

func (a *alteration) add(p *parser) bool {
	switch {
	case p.peek().Is("CONSTRAINT", "PRIMARY", "FOREIGN", "UNIQUE", "INDEX", "KEY", "FULLTEXT", "SPATIAL", "CHECK", "PARTITION"):
		return !p.has("PRIMARY")
	case p.peek().Is("SYSTEM", "PERIOD"):
		return false
	}
	p.accept("COLUMN")
	p.accept("IF", "NOT", "EXISTS")
	if p.accept("(") {
		return !slices.ContainsFunc(p.list(), func(item *parser) bool { return !a.add(item) })
	}
	d, ok := a.readColumn(p, a.Collation)
	if !ok || d.IsSerial || a.find(d.Name) >= 0 {
		return false
	}
	value, isKnown := d.oldValue(a.isMariaDB)
	if !isKnown {
		return false
	}
	a.LastID++
	d.ID = a.LastID
	a.defaults[d.ID], a.changed[d.ID] = value, true
	if value != nil && d.treatment(a.filter) != choose.Omitted {
		a.changesRows = fmt.Sprintf("column %q was added with a value for its old rows", d.Name)
	}
	return a.insert(d, len(a.Columns))
}

// insert puts a column where its definition says, or else at a place.
func (a *alteration) insert(d definition, place int) bool {
	if d.isFirst || d.after != "" {
		place = a.find(d.after) + 1
	}
	a.Columns = slices.Insert(a.Columns, place, d.column)
	return d.after == "" || place > 0
}

func (a *alteration) drop(p *parser) bool {
	switch {
	case p.acceptAny("INDEX", "KEY", "CONSTRAINT"):
		p.accept("IF", "EXISTS")
		return !strings.EqualFold(p.word(), a.KeyName)
	case p.acceptAny("FOREIGN", "CHECK"):
		return true
	case p.peek().Is("PRIMARY", "PARTITION", "SYSTEM", "PERIOD"):
		return false
	}
	p.accept("COLUMN")
	p.accept("IF", "EXISTS")
	i := a.touch(p.word())
	if i < 0 || slices.Contains(a.Key, a.Columns[i].Name) {
		return false
	}
	if c := a.Columns[i]; c.treatment(a.filter) != choose.Omitted {
		a.changesRows = fmt.Sprintf("column %q was dropped", c.Name)
	}
	a.Columns = slices.Delete(a.Columns, i, i+1)
	return true
}

// touch returns the place of a column that no earlier clause has changed, or -1.
func (a *alteration) touch(name string) int {
	i := a.find(name)
	if i < 0 || a.changed[a.Columns[i].ID] {
		return -1
	}
	a.changed[a.Columns[i].ID] = true
	return i
}

func (a *alteration) rename(i int, name string) bool {
	c := &a.Columns[i]
	if name == c.Name {
		return true
	}
	// The server writes the expressions that use a column anew.
	if other := a.find(name); other >= 0 && other != i || slices.ContainsFunc(a.Columns, func(g column) bool { return sqlrow.Mentions(g.Expression, c.Name) }) {
		return false
	}
	if hasName(a.filter.Names(), c.Name) && !hasName(c.Former, c.Name) {
		c.Former = append(slices.Clip(c.Former), c.Name)
	}
	if k := slices.Index(a.Key, c.Name); k >= 0 {
		a.Key[k] = name
	}
	if c.treatment(a.filter) != choose.Omitted {
		a.changesRows = fmt.Sprintf("column %q was renamed", c.Name)
	}
	c.Name = name
	return true
}

// redefine takes a column's next definition, if that holds each of its values as it is.
func (a *alteration) redefine(name string, p *parser) bool {
	i := a.touch(name)
	if i < 0 {
		return false
	}
	d, ok := a.readColumn(p, a.Columns[i].Collation)
	if !ok || d.IsSerial && !a.Columns[i].IsSerial || !a.rename(i, d.Name) {
		return false
	}
	old, isKey := a.Columns[i], slices.Contains(a.Key, d.Name)
	d.ID, d.Former, d.Required = old.ID, old.Former, d.Required || isKey && a.KeyName == "PRIMARY"
	if old.Expression != "" || d.mayRound || d.Collation != old.Collation || d.Required && !old.Required || isKey && !d.Required || !widens(old.typ(), d.typ) {
		return false
	}
	a.Columns = slices.Delete(a.Columns, i, i+1)
	return a.insert(d, i)
}

var textSizes = []string{"tinytext", "text", "mediumtext", "longtext"}

func widens(old, next driver.Type) bool {
	switch {
	case old.Name == "varchar" || old.Name == "varbinary":
		return next.Name == old.Name && next.Size >= old.Size
	case slices.Contains(textSizes, old.Name):
		return slices.Index(textSizes, next.Name) >= slices.Index(textSizes, old.Name)
	case old.Labels != nil:
		return next.Name == old.Name && len(next.Labels) >= len(old.Labels) && slices.Equal(next.Labels[:len(old.Labels)], old.Labels)
	}
	return old.String() == next.String()
}
