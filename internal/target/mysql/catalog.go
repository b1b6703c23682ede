package mysql

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/driver/mysql"
)

// A description is a table as it is.
type description struct {
	name string
	// definition is what SHOW CREATE TABLE says.
	definition, comment string
	columns             []attribute
	// indexes are by name.
	indexes     map[string]*index
	hasTriggers bool
}

// An attribute is a column as it is.
type attribute struct {
	name string
	// columnType is of the family Unknown if it cannot be read, and spelled is as the catalog has it.
	columnType
	spelled                 string
	isRequired, isGenerated bool
	// floatScale is the D of a float(M,D), or -1.
	floatScale int
}

type index struct {
	columns             []string // in lower case
	isUnique, hasPrefix bool
}

var (
	counter    = regexp.MustCompile(`( ENGINE=\w+) AUTO_INCREMENT=\d+`)
	floatScale = regexp.MustCompile(`^(?:float|double)\(\d+,(\d+)\)`)
)

// withoutCounter takes out of a definition what changes with the rows.
func withoutCounter(definition string) string { return counter.ReplaceAllString(definition, "$1") }

func (c *session) inDatabase(column string) string { return column + " = " + mysql.Literal(c.database) }

func (c *session) exists(table string) (bool, error) {
	err := c.exec("SELECT 1 FROM " + c.qualified(table) + " LIMIT 0")
	if isMissing(err) {
		return false, nil
	}
	return err == nil, err
}

func (c *session) drop(tables ...string) error {
	if len(tables) == 0 {
		return nil
	}
	return c.exec("DROP TABLE IF EXISTS " + words.Join(tables, ", ", c.qualified))
}

// describe returns nil for a table that is missing. It rejects one that has no transactions.
func (c *session) describe(table string) (*description, error) {
	created, err := c.conn.Row(c.ctx, "SHOW CREATE TABLE "+c.qualified(table))
	if isMissing(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	d := &description{name: table, definition: withoutCounter(created[1]), indexes: map[string]*index{}}
	_, options, _ := strings.Cut(d.definition, "\n)")
	_, options, isTable := strings.Cut(options, " ENGINE=")
	if !isTable {
		return nil, rejectUntil(table, "it is a view", "Drop or rename it")
	}
	tokens := mysql.Syntax{}.Tokens(options, len(options))
	if !tokens[0].Is("InnoDB") {
		return nil, rejectUntil(table, "its engine is "+tokens[0].Text+", which cannot commit rows together with the position",
			"Run: ALTER TABLE "+c.qualified(table)+" ENGINE = InnoDB")
	}
	if i := slices.IndexFunc(tokens, func(t mysql.Token) bool { return t.Is("COMMENT") }); i >= 0 && i+2 < len(tokens) {
		d.comment = tokens[i+2].Text
	}
	columns, err := c.query("SHOW FULL COLUMNS FROM " + c.qualified(table))
	if err != nil {
		return nil, err
	}
	for _, row := range columns {
		d.columns = append(d.columns, attributeOf(row))
	}
	parts, err := c.query("SHOW INDEX FROM " + c.qualified(table))
	if err != nil {
		return nil, err
	}
	for _, row := range parts {
		nonUnique, name, column, prefix := row[1], row[2], row[4], row[7]
		if d.indexes[name] == nil {
			d.indexes[name] = &index{isUnique: nonUnique == "0"}
		}
		x := d.indexes[name]
		x.columns, x.hasPrefix = append(x.columns, strings.ToLower(column)), x.hasPrefix || prefix != ""
	}
	d.hasTriggers, err = c.finds("SELECT 1 FROM information_schema.triggers WHERE " + c.inDatabase("event_object_schema") + " AND event_object_table = " + mysql.Literal(table))
	return d, err
}

// attributeOf reads a row of SHOW FULL COLUMNS.
func attributeOf(row []string) attribute {
	name, spelled, collation, nullable, extra := row[0], row[1], row[2], row[3], row[6]
	a := attribute{name: name, spelled: spelled, isRequired: nullable == "NO", floatScale: -1}
	a.isGenerated = strings.Contains(extra, "VIRTUAL GENERATED") || strings.Contains(extra, "STORED GENERATED")
	a.Type, _ = mysql.ParseType(spelled) // it matters only if the column is written
	if family := a.Family(); family == mysql.Text || family == mysql.Enum || family == mysql.Set {
		a.collation = collation
	}
	if digits := floatScale.FindStringSubmatch(spelled); digits != nil {
		a.floatScale, _ = strconv.Atoi(digits[1])
	}
	return a
}

// column finds one as the server does, whatever its case.
func (d *description) column(name string) (attribute, bool) {
	i := slices.IndexFunc(d.columns, func(a attribute) bool { return strings.EqualFold(a.name, name) })
	if i < 0 {
		return attribute{}, false
	}
	return d.columns[i], true
}

var typeAttributes = regexp.MustCompile(`^( CHARACTER SET \w+)?( COLLATE \w+)?( NOT NULL| NULL)?( DEFAULT NULL)?`)

// restOf returns what a column's definition has after its type and nullability, such as a default or a comment.
func (d *description) restOf(a attribute) string {
	_, line, _ := strings.Cut(d.definition, "\n  "+mysql.Quote(a.name)+" "+a.spelled)
	line, _, _ = strings.Cut(line, "\n")
	return typeAttributes.ReplaceAllString(strings.TrimSuffix(line, ","), "")
}

// isOn reports whether an index is unique and has just some columns, in any order.
func (x *index) isOn(columns []string) bool {
	return x != nil && x.isUnique && len(x.columns) == len(columns) &&
		!slices.ContainsFunc(columns, func(name string) bool { return !slices.Contains(x.columns, strings.ToLower(name)) })
}

func (d *description) hasUniqueIndexOn(columns []string) bool {
	for _, x := range d.indexes {
		if x.isOn(columns) {
			return true
		}
	}
	return false
}
