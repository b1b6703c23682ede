package postgres

import (
	_ "embed" // for the SQL files
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/logplayer/logplayer/internal/driver/pg"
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
	Nondeterministic bool   // its collation calls different strings equal

	Generated bool
	Identity  bool // GENERATED ALWAYS AS IDENTITY
}

type index struct {
	Enforced   bool // unique or exclusion. A deferrable one is a trigger, which does not fire for replicas
	Computed   bool // it has an expression or a predicate
	Searchable bool // a valid B-tree of the whole table, in the columns' own collations
	Keys, Uses []string
	Name       string
}

// A sourceType is the type of a schema's column as this database spells it, or text if it lacks it.
type sourceType struct{ full, base string }

// tableName reads the name of a table that mutations may reach.
func tableName(text string) (pg.Name, error) {
	name, err := pg.ParseName(text)
	if err == nil && (name.Schema == ownSchema || name.Schema == "information_schema" || strings.HasPrefix(name.Schema, "pg_")) {
		err = fmt.Errorf("table %q is in a schema that belongs to LogPlayer or PostgreSQL, and takes no mutations", name)
	}
	return name, err
}

// openTable finds or creates a table, locks it, and gives it the columns of the schema.
func (t *transaction) openTable(id tableID, schema span.Schema, deleting bool) (*table, error) {
	if err := t.send(); err != nil {
		return nil, err
	}
	id.name = strings.Clone(id.name) // or it would keep the span
	name, err := tableName(id.name)
	if err != nil {
		return nil, shard.Reject(err)
	}
	columns, key := withPostgresTypes(schema.Columns()), schema.Key()
	if message, _ := schema.Message(); message != "" {
		return nil, reject(name, "its records are protobuf, which a PostgreSQL target does not take. Leave it out of the target's `tables`")
	} else if schema.Registered() {
		id.schema = 0
	}
	if id.schema == 0 {
		columns, key = keyValueColumns, keyValueKey
	}
	for _, c := range columns {
		if len(c.Name) > pg.MaxName || strings.ContainsRune(c.Name, 0) {
			return nil, reject(name, "PostgreSQL cannot keep the name of column %q, which has a NUL or more than %d bytes", c.Name, pg.MaxName)
		}
	}
	tab := &table{id: id, name: name, wantsRowIndex: deleting && len(key) == 0}
	if err := t.define(tab, columns, key); isRejection(err) {
		return nil, err
	} else if err != nil {
		return nil, tableError(name, err)
	}
	return tab, nil
}

func (t *transaction) define(tab *table, columns []span.Column, key []string) error {
	types, err := t.sourceTypes(amountsAsNumbers(columns))
	if err != nil {
		return err
	}
	if err := t.findMoneyScale(tab, columns); err != nil {
		return err
	}
	definitions := make([]string, len(columns))
	for i, c := range columns {
		typ := types[i].full
		if pg.HasAmounts(c) && int(c.PostgresModifier) == tab.moneyScale {
			typ = c.PostgresType
		}
		definitions[i] = pg.Quote(c.Name) + " " + typ
	}
	kind, err := t.findOrCreate(tab.name, definitions, key)
	if err != nil {
		return err
	}
	tab.partitioned = kind == "p"
	if kind != "r" && kind != "p" {
		return reject(tab.name, "it is a view or other relation, and not a table. Rename or drop it")
	}
	if err := t.register(tab); err != nil {
		return err
	}
	if err := run(t.ctx, t.conn, "LOCK TABLE "+tab.only()+" IN ROW EXCLUSIVE MODE"); err != nil {
		return err
	}
	d, err := t.describe(tab.name)
	if err != nil {
		return err
	}
	if d.Followed != "" {
		return reject(tab.name, "a source follows it here, so this target may be its own source's database, which a copy would empty. "+
			"If it is a link in a chain instead, run: COMMENT ON PUBLICATION %s IS NULL", d.Followed)
	}
	if d.Unlogged != "" {
		return reject(tab.name, "a crash would lose its rows and keep the position. Run: ALTER TABLE %s SET LOGGED", d.Unlogged)
	}
	var additions []string
	for i, c := range columns {
		a, ok := d.attribute(c.Name)
		if tab.id.schema == 0 && a.Base != c.PostgresType {
			return reject(tab.name, "mutations with no schema need the columns key bytea and value jsonb, which it lacks. Rename or drop it")
		}
		if !ok {
			additions = append(additions, "ADD COLUMN IF NOT EXISTS "+definitions[i])
		}
	}
	if len(additions) > 0 {
		d, err = t.alter(tab.name, "ALTER TABLE "+tab.name.SQL()+" "+strings.Join(additions, ", "))
		if err != nil {
			return err
		}
	}
	if err := tab.findMoneyColumns(d, columns, types); err != nil {
		return err
	}
	if tab.wantsRowIndex {
		d, err = t.addRowIndex(tab, d, columns, types)
		if err != nil {
			return err
		}
	}
	return tab.plan(d, columns, types, key)
}

// sourceTypes has the server spell each type, so that no text of a schema becomes SQL.
func (t *transaction) sourceTypes(columns []span.Column) ([]sourceType, error) {
	list, err := json.Marshal(columns)
	if err != nil {
		return nil, err
	}
	rows, err := query(t.ctx, t.conn, `
		SELECT coalesce(format_type(type, (c->>'PostgresModifier')::integer), 'text'), coalesce(format_type(type, -1), 'text')
		FROM json_array_elements($1) WITH ORDINALITY list (c, place), to_regtype(nullif(c->>'PostgresType', '')) type ORDER BY place`, string(list))
	var types []sourceType
	for _, row := range rows {
		types = append(types, sourceType{string(row[0]), string(row[1])})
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
		definitions = append(slices.Clip(definitions), "PRIMARY KEY ("+join(key, ", ", pg.Quote)+")")
	}
	return "r", run(t.ctx, t.conn, "CREATE TABLE "+name.SQL()+" ("+strings.Join(definitions, ", ")+")")
}

// alter runs a statement that changes a table, and describes it again.
func (t *transaction) alter(name pg.Name, statement string) (description, error) {
	t.fireDeferred() // a table with triggers pending cannot be altered
	if err := t.send(); err != nil {
		return description{}, err
	}
	if err := run(t.ctx, t.conn, statement); err != nil {
		return description{}, err
	}
	for id, other := range t.tables {
		if other.name == name {
			delete(t.tables, id)
		}
	}
	return t.describe(name)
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
