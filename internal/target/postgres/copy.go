package postgres

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/logplayer/logplayer/internal/driver/pg"
)

// copy runs a COPY. Nothing may be queued.
func (t *transaction) copy(table *table, rows []pg.Row) error {
	statement, data := table.copy, io.Reader(&copyText{rows: rows, columns: table.written})
	if t.encodeBinary(table, rows) {
		statement, data = statement+" (FORMAT binary)", bytes.NewReader(t.scratch)
	}
	_, err := t.conn.CopyFrom(t.ctx, data, statement)
	return err
}

// encodeBinary puts the rows into scratch in COPY's binary format, unless a column or a value needs the text.
func (t *transaction) encodeBinary(table *table, rows []pg.Row) bool {
	const header, null, trailer = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00", "\xff\xff\xff\xff", "\xff\xff"
	encoders := make([]pg.BinaryEncoder, len(table.written))
	for i, c := range table.written {
		encoders[i] = table.columns[c].binaryEncoder()
		if encoders[i] == nil {
			return false
		}
	}
	b, ok := append(t.scratch[:0], header...), false
	for _, row := range rows {
		b = binary.BigEndian.AppendUint16(b, uint16(len(encoders)))
		for i, c := range table.written {
			b = append(b, null...)
			if row[c] == nil {
				continue
			}
			start := len(b)
			b, ok = encoders[i](b, row[c])
			if !ok {
				return false
			}
			binary.BigEndian.PutUint32(b[start-len(null):], uint32(len(b)-start))
		}
	}
	t.scratch = append(b, trailer...)
	return true
}

// binaryEncoder returns nil for a column whose type has none. An enum is sent as its label.
func (c *column) binaryEncoder() pg.BinaryEncoder {
	if c.Category == "E" {
		return pg.BinaryEncoders["text"]
	}
	return pg.BinaryEncoders[c.Base]
}

// A copyText writes rows only as they are read, so that the server is at work on the first meanwhile.
type copyText struct {
	rows    []pg.Row
	columns []int
	ready   bytes.Buffer
}

func (c *copyText) Read(p []byte) (int, error) {
	for ; c.ready.Len() < len(p) && len(c.rows) > 0; c.rows = c.rows[1:] {
		b := c.ready.AvailableBuffer()
		for _, column := range c.columns {
			b = append(appendCopyField(b, c.rows[0][column]), '\t')
		}
		b[len(b)-1] = '\n'
		c.ready.Write(b)
	}
	return c.ready.Read(p)
}

var copyEscapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

func appendCopyField(b, text []byte) []byte {
	if text == nil {
		return append(b, `\N`...)
	}
	start := 0
	for i, c := range text {
		if escape := copyEscapes[c]; escape != 0 {
			b, start = append(append(b, text[start:i]...), '\\', escape), i+1
		}
	}
	return append(b, text[start:]...)
}
