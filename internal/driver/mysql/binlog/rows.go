package binlog

import (
	"fmt"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/logplayer/logplayer/internal/driver/mysql"
)

// A TableMap describes the rows that follow it.
type TableMap struct {
	Database, Table string
	// Columns are nil if one has a type that this release cannot read.
	Columns []Column
}

// A Column says how a cell is stored.
type Column struct {
	// Name is empty unless binlog_row_metadata was FULL.
	Name string
	// Labels are an enum's or a set's, in its character set.
	Labels []string
	// Comma parts a set's labels. The caller sets it if that is not one byte in the character set.
	Comma string

	code byte
	// A cell has size bytes, or starts with its size in prefix bytes.
	size, prefix uint64
	// digits are a decimal's or a bit field's, and scale those after the point.
	digits, scale int
}

// TableID returns the number by which rows name their map.
func (e Event) TableID() uint64 { return littleEndian(e.Body[:min(len(e.Body), 6)]) }

// IsTableMap reports whether TableMap can read the event.
func (e Event) IsTableMap() bool { return e.Kind == replication.TABLE_MAP_EVENT }

// TableMap decodes the event.
func (e Event) TableMap() (*TableMap, error) {
	c, m := cursor{rest: e.Body}, new(TableMap)
	c.take(8)
	for _, name := range []*string{&m.Database, &m.Table} {
		*name = string(c.take(c.number(1)))
		c.take(1)
	}
	codes := c.take(c.packed())
	meta := cursor{rest: c.take(c.packed())}
	c.take(uint64(len(codes)+7) / 8) // which may be null
	columns := make([]Column, len(codes))
	for i, code := range codes {
		if !columns[i].readLayout(code, &meta) {
			return m, nil
		}
	}
	const namesField, setsField, enumsField = 4, 5, 6
	for len(c.rest) > 0 {
		field, value := c.number(1), cursor{rest: c.take(c.packed())}
		for i := range columns {
			switch column := &columns[i]; {
			case field == namesField:
				column.Name = string(value.take(value.packed()))
			case field == setsField && column.code == wire.MYSQL_TYPE_SET, field == enumsField && column.code == wire.MYSQL_TYPE_ENUM:
				for n := value.packed(); n > 0 && !value.isShort; n-- {
					column.Labels = append(column.Labels, string(value.take(value.packed())))
				}
			}
		}
	}
	if c.isShort || meta.isShort {
		return nil, errMalformed
	}
	m.Columns = columns
	return m, nil
}

var fixedSizes = map[byte]uint64{
	wire.MYSQL_TYPE_TINY: 1, wire.MYSQL_TYPE_SHORT: 2, wire.MYSQL_TYPE_INT24: 3, wire.MYSQL_TYPE_LONG: 4, wire.MYSQL_TYPE_LONGLONG: 8,
	wire.MYSQL_TYPE_YEAR: 1, wire.MYSQL_TYPE_DATE: 3, wire.MYSQL_TYPE_FLOAT: 4, wire.MYSQL_TYPE_DOUBLE: 8,
	wire.MYSQL_TYPE_TIMESTAMP2: 4, wire.MYSQL_TYPE_DATETIME2: 5, wire.MYSQL_TYPE_TIME2: 3,
}

func (c *Column) readLayout(code byte, meta *cursor) (isKnown bool) {
	c.code = code
	c.size, isKnown = fixedSizes[code]
	switch code {
	case wire.MYSQL_TYPE_FLOAT, wire.MYSQL_TYPE_DOUBLE:
		meta.take(1)
	case wire.MYSQL_TYPE_TIMESTAMP2, wire.MYSQL_TYPE_DATETIME2, wire.MYSQL_TYPE_TIME2:
		c.scale = int(meta.number(1))
		c.size += uint64(c.scale+1) / 2
		return c.scale <= 6
	case wire.MYSQL_TYPE_NEWDECIMAL:
		c.digits, c.scale = int(meta.number(1)), int(meta.number(1))
		c.size = uint64(decimalSize(c.digits, c.scale))
		return c.size > 0
	case wire.MYSQL_TYPE_BIT:
		c.digits = int(meta.number(1) + 8*meta.number(1))
		c.size = uint64(c.digits+7) / 8
		return true
	case wire.MYSQL_TYPE_BLOB, wire.MYSQL_TYPE_GEOMETRY, wire.MYSQL_TYPE_JSON, wire.MYSQL_TYPE_VECTOR:
		c.prefix = meta.number(1)
		return c.prefix > 0
	case wire.MYSQL_TYPE_VARCHAR:
		c.prefix = prefixFor(meta.number(2))
		return true
	case wire.MYSQL_TYPE_STRING:
		own, size := meta.number(1), meta.number(1)
		if own == uint64(wire.MYSQL_TYPE_ENUM) || own == uint64(wire.MYSQL_TYPE_SET) {
			c.code, c.size = byte(own), size
		} else {
			c.prefix = prefixFor(size | (own&0x30^0x30)<<4) // two more bits of its size are hidden in its type
		}
		return true
	}
	return isKnown
}

func prefixFor(maxBytes uint64) uint64 {
	if maxBytes > 255 {
		return 2
	}
	return 1
}

var integerSizes = map[string]uint64{"tinyint": 1, "smallint": 2, "mediumint": 3, "int": 4, "bigint": 8}

// Holds reports whether the column's cells can be values of a type.
func (c *Column) Holds(t mysql.Type) bool {
	switch family := t.Family(); c.code {
	case wire.MYSQL_TYPE_TINY, wire.MYSQL_TYPE_SHORT, wire.MYSQL_TYPE_INT24, wire.MYSQL_TYPE_LONG, wire.MYSQL_TYPE_LONGLONG:
		return integerSizes[t.Name] == c.size
	case wire.MYSQL_TYPE_NEWDECIMAL:
		return family == mysql.Decimal && t.Size == c.digits && t.Scale == c.scale
	case wire.MYSQL_TYPE_BIT:
		return family == mysql.Bit && t.Size == c.digits
	case wire.MYSQL_TYPE_STRING, wire.MYSQL_TYPE_VARCHAR, wire.MYSQL_TYPE_BLOB, wire.MYSQL_TYPE_VECTOR:
		return family == mysql.Text || family == mysql.Binary || family == mysql.UUID || family == mysql.Inet
	case wire.MYSQL_TYPE_TIMESTAMP2, wire.MYSQL_TYPE_DATETIME2, wire.MYSQL_TYPE_TIME2:
		return family == ownFamilies[c.code] && t.Size == c.scale
	default:
		return family == ownFamilies[c.code]
	}
}

var ownFamilies = map[byte]mysql.Family{
	wire.MYSQL_TYPE_YEAR: mysql.Year, wire.MYSQL_TYPE_DATE: mysql.Date, wire.MYSQL_TYPE_FLOAT: mysql.Float, wire.MYSQL_TYPE_DOUBLE: mysql.Double,
	wire.MYSQL_TYPE_TIMESTAMP2: mysql.Timestamp, wire.MYSQL_TYPE_DATETIME2: mysql.DateTime, wire.MYSQL_TYPE_TIME2: mysql.Time,
	wire.MYSQL_TYPE_GEOMETRY: mysql.Geometry, wire.MYSQL_TYPE_JSON: mysql.JSON, wire.MYSQL_TYPE_ENUM: mysql.Enum, wire.MYSQL_TYPE_SET: mysql.Set,
}

// Rows are the changes of one event, which are all inserts, all updates or all deletes.
type Rows struct {
	HasOld, HasNew bool
	// IsWhole means that each row has all of its columns, and each of those its whole value.
	IsWhole bool
	// Cascades is false if the session had foreign_key_checks off.
	Cascades bool

	columns uint64
	data    cursor
}

type rowsKind struct{ hasOld, hasNew, hasExtra, isPacked bool }

var rowsKinds = [256]*rowsKind{
	replication.WRITE_ROWS_EVENTv1: {hasNew: true}, replication.UPDATE_ROWS_EVENTv1: {hasOld: true, hasNew: true}, replication.DELETE_ROWS_EVENTv1: {hasOld: true},
	replication.WRITE_ROWS_EVENTv2:                      {hasNew: true, hasExtra: true},
	replication.UPDATE_ROWS_EVENTv2:                     {hasOld: true, hasNew: true, hasExtra: true},
	replication.DELETE_ROWS_EVENTv2:                     {hasOld: true, hasExtra: true},
	replication.PARTIAL_UPDATE_ROWS_EVENT:               {hasOld: true, hasNew: true, hasExtra: true},
	replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1:  {hasNew: true, isPacked: true},
	replication.MARIADB_UPDATE_ROWS_COMPRESSED_EVENT_V1: {hasOld: true, hasNew: true, isPacked: true},
	replication.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1: {hasOld: true, isPacked: true},
}

// HasRows reports whether Rows can read the event.
func (e Event) HasRows() bool { return rowsKinds[e.Kind] != nil }

// Rows decodes the start of the event.
func (e Event) Rows() (r Rows, err error) {
	const noForeignKeyChecks = 2
	kind, c := rowsKinds[e.Kind], cursor{rest: e.Body}
	c.take(6)
	r = Rows{HasOld: kind.hasOld, HasNew: kind.hasNew, IsWhole: e.Kind != replication.PARTIAL_UPDATE_ROWS_EVENT, Cascades: c.number(2)&noForeignKeyChecks == 0}
	if kind.hasExtra {
		c.take(c.number(2) - 2)
	}
	r.columns = c.packed()
	for _, has := range [...]bool{r.HasOld, r.HasNew} {
		if !has {
			continue
		}
		for i, present := range c.take((r.columns + 7) / 8) {
			wanted := byte(1<<min(r.columns-8*uint64(i), 8) - 1)
			r.IsWhole = r.IsWhole && present&wanted == wanted
		}
	}
	if c.isShort || r.columns == 0 {
		return r, errMalformed
	}
	if kind.isPacked {
		c.rest, err = unpack(c.rest)
	}
	r.data = c
	return r, err
}

// HasMore reports whether another change follows.
func (r *Rows) HasMore() bool { return len(r.data.rest) > 0 }

// Read cuts the next row into a cell for each column, or nil for NULL. The rows must be whole. An update's old row comes first.
func (r *Rows) Read(m *TableMap, cells [][]byte) ([][]byte, error) {
	nulls := r.data.take((r.columns + 7) / 8)
	if r.data.isShort || r.columns != uint64(len(m.Columns)) {
		return nil, fmt.Errorf("%w for %s.%s", errMalformed, m.Database, m.Table)
	}
	cells = cells[:0]
	for i := range m.Columns {
		var cell []byte
		if c := &m.Columns[i]; nulls[i/8]&(1<<(i%8)) == 0 {
			cell = r.data.take(c.size + r.data.number(c.prefix))
		}
		cells = append(cells, cell)
	}
	if r.data.isShort {
		return nil, fmt.Errorf("%w for %s.%s", errMalformed, m.Database, m.Table)
	}
	return cells, nil
}
