package postgres

import (
	"bytes"
	"encoding/binary"

	"github.com/logplayer/logplayer/internal/driver/pg"
)

// queueCopy has a COPY run while the next rows are decoded. The pipeline's next send waits for it.
func (t *transaction) queueCopy(table *table, rows []pg.Row) {
	data, isBinary := appendBinary(t.copyBuffers[0][:0], table, rows)
	if t.send() != nil {
		return
	}
	if !isBinary {
		_ = t.keepError(table, t.copyAsText(table, rows)) // the error is kept
		return
	}
	t.copyBuffers[0], t.copyBuffers[1] = t.copyBuffers[1], data
	t.runBeside(func() error { return tableError(table.name, t.copyBinary(table, data)) })
}

// copy runs a COPY. Nothing may be queued.
func (t *transaction) copy(table *table, rows []pg.Row) error {
	data, isBinary := appendBinary(t.copyBuffers[0][:0], table, rows)
	if !isBinary {
		return t.copyAsText(table, rows)
	}
	t.copyBuffers[0] = data
	return t.copyBinary(table, data)
}

func (t *transaction) copyAsText(table *table, rows []pg.Row) error {
	_, err := t.conn.CopyFrom(t.ctx, &copyText{rows: rows, columns: table.written}, table.copy)
	return err
}

func (t *transaction) copyBinary(table *table, data []byte) error {
	_, err := t.conn.CopyFrom(t.ctx, bytes.NewReader(data), table.copy+" (FORMAT binary)")
	return err
}

// appendBinary appends the rows in COPY's binary format, unless a column or a value needs the text.
func appendBinary(b []byte, table *table, rows []pg.Row) (_ []byte, ok bool) {
	const header, null, trailer = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00", "\xff\xff\xff\xff", "\xff\xff"
	encoders := make([]pg.BinaryEncoder, len(table.written))
	for i, c := range table.written {
		encoders[i] = table.columns[c].binaryEncoder()
		if encoders[i] == nil {
			return nil, false
		}
	}
	b = append(b, header...)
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
				return nil, false
			}
			binary.BigEndian.PutUint32(b[start-len(null):], uint32(len(b)-start))
		}
	}
	return append(b, trailer...), true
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
