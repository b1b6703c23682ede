package mysql

import (
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/row/textrow"
	"github.com/logplayer/logplayer/span"
)

// A reshaping takes a table from one of its source's schemas to another. It touches only the columns that those have,
// and looks at the table as it is, since the user may have made the same change here.
type reshaping struct {
	table         *description
	before, after design
	// matches has one for each column after.
	matches []match
	dropped []string
	// own are the user's columns.
	own []attribute
}

// A match is the column here that a column of the new schema will be. Its name is empty if there is none.
type match struct {
	attribute
	// previous is its place in the schema before, or -1.
	previous int
	// isAdopted means that the source's column is new, and the user has one of its name.
	isAdopted bool
	// willBe and willRequire are what it is to have. A type or a nullability that the user has chosen stays.
	willBe      columnType
	willRequire bool
}

func (c *session) compare(d *description, a span.Alteration, schema span.Schema) (r *reshaping, err error) {
	r = &reshaping{table: d}
	if r.before, err = c.design(a.Before); err != nil {
		return nil, err
	}
	if r.after, err = c.design(schema); err != nil {
		return nil, err
	}
	free := &description{columns: slices.Clone(d.columns)}
	take := func(name string) (attribute, bool) {
		found, ok := free.column(name)
		free.columns = slices.DeleteFunc(free.columns, func(other attribute) bool { return other.name == found.name })
		return found, ok
	}
	for i, column := range r.after.columns {
		m := match{previous: -1, willBe: r.after.types[i], willRequire: r.after.isRequired(i)}
		if old, ok := a.Previous(column); ok {
			m.previous = slices.Index(r.before.columns, old)
			m.attribute, _ = take(old.Name)
		}
		r.matches = append(r.matches, m)
	}
	for i, old := range r.before.columns {
		if !slices.ContainsFunc(r.matches, func(m match) bool { return m.previous == i }) {
			if found, ok := take(old.Name); ok {
				r.dropped = append(r.dropped, found.name)
			}
		}
	}
	for i := range r.matches {
		m := &r.matches[i]
		if m.name == "" {
			m.attribute, _ = take(r.after.columns[i].Name)
			m.isAdopted = m.name != "" && m.previous < 0
		}
		if m.name != "" && (m.previous < 0 || !m.is(r.before.types[m.previous])) {
			m.willBe = m.columnType
		}
		if m.name != "" && (m.previous < 0 || r.before.isRequired(m.previous) == m.willRequire) {
			m.willRequire = m.isRequired
		}
	}
	r.own = slices.DeleteFunc(free.columns, func(a attribute) bool { return a.isGenerated })
	return r, nil
}

// defaults returns a literal for the value that old rows have in each new column, or "" for NULL.
func (r *reshaping) defaults(object []byte) ([]string, error) {
	literals := make([]string, len(r.matches))
	if object == nil {
		return literals, nil
	}
	row, err := textrow.NewDecoder(r.after.columns).Decode(new(textrow.Arena), object, nil)
	if err != nil {
		return nil, reject(r.table.name, "the defaults of its new columns: %w", err)
	}
	for i, m := range r.matches {
		if m.previous >= 0 || row[i] == nil {
			continue
		}
		c := columnOf(attribute{columnType: m.willBe, floatScale: -1}, r.after.columns[i])
		literal, err := c.appendLiteral(nil, row[i])
		if err != nil {
			name := mysql.Quote(r.after.columns[i].Name)
			return nil, rejectUntil(r.table.name, "its new column "+name+" cannot hold the value that old rows have: "+err.Error(),
				"Add it with a type that can, as with: ALTER TABLE "+mysql.Quote(r.table.name)+" ADD "+name+" longtext CHARACTER SET utf8mb4")
		}
		literals[i] = string(literal)
	}
	return literals, nil
}

// clauses returns those of the ALTER TABLE, if one is needed.
func (r *reshaping) clauses(defaults []string) (clauses []string) {
	for _, name := range r.dropped {
		clauses = append(clauses, "DROP COLUMN "+mysql.Quote(name))
	}
	for i, m := range r.matches {
		name := r.after.columns[i].Name
		switch {
		case m.name == "":
			clauses = append(clauses, "ADD COLUMN "+columnSQL(name, m.willBe, m.willRequire, defaultSQL(m.willBe, defaults[i]))+r.placeSQL(i))
		case !m.is(m.willBe) || m.isRequired != m.willRequire:
			rest := ""
			if m.Family() == m.willBe.Family() && m.isLarge() == m.willBe.isLarge() { // or its default may not fit
				rest = r.table.restOf(m.attribute)
			}
			clauses = append(clauses, "CHANGE COLUMN "+mysql.Quote(m.name)+" "+columnSQL(name, m.willBe, m.willRequire, rest))
		case m.name != name && !m.isAdopted:
			clauses = append(clauses, "RENAME COLUMN "+mysql.Quote(m.name)+" TO "+mysql.Quote(name))
		}
	}
	return append(clauses, r.indexClauses()...)
}

// isLarge reports whether a type is stored apart from its row. MySQL then takes only an expression as its default.
func (t columnType) isLarge() bool {
	return strings.HasSuffix(t.Name, "text") || strings.HasSuffix(t.Name, "blob") || t.Family() == mysql.JSON || t.Family() == mysql.Geometry
}

func defaultSQL(t columnType, literal string) string {
	switch {
	case literal == "":
		return ""
	case t.isLarge() && literal[0] == '\'': // in hex, since the server stores an expression as text, and not all of it exactly
		return " DEFAULT (CONVERT(" + bytesLiteral(mysql.Syntax{}.Tokens(literal, 1)[0].Text) + " USING utf8mb4))"
	case t.isLarge():
		return " DEFAULT (" + literal + ")"
	}
	return " DEFAULT " + literal
}

// placeSQL puts a new column where the source has it.
func (r *reshaping) placeSQL(place int) string {
	switch {
	case !slices.ContainsFunc(r.matches[place:], func(m match) bool { return m.name != "" }):
		return ""
	case place == 0:
		return " FIRST"
	}
	return " AFTER " + mysql.Quote(r.after.columns[place-1].Name)
}

// result returns the design with the types that the columns will have.
func (r *reshaping) result() design {
	d := r.after
	d.types = nil
	for _, m := range r.matches {
		d.types = append(d.types, m.willBe)
	}
	d.planIndex()
	return d
}

// indexClauses replaces the key or the row index, if that changes.
func (r *reshaping) indexClauses() (clauses []string) {
	isSame := len(r.before.key) == len(r.after.key) && slices.EqualFunc(r.before.index, r.after.index, func(old, next indexPart) bool {
		return r.matches[next.column].previous == old.column && old.prefix == next.prefix
	})
	var oldKey, key []string // as the columns are called now
	for _, place := range r.before.key {
		oldKey = append(oldKey, r.before.columns[place].Name)
	}
	for _, place := range r.after.key {
		key = append(key, r.matches[place].name)
	}
	primary, hasRowIndex := r.table.indexes["PRIMARY"], r.table.indexes[rowIndex] != nil
	hasKey := r.table.hasUniqueIndexOn(key)
	needsPrefix := slices.ContainsFunc(r.after.index, func(part indexPart) bool { return part.prefix > 0 })
	isOutdated := primary.isOn(oldKey) && !primary.isOn(key)
	if isSame || len(r.before.columns) == 0 || hasKey && !isOutdated && !needsPrefix && !primary.hasPrefixes() {
		return nil
	}
	if hasRowIndex {
		clauses = append(clauses, "DROP KEY "+rowIndex)
	}
	index := r.result().indexSQL()
	if primary.isOn(oldKey) || primary.isOn(key) {
		clauses = append(clauses, "DROP PRIMARY KEY")
	} else if primary != nil && len(key) > 0 { // it is the user's, and stays
		index = strings.Replace(index, "PRIMARY", "UNIQUE", 1)
	}
	if index != "" && (len(clauses) > 0 || len(key) > 0) {
		clauses = append(clauses, "ADD "+index)
	}
	return clauses
}

func (x *index) hasPrefixes() bool { return x != nil && x.hasPrefix }
