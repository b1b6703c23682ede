package mysql

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/mapping"
	driver "github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/driver/mysql/binlog"
)

// A decoder gives the values of a table's rows their text forms, whether those come from the binlog or from a query.
type decoder struct {
	texts   *texts
	columns []decodedColumn
}

type decodedColumn struct {
	driver.Type
	family driver.Family
	// charset is "" unless the column has text in another than UTF-8.
	charset string
	isText  bool
	// isUsed means that a flaw in it is the row's.
	isUsed bool
}

// newDecoder is told which columns are used, or with nil that all are.
func newDecoder(texts *texts, s shape, isUsed []bool) decoder {
	d := decoder{texts: texts}
	for i, c := range s.Columns {
		t := c.typ()
		own := decodedColumn{Type: t, family: t.Family(), isText: c.Collation != "" || t.Family() == driver.JSON, isUsed: isUsed == nil || isUsed[i]}
		if charset := charsetOf(c.Collation); !isUTF8(charset) {
			own.charset = charset
		}
		d.columns = append(d.columns, own)
	}
	return d
}

// A rowBuffer holds one row at a time.
type rowBuffer struct {
	sqlrow.Row
	bytes []byte
	// flaw is why a column that is used cannot go into the log. hasFlaws holds for any column.
	flaw     error
	hasFlaws bool
}

func (r *rowBuffer) reset() {
	if cap(r.bytes) > mapping.KeptBuffer || r.bytes == nil {
		r.bytes = make([]byte, 0, 1<<10)
	}
	r.Row, r.bytes, r.flaw, r.hasFlaws = r.Row[:0], r.bytes[:0], nil, false
}

// take returns what has been appended to the row's bytes. Earlier values stay where they are if those have moved.
func (r *rowBuffer) take(appended []byte) []byte {
	value := appended[len(r.bytes):len(appended):len(appended)]
	r.bytes = appended
	return value
}

// add adds the next column's value, whose text is still in its own character set.
func (d *decoder) add(ctx context.Context, r *rowBuffer, value []byte, flaw error) error {
	c := &d.columns[len(r.Row)]
	if c.charset != "" && flaw == nil {
		converted, err := d.texts.appendUTF8(ctx, r.bytes, value, c.charset)
		if err != nil && !errors.Is(err, connector.ErrUnfit) {
			return err
		}
		value, flaw = r.take(converted), err
	}
	if c.isText && flaw == nil && !utf8.Valid(value) {
		flaw = errNotText
	}
	if c.Name == "char" {
		value = value[:len(bytes.TrimRight(value, " "))]
	}
	if flaw != nil {
		value, r.hasFlaws = bytes.ToValidUTF8(value, []byte("\uFFFD")), true
		if c.isUsed {
			r.flaw = cmp.Or(r.flaw, flaw)
		}
	}
	r.Row = append(r.Row, value)
	return nil
}

var wideCommas = map[string]string{"ucs2": "\x00,", "utf16": "\x00,", "utf16le": ",\x00", "utf32": "\x00\x00\x00,"}

// fromCells decodes a row of the binlog. Places has where each of the table's columns is among the map's.
func (d *decoder) fromCells(ctx context.Context, r *rowBuffer, m *binlog.TableMap, places []int, cells [][]byte) error {
	r.reset()
	for i, place := range places {
		c, value := &d.columns[i], cells[place]
		var flaw error
		switch {
		case value == nil:
			r.Row = append(r.Row, nil)
			continue
		case c.family != driver.Text:
			if c.family == driver.Set {
				m.Columns[place].Comma = wideCommas[c.charset]
			}
			appended, err := m.Columns[place].AppendValue(r.bytes, value, &c.Type)
			value = r.take(appended)
			if err != nil {
				flaw = fmt.Errorf("%w: %w", connector.ErrUnfit, err)
			}
		}
		if !c.isText && flaw == nil {
			r.Row = append(r.Row, value)
		} else if err := d.add(ctx, r, value, flaw); err != nil {
			return err
		}
	}
	return nil
}

// fromFields decodes a row that has been selected.
func (d *decoder) fromFields(ctx context.Context, r *rowBuffer, fields []wire.FieldValue) error {
	r.reset()
	for i := range fields {
		if fields[i].Type == wire.FieldValueTypeNull {
			r.Row = append(r.Row, nil)
		} else if err := d.add(ctx, r, r.take(d.columns[i].AppendSelected(r.bytes, &fields[i])), nil); err != nil {
			return err
		}
	}
	return nil
}
