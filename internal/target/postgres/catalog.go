package postgres

import (
	_ "embed" // for the SQL files
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/row/textrow"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

//go:embed describe.sql
var describeSQL string

// A description is what the catalog says of a table, with its partitions.
type description struct {
	OID, Root  uint32
	Shape      string // from logplayer.shape
	Leaves     int    // how many tables hold its rows
	Unlogged   string // one of those that a crash would empty
	Followed   string // the publication of a source that has it
	Triggered  bool   // a trigger or rule fires for replicas
	HasRules   bool
	Deferrable bool // one of those triggers can be deferred
	Referenced bool // by another table's foreign key
	Checked    bool // it has a CHECK constraint
	MayIndex   bool // the role may give it a row index, and the server has the function for one
	Columns    []attribute
	Indexes    []index
}

// An attribute is a column that the table has. Its types are spelled by format_type.
type attribute struct {
	Name             string
	Declared         string
	Full             string // Declared, or the type under that domain
	Base             string // Full with no length or precision
	Category         string // pg_type.typcategory
	Equals           string // the type's own operator, if it has one
	Default          string
	Nondeterministic bool // its collation calls different strings equal

	Generated          bool
	NotNull, Inherited bool
	Identity           bool // GENERATED ALWAYS AS IDENTITY
}

type index struct {
	Enforced   bool // unique or exclusion. A deferrable one is a trigger, which does not fire for replicas
	Computed   bool // it has an expression or a predicate
	Searchable bool // a valid B-tree of the whole table, in the columns' own collations
	Keys, Uses []string
	Name       string
	// Primary is its name as SQL, if it is the primary key.
	Primary string
}

// A sourceType is the type of a schema's column as this database spells it, or text if it lacks it.
type sourceType struct {
	full, base string
	// declared is its domain if it has one that is here, and otherwise full.
	declared string
}

// tableName reads the name of a table that mutations may reach. One with more dots than SCHEMA.TABLE, as a Kafka topic
// may have, is all the table's.
func tableName(text string) (pg.Name, error) {
	if strings.Count(text, ".") > 1 && !strings.ContainsAny(text, "\"\x00") {
		text = pg.Quote(text)
	}
	name, err := pg.ParseName(text)
	if err == nil && (name.Schema == ownSchema || name.Schema == pg.DroppedSchema || name.Schema == "information_schema" || strings.HasPrefix(name.Schema, "pg_")) {
		err = fmt.Errorf("table %q is in a schema that belongs to LogPlayer or PostgreSQL, and takes no mutations", name)
	}
	return name, err
}

// openTable finds or creates a table, locks it, and gives it the columns of the schema. Only one that is opened for a
// lookup can find its rows, since a table with no key and a copy get their index when they first need it.
func (t *transaction) openTable(id tableID, schema span.Schema, forLookup bool) (*table, error) {
	if err := t.send(); err != nil {
		return nil, err
	}
	id.name = strings.Clone(id.name) // or it would keep the span
	name, err := tableName(id.name)
	if err != nil {
		return nil, shard.Reject(err)
	}
	tab := &table{id: id, name: name, forLookup: forLookup}
	if schema.Registered() {
		schema, tab.records, err = textrow.ReadRegistered(schema)
		if err != nil {
			return nil, reject(name, "its records cannot be read: %w", err)
		}
		if tab.records == nil {
			tab.id.schema = 0
		}
	}
	if err := t.define(tab, schema); err != nil {
		return nil, aboutTable(name, err)
	}
	return tab, nil
}

// A layout is a schema's columns as this database would have them.
type layout struct {
	schema  span.Schema
	columns []span.Column
	key     []string
	types   []sourceType
	// moneyScale is this database's, if a column has amounts.
	moneyScale int
}

// layOut makes any types that a schema needs, if it is told to. The zero Schema stands for mutations that have none.
func (t *transaction) layOut(name pg.Name, schema span.Schema, makeTypes bool) (l layout, err error) {
	l = layout{schema: schema, columns: withPostgresTypes(schema.Columns()), key: schema.Key()}
	if schema.ID() == 0 {
		l.columns, l.key = keyValueColumns, keyValueKey
	}
	for _, c := range l.columns {
		if len(c.Name) > pg.MaxName || strings.ContainsRune(c.Name, 0) {
			return l, reject(name, "PostgreSQL cannot keep the name of column %q, which has a NUL or more than %d bytes", c.Name, pg.MaxName)
		}
	}
	var native pb.Schema
	err = proto.Unmarshal(schema.Bytes(), &native)
	if err == nil && makeTypes {
		err = t.makeTypes(native.GetPostgresTypes())
	}
	if err == nil {
		l.types, err = t.sourceTypes(amountsAsNumbers(l.columns), native.GetColumns())
	}
	if err == nil {
		l.moneyScale, err = t.findMoneyScale(l.columns)
	}
	for i := 0; err == nil && i < len(l.columns); i++ {
		if c := l.columns[i]; pg.HasAmounts(c) && int(c.PostgresModifier) == l.moneyScale {
			l.types[i].declared = c.PostgresType
		} else if pg.HasAmounts(c) {
			l.types[i].declared = l.types[i].full
		}
	}
	return l, err
}

func (l layout) place(column string) int {
	return slices.IndexFunc(l.columns, func(c span.Column) bool { return c.Name == column })
}

// definitions are those of the columns in a new table.
func (l layout) definitions() (definitions []string) {
	table, _ := pg.ParseName(l.schema.Table()) // with no schema, no column is required
	for i, c := range l.columns {
		definitions = append(definitions, pg.Quote(c.Name)+" "+l.types[i].declared)
		// PostgreSQL 18 would name it after a copy's table.
		if name := pg.NotNullName(table.Table, c.Name); c.Required && len(name) <= pg.MaxName {
			definitions[i] += " CONSTRAINT " + pg.Quote(name)
		}
		if c.Required {
			definitions[i] += " NOT NULL"
		}
	}
	return definitions
}

func (t *transaction) define(tab *table, schema span.Schema) error {
	l, err := t.layOut(tab.name, schema, true)
	if err != nil {
		return err
	}
	tab.moneyScale = l.moneyScale
	var d description
	if tab.id.inCopy {
		d, err = t.openCopy(tab, &l)
	}
	if !tab.isCopy && err == nil {
		d, err = t.openLive(tab, l)
	}
	if err != nil {
		return err
	}
	if err := tab.findMoneyColumns(d, l.columns, l.types); err != nil {
		return err
	}
	tab.findForeignColumns(d, l)
	if tab.forLookup && len(l.key) == 0 {
		d, err = t.addRowIndex(tab, d, l.columns, l.types)
		if err != nil {
			return err
		}
	}
	return tab.plan(d, l.columns, l.types, l.key)
}

// openLive returns the description of the table that readers see.
func (t *transaction) openLive(tab *table, l layout) (d description, err error) {
	kind, err := t.findOrCreate(tab.name, l.definitions(), l.key)
	if err == nil {
		d, err = t.lockLive(tab, kind)
	}
	if err != nil {
		return d, err
	}
	var additions []string
	for i, c := range l.columns {
		a, ok := d.attribute(c.Name)
		if tab.isKeyValue() && a.Base != c.PostgresType {
			return d, reject(tab.name, "mutations with no schema need the columns key bytea and value jsonb, which it lacks. Rename or drop it")
		}
		if !ok {
			additions = append(additions, "ADD COLUMN IF NOT EXISTS "+pg.Quote(c.Name)+" "+l.types[i].declared)
		}
	}
	if len(additions) > 0 {
		return t.alter(tab.name, "ALTER TABLE "+tab.name.SQL()+" "+strings.Join(additions, ", "))
	}
	return d, nil
}

// lockLive registers and locks a table of some relkind, unless it is one that must not be written.
func (t *transaction) lockLive(tab *table, kind string) (d description, err error) {
	tab.partitioned = kind == "p"
	if kind != "r" && kind != "p" {
		return d, reject(tab.name, "it is a view or other relation, and not a table. Rename or drop it")
	}
	err = t.register(tab)
	if err == nil {
		err = run(t.ctx, t.conn, "LOCK TABLE "+tab.only()+" IN ROW EXCLUSIVE MODE")
	}
	if err == nil {
		d, err = t.describe(tab.name)
	}
	switch {
	case err != nil:
	case d.Followed != "":
		err = reject(tab.name, "a source follows it here, so this target may be its own source's database, which a copy would empty. "+
			"If it is a link in a chain instead, run: COMMENT ON PUBLICATION %s IS NULL", d.Followed)
	case d.Unlogged != "":
		err = reject(tab.name, "a crash would lose its rows and keep the position. Run: ALTER TABLE %s SET LOGGED", d.Unlogged)
	}
	return d, err
}

// sourceTypes has the server spell each type, so that no text of a schema becomes SQL.
func (t *transaction) sourceTypes(columns []span.Column, native []*pb.Column) ([]sourceType, error) {
	list := make([][3]any, len(columns))
	for i, c := range columns {
		list[i] = [3]any{c.PostgresType, c.PostgresModifier, ""}
		if i < len(native) {
			list[i][2] = native[i].GetPostgresDomain()
		}
	}
	encoded, err := json.Marshal(list)
	if err != nil {
		return nil, err
	}
	rows, err := query(t.ctx, t.conn, `
		SELECT whole, coalesce(format_type(type, -1), 'text'), coalesce(format_type(to_regtype(nullif(c->>2, '')), NULL), whole)
		FROM json_array_elements($1) WITH ORDINALITY list (c, place), to_regtype(nullif(c->>0, '')) type,
			LATERAL (SELECT coalesce(format_type(type, (c->>1)::integer), 'text')) spelled (whole) ORDER BY place`, string(encoded))
	var types []sourceType
	for _, row := range rows {
		types = append(types, sourceType{string(row[0]), string(row[1]), string(row[2])})
	}
	return types, err
}

func (t *transaction) findOrCreate(name pg.Name, definitions, key []string) (kind string, err error) {
	kind, err = kindOf(t.ctx, t.conn, name)
	if kind != "" || err != nil {
		return kind, err
	}
	if err := run(t.ctx, t.conn, lockCreation); err != nil {
		return "", err
	}
	kind, err = kindOf(t.ctx, t.conn, name)
	if kind != "" || err != nil {
		return kind, err
	}
	if err := createSchema(t.ctx, t.conn, name.Schema); err != nil {
		return "", err
	}
	if len(key) > 0 {
		definitions = append(slices.Clip(definitions), "PRIMARY KEY ("+words.Join(key, ", ", pg.Quote)+")")
	}
	return "r", run(t.ctx, t.conn, "CREATE TABLE "+name.SQL()+" ("+strings.Join(definitions, ", ")+")")
}

// prepareForDDL runs all that waits. It checks now that no remembered table had been altered, since that would look no
// different afterwards.
func (t *transaction) prepareForDDL() error {
	t.flushAll()
	t.fireDeferred() // a table with triggers pending cannot be altered
	for _, table := range t.cached {
		t.checkUnaltered(table)
	}
	t.cached = nil
	return t.send()
}

// alter runs a statement that changes a table, and describes it again.
func (t *transaction) alter(name pg.Name, statement string) (description, error) {
	if err := t.prepareForDDL(); err != nil {
		return description{}, err
	}
	if err := run(t.ctx, t.conn, statement); err != nil {
		return description{}, err
	}
	t.forgetTable(name)
	return t.describe(name)
}

// forgetTable drops the plans for a table that has been altered. No rows may be waiting for it.
func (t *transaction) forgetTable(name pg.Name) {
	maps.DeleteFunc(t.tables, func(_ tableID, other *table) bool { return other.name == name })
	t.latest = nil
}

func (t *transaction) describe(name pg.Name) (d description, err error) {
	prepared := t.prepare(nil, describeSQL) // planning it takes far longer than running it
	if t.err != nil {
		return d, t.err
	}
	result := t.conn.ExecPrepared(t.ctx, prepared, texts(name.SQL(), pg.SourceMark), nil, nil).Read()
	if result.Err != nil {
		return d, result.Err
	}
	err = json.Unmarshal(result.Rows[0][0], &d)
	return d, err
}

func (d *description) attribute(name string) (attribute, bool) {
	for _, a := range d.Columns {
		if a.Name == name {
			return a, true
		}
	}
	return attribute{}, false
}
