package mysql

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/row/logical"
	"github.com/logplayer/logplayer/span"
)

// A columnType is a type with its collation, which is empty unless it holds text.
type columnType struct {
	mysql.Type
	collation string
}

func (t columnType) String() string {
	if t.collation == "" {
		return t.Type.String()
	}
	return t.Type.String() + " COLLATE " + t.collation
}

// is compares as the catalog does, which has question marks for a label's characters beyond U+FFFF.
func (t columnType) is(other columnType) bool {
	if t.Name == "tinyint" {
		t.Size = other.Size
	}
	return beyondCatalog.ReplaceAllString(t.String(), "?") == beyondCatalog.ReplaceAllString(other.String(), "?")
}

var beyondCatalog = regexp.MustCompile(`[?\x{10000}-\x{10ffff}]+`)

// ofLogical has the types for another kind of source. Any other is longtext. That includes JSON, whose numbers MySQL's
// own type would round, and an interval, which has months.
var ofLogical = map[string]mysql.Type{
	"boolean": {Name: "tinyint", Size: 1}, "byte": {Name: "tinyint"}, "short": {Name: "smallint"}, "integer": {Name: "int"}, "long": {Name: "bigint"},
	"float": {Name: "float"}, "double": {Name: "double"}, logical.Decimal: {Name: "decimal", Size: maxPrecision, Scale: maxScale},
	"binary": {Name: "longblob"}, "date": {Name: "date"}, logical.Time: {Name: "time", Size: 6},
	"timestamp": {Name: "datetime", Size: 6}, "timestamp_ntz": {Name: "datetime", Size: 6}, // MySQL's timestamp ends in 2038
	logical.UUID: {Name: "char", Size: 36}, logical.Enum: {Name: "varchar", Size: 63},
}

const maxPrecision, maxScale = 65, 30

var longText = mysql.Type{Name: "longtext"}

// exactCollation tells apart any two texts that differ, if only by case or by trailing spaces.
func exactCollation(isMariaDB bool) string {
	if isMariaDB {
		return "utf8mb4_nopad_bin"
	}
	return "utf8mb4_0900_bin"
}

func (c *session) exactCollation() string { return exactCollation(c.conn.IsMariaDB) }

func isExact(collation string) bool {
	return strings.HasSuffix(collation, "_nopad_bin") || collation == "utf8mb4_0900_bin"
}

func (c *session) typeOfLogical(column span.Column) columnType {
	name := logical.Of(column)
	t, known := ofLogical[name]
	const header, longestVarchar = 4, 1024 // PostgreSQL's modifier is 4 more than the length
	length := int(column.PostgresModifier) - header
	switch precision, scale, isDecimal := logical.Digits(name); {
	case isDecimal && precision <= maxPrecision && scale <= maxScale:
		t = mysql.Type{Name: "decimal", Size: precision, Scale: scale}
	case (column.PostgresType == "character varying" || column.PostgresType == "character") && 0 < length && length <= longestVarchar:
		t = mysql.Type{Name: "varchar", Size: length} // a char would lose its padding
	case !known:
		t = longText
	}
	if t.Family() == mysql.Text {
		return columnType{t, c.exactCollation()}
	}
	return columnType{Type: t}
}

var collationName = regexp.MustCompile(`^([a-z0-9]+)_\w+$`)

// nativeType returns a MySQL source's own type, or the nearest that this server has.
func (c *session) nativeType(column span.Column, isKey bool) (t columnType, err error) {
	t.Type, err = mysql.ParseType(column.MySQLType)
	if err != nil { // its logical type still says what it holds
		return c.typeOfLogical(column), nil
	}
	switch family := t.Family(); {
	case family == mysql.JSON && c.conn.IsMariaDB:
		return columnType{longText, c.exactCollation()}, nil
	case t.Name == "vector":
		t.Type = ofLogical["binary"]
	case family == mysql.UUID || family == mysql.Inet:
		if has, err := c.understands("CAST(NULL AS " + t.Name + ")"); !has {
			return columnType{mysql.Type{Name: "varchar", Size: 45}, c.exactCollation()}, err
		}
	case family == mysql.Decimal && t.Scale > maxScale && !c.conn.IsMariaDB:
		return columnType{mysql.Type{Name: "varchar", Size: maxPrecision + 2}, c.exactCollation()}, nil
	case family == mysql.Text || family == mysql.Enum || family == mysql.Set:
		t.collation, err = c.nearestCollation(column.MySQLCollation, isKey || family != mysql.Text)
		if parts := collationName.FindStringSubmatch(column.MySQLCollation); t.collation != column.MySQLCollation && parts != nil && parts[1] != "utf8mb4" &&
			strings.HasSuffix(t.Name, "text") { // its limit is in bytes, and the same text may now take more
			t.Type = longText
		}
	}
	return t, err
}

// nearestCollation stands in for one that the server lacks. Where values must stay distinct, only an exact one is sure not to merge any.
func (c *session) nearestCollation(name string, staysDistinct bool) (string, error) {
	if parts := collationName.FindStringSubmatch(name); parts != nil {
		if has, err := c.understands(fmt.Sprintf("CONVERT('' USING %s) COLLATE %s", mysql.Quote(parts[1]), mysql.Quote(name))); has || err != nil {
			return name, err
		}
	}
	if !staysDistinct && strings.HasSuffix(name, "_ci") {
		return "utf8mb4_unicode_520_ci", nil
	}
	return c.exactCollation(), nil
}

// A design is the table that the target makes for a schema.
type design struct {
	columns []span.Column
	types   []columnType
	// key has places in columns. Without one, index is for finding the rows to delete.
	key   []int
	index []indexPart
}

// An indexPart is a column, or so many of its first characters.
type indexPart struct{ column, prefix int }

func (c *session) design(schema span.Schema) (d design, err error) {
	d.columns = schema.Columns()
	for _, name := range schema.Key() {
		d.key = append(d.key, slices.IndexFunc(d.columns, func(column span.Column) bool { return column.Name == name }))
	}
	for i, column := range d.columns {
		t := c.typeOfLogical(column)
		if column.MySQLType != "" {
			t, err = c.nativeType(column, slices.Contains(d.key, i))
		}
		if err != nil {
			return d, err
		}
		d.types = append(d.types, t)
	}
	d.planIndex()
	d.fitKey()
	d.fitRow()
	d.planIndex()
	return d, nil
}

// width returns the most bytes that a string takes, and that one of its characters does. It is 0 for any other type.
func (t columnType) width() (bytes, perCharacter int) {
	const unbounded = 1 << 20
	perCharacter = 1
	if t.Family() == mysql.Text {
		charset, _, _ := strings.Cut(t.collation, "_")
		perCharacter = cmp.Or(map[string]int{"ascii": 1, "latin1": 1, "utf8mb3": 3}[charset], 4)
	}
	switch {
	case t.Family() != mysql.Text && t.Family() != mysql.Binary && t.Family() != mysql.Geometry:
		return 0, 0
	case strings.HasSuffix(t.Name, "char") || strings.HasSuffix(t.Name, "binary"):
		return t.Size * perCharacter, perCharacter
	}
	return unbounded, perCharacter
}

// planIndex shares InnoDB's longest key among the strings that would exceed it, which then have only their start in the index.
func (d *design) planIndex() {
	d.index = nil
	if len(d.key) == 0 {
		d.indexRows()
		return
	}
	const longestKey, longestFixed = 3072, 32
	bytesOf := func(place int) int {
		bytes, _ := d.types[place].width()
		return cmp.Or(bytes, longestFixed)
	}
	room, prefixes := longestKey, map[int]int{}
	for n, place := range slices.SortedStableFunc(slices.Values(d.key), func(a, b int) int { return bytesOf(a) - bytesOf(b) }) {
		share := room / (len(d.key) - n)
		if _, perCharacter := d.types[place].width(); bytesOf(place) > share {
			if strings.HasPrefix(d.types[place].Name, "tiny") {
				share = min(share, 255)
			}
			prefixes[place] = share / perCharacter
		}
		room -= min(bytesOf(place), share)
	}
	for _, place := range d.key {
		d.index = append(d.index, indexPart{place, prefixes[place]})
	}
}

// fitKey shortens another kind of source's strings to what the key can have of them.
func (d *design) fitKey() {
	for _, part := range d.index {
		t := &d.types[part.column]
		switch {
		case part.prefix == 0 || len(d.key) == 0 || d.columns[part.column].MySQLType != "":
		case t.Family() == mysql.Text:
			t.Type = mysql.Type{Name: "varchar", Size: part.prefix}
		default:
			t.Type = mysql.Type{Name: "varbinary", Size: part.prefix}
		}
	}
}

// fitRow turns another kind of source's varchars into longtext once they would fill a row. Those under 256 bytes must also fit in half a page.
func (d *design) fitRow() {
	inRow, inPage := 48000, 3000
	for i := range d.types {
		t := &d.types[i]
		if t.Name != "varchar" || d.columns[i].MySQLType != "" || slices.Contains(d.key, i) {
			continue
		}
		bytes, _ := t.width()
		room := &inRow
		if bytes < 256 {
			room = &inPage
		}
		if *room -= bytes; *room < 0 {
			t.Type = longText
		}
	}
}

// indexRows indexes the first columns of a table with no key, or each delete would read all of it.
func (d *design) indexRows() {
	const mostColumns, mostCharacters = 8, 48
	for i, t := range d.types {
		if len(d.index) == mostColumns || t.Family() == mysql.JSON || t.Family() == mysql.Geometry || strings.Contains(t.String(), "(0)") {
			continue
		}
		part := indexPart{column: i}
		if bytes, perCharacter := t.width(); bytes > mostCharacters*perCharacter {
			part.prefix = mostCharacters
		}
		d.index = append(d.index, part)
	}
}

const rowIndex = ownPrefix + "rows"

// indexSQL returns the definition of the key or the row index, or "" if there is none.
func (d design) indexSQL() string {
	parts := words.Join(d.index, ", ", func(part indexPart) string {
		if part.prefix > 0 {
			return fmt.Sprintf("%s(%d)", mysql.Quote(d.columns[part.column].Name), part.prefix)
		}
		return mysql.Quote(d.columns[part.column].Name)
	})
	switch {
	case len(d.key) > 0:
		return "PRIMARY KEY (" + parts + ")"
	case parts != "":
		return "KEY " + rowIndex + " (" + parts + ")"
	}
	return ""
}

func (d design) isRequired(place int) bool {
	return d.columns[place].Required || slices.Contains(d.key, place)
}

// columnSQL returns a column's definition. The rest is what follows its nullability, such as a default.
func columnSQL(name string, t columnType, isRequired bool, rest string) string {
	nullability := " NULL"
	if isRequired {
		nullability = " NOT NULL"
	}
	if isRequired && t.Family() == mysql.Timestamp && rest == "" { // without a default, an older server would set it at each update
		rest = " DEFAULT 0"
	}
	return mysql.Quote(name) + " " + t.String() + nullability + rest
}

const (
	tableOptions = " ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4"
	// madeMark starts the comment of a table that the target has made.
	madeMark = "Made by LogPlayer"
)

func (c *session) createTable(name string, d design) error {
	var parts []string
	for i, column := range d.columns {
		parts = append(parts, columnSQL(column.Name, d.types[i], d.isRequired(i), ""))
	}
	if index := d.indexSQL(); index != "" {
		parts = append(parts, index)
	}
	return c.exec("CREATE TABLE " + c.qualified(name) + " (" + strings.Join(parts, ", ") + ")" + tableOptions + " COMMENT = '" + madeMark + "'")
}
