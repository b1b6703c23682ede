package mysql

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/row/logical"
	"github.com/logplayer/logplayer/internal/row/textrow"
	"github.com/logplayer/logplayer/span"
)

// A tableID is a table of a log under one schema, or under 0 for none.
type tableID struct {
	log, name string
	schema    uint64
	// inCopy is for the mutations that come during a copy.
	inCopy bool
}

func (w *writer) idOf(m span.Mutation) tableID {
	return tableID{w.log, m.Table(), m.SchemaID(), m.Copy() != span.NoCopy}
}

// A table says how the rows of one schema are written to one table of the database.
type table struct {
	name, quoted string
	// shown is its name in messages. For a copy, it is that of the table which the copy will replace.
	shown string
	// isCopy means that it holds a copy's rows. A copy whose beginning was skipped goes to the table itself.
	isCopy bool
	// state changes when the table or its registration does. A new trigger shows only in a new description.
	state     string
	described time.Time

	isKeyValue bool
	decoder    *textrow.Decoder
	records    *textrow.RecordReader // for a registered table, unless its values are stored as they are

	columns []column // those of the schema. The lists below have places in it
	all     []int
	key     []int
	written []int // all but the generated

	// hasOwnColumns means that it has some which the schema lacks.
	hasOwnColumns, hasRowIndex bool
	// coalesces means that only the last change of each key matters, and regroups that their order does not either.
	coalesces, regroups bool
	// insert and onDuplicate stand before and after the rows of a put.
	insert, onDuplicate string
	loader              *loader // nil if its rows cannot be loaded
}

// Mutations with no schema go to a table of these columns.
var keyValueColumns = []span.Column{{Name: "key", LogicalType: "binary"}, {Name: "value", LogicalType: "string", Required: true}}

// openTable makes the table or its missing columns, which commits, and adds the log to its writers, which does not.
func (w *writer) openTable(id tableID, schema span.Schema) (t *table, err error) {
	t = &table{described: time.Now()}
	hasSchema := id.schema != 0 && !schema.Registered()
	if t.name, err = w.tableName(id.name, schema); err != nil {
		return nil, err
	}
	t.shown = t.name
	defer func(name string) { err = aboutTable(name, err) }(t.name)
	if schema.Registered() {
		if schema, t.records, err = textrow.ReadRegistered(schema); err != nil {
			return nil, reject(t.shown, "%w", err)
		}
	}
	if t.isKeyValue = schema.ID() == 0; t.isKeyValue {
		if schema, err = span.NewSchema(id.name, keyValueColumns, []string{"key"}); err != nil {
			return nil, err
		}
	}
	if id.inCopy {
		if t.isCopy, err = w.exists(w.copyName(id.name)); err != nil {
			return nil, err
		}
	}
	if t.isCopy {
		t.name = w.copyName(id.name)
	} else if err := w.addWriter(t.name, id.name, hasSchema, schema); err != nil {
		return nil, err
	}
	wanted, err := w.design(schema)
	if err != nil {
		return nil, err
	}
	d, err := w.ensureColumns(t.name, wanted)
	if err != nil {
		return nil, err
	}
	t.quoted, t.decoder, t.key = w.qualified(t.name), textrow.NewDecoder(wanted.columns), wanted.key
	if err := t.plan(d, wanted, w.conn.IsMariaDB); err != nil {
		return nil, err
	}
	if w.allowsLoads && !d.hasTriggers && !t.hasOwnColumns {
		t.loader = t.newLoader()
	}
	registered, err := w.conn.Row(w.ctx, w.registeredSQL(t))
	if err != nil {
		return nil, err
	}
	t.state = d.definition + registered[0]
	return t, nil
}

func (w *writer) addWriter(table, nameInLog string, hasSchema bool, schema span.Schema) error {
	r, err := w.registrationFor(table, nameInLog, hasSchema)
	if err != nil || slices.Contains(r.writers, w.log) {
		return err
	}
	if r.writers = append(r.writers, w.log); hasSchema && r.schema.ID() == 0 {
		r.schema = schema
	}
	return w.register(table, r)
}

func (c *session) registeredSQL(t *table) string {
	return "SELECT MAX(CONCAT(name_in_log, has_schema, writers)) FROM " + c.qualified(registryTable) + " WHERE name = " + bytesLiteral(t.name)
}

// ensureColumns makes what is missing, as when a registered table has gained a field.
func (w *writer) ensureColumns(table string, wanted design) (*description, error) {
	d, err := w.describe(table)
	if err != nil {
		return nil, err
	}
	var additions []string
	for i, c := range wanted.columns {
		if d == nil {
			break
		}
		if _, has := d.column(c.Name); !has {
			additions = append(additions, "ADD "+columnSQL(c.Name, wanted.types[i], false, ""))
		}
	}
	switch {
	case d == nil:
		err = w.createTable(table, wanted)
	case additions != nil:
		err = w.exec("ALTER TABLE " + w.qualified(table) + " " + strings.Join(additions, ", "))
	default:
		return d, nil
	}
	if err != nil {
		return nil, err
	}
	return w.describeExisting(table)
}

func (c *session) describeExisting(table string) (*description, error) {
	d, err := c.describe(table)
	if d == nil && err == nil {
		err = fmt.Errorf("%s was dropped while it was being used", table)
	}
	return d, err
}

func columnOf(a attribute, source span.Column) column {
	c := column{attribute: a, quoted: mysql.Quote(a.name), family: a.Family(), kind: logical.Kind(logical.Of(source))}
	if source.PostgresType == "character" {
		c.paddedTo = int(source.PostgresModifier) - 4
	}
	return c
}

// plan works out how far mutations may be regrouped, and the statement that writes them.
func (t *table) plan(d *description, wanted design, isMariaDB bool) error {
	for i, source := range wanted.columns {
		a, _ := d.column(source.Name)
		if a.Family() == mysql.Unknown {
			return t.rejectType(a, wanted.types[i], fmt.Sprintf("column %q has the type %s, which the target cannot write", a.name, a.spelled))
		}
		t.columns, t.all = append(t.columns, columnOf(a, source)), append(t.all, i)
		if !a.isGenerated {
			t.written = append(t.written, i)
		}
	}
	stored := slices.DeleteFunc(slices.Clone(d.columns), func(a attribute) bool { return a.isGenerated })
	t.hasOwnColumns, t.hasRowIndex = len(stored) > len(t.written), d.indexes[rowIndex] != nil
	t.insert = "INSERT INTO " + t.quoted + " " + t.writtenNames() + " VALUES "
	if len(t.key) == 0 {
		return nil
	}
	var key []string
	isExactKey := true
	for _, i := range t.key {
		c := &t.columns[i]
		if c.family == mysql.Text && !isExact(c.collation) && c.collation != wanted.types[i].collation && c.kind != logical.UUID {
			return t.rejectType(c.attribute, columnType{c.Type, wanted.types[i].collation}.orExact(isMariaDB),
				fmt.Sprintf("column %q of its key has the collation %s, under which different keys of the source may be equal", c.name, c.collation))
		}
		key = append(key, c.name)
		isExactKey = isExactKey && (isExact(c.collation) || c.family == mysql.Binary || c.family == mysql.Integer && c.kind != logical.Decimal)
	}
	if !d.hasUniqueIndexOn(key) {
		return rejectUntil(t.shown, "it has no unique index on its source's key", "Run: ALTER TABLE "+t.quoted+" ADD "+strings.Replace(wanted.indexSQL(), "PRIMARY", "UNIQUE", 1))
	}
	mayHitOthers := false
	for _, x := range d.indexes {
		mayHitOthers = mayHitOthers || x.isUnique && (x.hasPrefix || !x.isOn(key))
	}
	t.coalesces = !mayHitOthers && !d.hasTriggers && !t.hasOwnColumns
	t.regroups = t.coalesces && isExactKey
	t.planUpsert(mayHitOthers, isMariaDB)
	return nil
}

func (t *table) writtenNames() string {
	return "(" + words.Join(t.written, ",", func(i int) string { return t.columns[i].quoted }) + ")"
}

// orExact returns a type of text with a collation, if it has none.
func (t columnType) orExact(isMariaDB bool) columnType {
	if t.collation == "" {
		t.collation = exactCollation(isMariaDB)
	}
	return t
}

func (t *table) rejectType(a attribute, to columnType, cause string) error {
	return rejectUntil(t.shown, cause, "Run: ALTER TABLE "+t.quoted+" MODIFY "+columnSQL(a.name, to, a.isRequired, ""))
}

func (t *table) planUpsert(mayHitOthers, isMariaDB bool) {
	incoming := func(i int) string { return "VALUES(" + t.columns[i].quoted + ")" }
	if !isMariaDB { // which warns of that form
		t.onDuplicate = " AS logplayer_new"
		incoming = func(i int) string { return "logplayer_new." + t.columns[i].quoted }
	}
	stored := func(i int) string { return t.quoted + "." + t.columns[i].quoted }
	var assignments []string
	if mayHitOthers { // an overflow is the one error that an expression can raise on both servers, whatever the mode
		sameKey := words.Join(t.key, " AND ", func(i int) string { return stored(i) + " <=> " + incoming(i) })
		assignments = append(assignments, fmt.Sprintf("%s = IF(%s + (NOT (%s)), %s, NULL)", t.columns[t.written[0]].quoted, largestInteger, sameKey, stored(t.written[0])))
	}
	for _, i := range t.written {
		if !t.regroups || !slices.Contains(t.key, i) || len(t.written) <= len(t.key) {
			assignments = append(assignments, t.columns[i].quoted+"="+incoming(i))
		}
	}
	t.onDuplicate += " ON DUPLICATE KEY UPDATE " + strings.Join(assignments, ",")
}

// largestInteger overflows in an upsert that has met a row with another key, which it would otherwise overwrite.
const largestInteger = "18446744073709551615"
