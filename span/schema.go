package span

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/wire"
)

// A Column is one field of a table's rows. More fields may be added, so name those that you set.
type Column struct {
	Name string
	// ID stays with a source's column through renames, and is never given to another column of its table. 0 is unknown.
	ID uint32
	// LogicalType is what a source's values mean, whatever its database: one of Delta's names, or "json", "uuid",
	// "time", "interval", "enum", or a "decimal" of any size. A source's column that has none has a PostgresType.
	LogicalType string
	// PostgresType is the native type of a PostgreSQL source's column, as format_type writes it. Its modifier
	// is in PostgresModifier, as in pg_attribute.atttypmod: -1 for none.
	PostgresType     string
	PostgresModifier int32
	// MySQLType is the native type of a column from MySQL or MariaDB, such as "bigint unsigned" or "varchar(20)".
	// MySQLCollation is empty unless it holds text.
	MySQLType, MySQLCollation string
	// Required means that a source's column is never null.
	Required bool
	// Type is set instead for a registered table. It is in Delta's names, such as "long" or
	// "array<string>", and ends in " not null" if a value is required.
	Type string
}

// A Schema says what the values of a table's mutations hold. Unless it has a Message, that is a JSON
// object with a member for each column, or for a source's delete with a key, for each column of the
// key. It never changes; a table whose columns do gets another.
type Schema struct {
	id          uint64
	encoded     []byte
	table       string
	columns     []Column
	key         []string
	rescue      bool
	deadLetters string

	message     string
	descriptors []byte
}

const (
	tagSchemaTable       = 1<<3 | wire.Bytes
	tagSchemaColumn      = 2<<3 | wire.Bytes
	tagSchemaKey         = 3<<3 | wire.Bytes
	tagSchemaRescue      = 4<<3 | wire.Varint
	tagSchemaMessage     = 5<<3 | wire.Bytes
	tagSchemaDeadLetters = 7<<3 | wire.Bytes

	tagMessageName        = 1<<3 | wire.Bytes
	tagMessageDescriptors = 2<<3 | wire.Bytes

	tagColumnName      = 1<<3 | wire.Bytes
	tagColumnType      = 2<<3 | wire.Bytes
	tagColumnModifier  = 3<<3 | wire.Varint
	tagColumnDeltaType = 4<<3 | wire.Bytes
	tagColumnID        = 5<<3 | wire.Varint
	tagColumnLogical   = 6<<3 | wire.Bytes
	tagColumnRequired  = 7<<3 | wire.Varint
	tagColumnMySQLType = 9<<3 | wire.Bytes
	tagColumnCollation = 10<<3 | wire.Bytes
)

// NewSchema returns the schema of a table. The key names columns, and may be empty.
func NewSchema(table string, columns []Column, key []string) (Schema, error) {
	b := wire.AppendBytes(nil, tagSchemaTable, table)
	for _, c := range columns {
		b = wire.AppendBytes(b, tagSchemaColumn, c.encode())
	}
	for _, name := range key {
		b = wire.AppendBytes(b, tagSchemaKey, name)
	}
	return DecodeSchema(b)
}

// DecodeSchema reads a protobuf Schema. It keeps the bytes, which must not change afterwards.
func DecodeSchema(b []byte) (Schema, error) {
	if len(b) > limit.Schema {
		return Schema{}, fmt.Errorf("the schema has %d bytes, over the limit of %s", len(b), limit.Size(limit.Schema))
	}
	s := Schema{id: max(xxhash.Sum64(b), 1), encoded: b}
	var err error
	r := wire.Read(b)
	for err == nil && r.Next() {
		switch r.Tag {
		case tagSchemaTable:
			s.table = text(r.Bytes())
		case tagSchemaKey:
			s.key = append(s.key, text(r.Bytes()))
		case tagSchemaColumn:
			s.columns = append(s.columns, Column{})
			err = s.columns[len(s.columns)-1].decode(r.Bytes())
		case tagSchemaRescue:
			s.rescue = r.Uint != 0
		case tagSchemaDeadLetters:
			s.deadLetters = text(r.Bytes())
		case tagSchemaMessage:
			err = s.decodeMessage(r.Bytes())
		}
	}
	if err := errors.Join(err, r.Err(), s.check()); err != nil {
		return Schema{}, fmt.Errorf("the schema of table %.255q: %w", s.table, err)
	}
	return s, nil
}

func (s *Schema) decodeMessage(b []byte) error {
	r := wire.Read(b)
	for r.Next() {
		switch r.Tag {
		case tagMessageName:
			s.message = text(r.Bytes())
		case tagMessageDescriptors:
			s.descriptors = r.Bytes()
		}
	}
	return r.Err()
}

// encode leaves out the later fields where they are not set, so that a schema without them keeps its id.
func (c Column) encode() []byte {
	b := wire.AppendBytes(nil, tagColumnName, c.Name)
	b = wire.AppendBytes(b, tagColumnType, c.PostgresType)
	b = wire.AppendVarint(b, tagColumnModifier, uint64(c.PostgresModifier))
	if c.Type != "" {
		b = wire.AppendBytes(b, tagColumnDeltaType, c.Type)
	}
	if c.ID != 0 {
		b = wire.AppendVarint(b, tagColumnID, uint64(c.ID))
	}
	if c.LogicalType != "" {
		b = wire.AppendBytes(b, tagColumnLogical, c.LogicalType)
	}
	if c.Required {
		b = wire.AppendVarint(b, tagColumnRequired, 1)
	}
	if c.MySQLType != "" {
		b = wire.AppendBytes(b, tagColumnMySQLType, c.MySQLType)
	}
	if c.MySQLCollation != "" {
		b = wire.AppendBytes(b, tagColumnCollation, c.MySQLCollation)
	}
	return b
}

func (c *Column) decode(b []byte) error {
	r := wire.Read(b)
	for r.Next() {
		switch r.Tag {
		case tagColumnName:
			c.Name = text(r.Bytes())
		case tagColumnType:
			c.PostgresType = text(r.Bytes())
		case tagColumnModifier:
			c.PostgresModifier = int32(r.Uint)
		case tagColumnDeltaType:
			c.Type = text(r.Bytes())
		case tagColumnID:
			c.ID = uint32(r.Uint)
		case tagColumnLogical:
			c.LogicalType = text(r.Bytes())
		case tagColumnMySQLType:
			c.MySQLType = text(r.Bytes())
		case tagColumnCollation:
			c.MySQLCollation = text(r.Bytes())
		case tagColumnRequired:
			c.Required = r.Uint != 0
		}
	}
	return r.Err()
}

func (s Schema) check() error {
	unkeyed := make(map[string]bool, len(s.columns))
	for _, c := range s.columns {
		if err := limit.CheckName("column", c.Name); err != nil {
			return err
		}
		if unkeyed[c.Name] || !utf8.ValidString(c.PostgresType) || !utf8.ValidString(c.Type) || !utf8.ValidString(c.LogicalType) ||
			!utf8.ValidString(c.MySQLType) || !utf8.ValidString(c.MySQLCollation) {
			return fmt.Errorf("column %q is there twice, or its type is not UTF-8", c.Name)
		}
		unkeyed[c.Name] = true
	}
	for _, name := range s.key {
		if !unkeyed[name] {
			return fmt.Errorf("the key has %.255q twice, or that is no column", name)
		}
		unkeyed[name] = false
	}
	return limit.CheckName("table", s.table)
}

// ID returns the hash by which mutations name the schema. It is never 0.
func (s Schema) ID() uint64 { return s.id }

// Table returns the table's name.
func (s Schema) Table() string { return s.table }

// Columns returns the columns in order.
func (s Schema) Columns() []Column { return slices.Clone(s.columns) }

// Key returns the names of the key's columns, or none.
func (s Schema) Key() []string { return slices.Clone(s.key) }

// Registered tells a table that was registered with the log from one that a source follows.
func (s Schema) Registered() bool { return len(s.columns) > 0 && s.columns[0].Type != "" }

// Rescue reports whether a value may have fields that fit no column.
func (s Schema) Rescue() bool { return s.rescue }

// DeadLetters returns the table that gets the records which do not fit this one, or "".
func (s Schema) DeadLetters() string { return s.deadLetters }

// Message returns the full name of the protobuf message that the values are, and an encoded
// FileDescriptorSet that defines it, which must not be changed. For JSON, the name is empty.
func (s Schema) Message() (name string, descriptors []byte) { return s.message, s.descriptors }

// Bytes returns the form that DecodeSchema reads. It must not be changed.
func (s Schema) Bytes() []byte { return slices.Clip(s.encoded) }

// Schemas is a set that never changes. The zero Schemas is empty.
type Schemas struct{ set *schemaSet }

type schemaSet struct{ byID map[uint64]Schema }

func (s Schemas) byID() map[uint64]Schema {
	if s.set == nil {
		return nil
	}
	return s.set.byID
}

// Get returns the schema with an id.
func (s Schemas) Get(id uint64) (Schema, bool) {
	schema, ok := s.byID()[id]
	return schema, ok
}

// Has reports whether the set has the schema with an id.
func (s Schemas) Has(id uint64) bool {
	_, ok := s.byID()[id]
	return ok
}

// All yields the schemas in no order.
func (s Schemas) All() iter.Seq[Schema] { return maps.Values(s.byID()) }

// With returns the set with more schemas. If it has them all, that is == s.
func (s Schemas) With(more ...Schema) Schemas {
	with := s
	for _, schema := range more {
		if _, ok := with.Get(schema.id); ok {
			continue
		}
		if with == s {
			with.set = &schemaSet{map[uint64]Schema{}}
			maps.Copy(with.set.byID, s.byID())
		}
		with.set.byID[schema.id] = schema
	}
	return with
}

// Without returns the set less some schemas. If it has none of them, that is == s.
func (s Schemas) Without(ids ...uint64) Schemas {
	if !slices.ContainsFunc(ids, s.Has) {
		return s
	}
	rest := maps.Clone(s.byID())
	for _, id := range ids {
		delete(rest, id)
	}
	return Schemas{&schemaSet{rest}}
}

func (s Schemas) union(other Schemas) Schemas {
	if s == other || s.set == nil {
		return other
	}
	return s.With(slices.Collect(other.All())...)
}
