package postgres

import (
	"bytes"

	"github.com/logplayer/logplayer/internal/driver/pg"
)

// copy runs a COPY. Nothing may be queued.
func (t *transaction) copy(table *table, rows []pg.Row) error {
	_, err := t.conn.CopyFrom(t.ctx, &copyText{rows: rows, columns: table.written}, table.copy)
	return err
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
