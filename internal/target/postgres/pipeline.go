package postgres

import (
	"cmp"
	"context"
	"encoding/binary"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/logplayer/logplayer/internal/driver/pg"
)

// A pipeline holds the statements of one transaction until it has to send them. After its first
// error it does nothing more.
type pipeline struct {
	*writer
	ctx    context.Context
	queued pgconn.Batch
	about  []*table // for each queued statement, its table or nil
	bytes  int
	err    error
	// copying gives the outcome of a COPY that is under way, and is otherwise nil. It comes before all that is queued.
	copying chan error
	// affected is how many rows the last statement that ran has changed.
	affected int64
}

const (
	pipelineBytes = 1 << 20
	// statementBytes is about what a statement takes besides its values.
	statementBytes = 64
)

// queue adds a statement whose values are in their text form.
func (p *pipeline) queue(about *table, sql string, values [][]byte) {
	p.queueAs(about, sql, values, nil)
}

// prepare returns the name of a statement. A new one is prepared after all that is queued has run.
func (p *pipeline) prepare(about *table, sql string) string {
	name, ok := p.prepared[sql]
	if !ok && p.send() == nil {
		name = "s" + strconv.Itoa(len(p.prepared))
		if _, err := p.conn.Prepare(p.ctx, name, sql, nil); p.keepError(about, err) == nil {
			p.prepared[sql] = name
		}
	}
	return name
}

func (p *pipeline) queueAs(about *table, sql string, values [][]byte, formats []int16) {
	name := p.prepare(about, sql)
	if p.err != nil {
		return
	}
	p.queued.ExecPrepared(name, values, formats, nil)
	p.about, p.bytes = append(p.about, about), p.bytes+statementBytes
	for _, value := range values {
		p.bytes += len(value)
	}
	if p.bytes > pipelineBytes {
		_ = p.send() // the error is kept
	}
}

// queueEach adds a statement once for each row.
func (p *pipeline) queueEach(about *table, s statement, rows []pg.Row) {
	values := make([][]byte, len(s.columns))
	for _, row := range rows {
		for i, c := range s.columns {
			values[i] = row[c]
		}
		p.queue(about, s.forOne, values)
	}
}

// queueAll adds a statement once for all the rows, with an array for each column.
func (p *pipeline) queueAll(about *table, s statement, rows []pg.Row) {
	// Up to here, making arrays costs the server more than it saves.
	const few = 2
	if len(rows) <= few {
		p.queueEach(about, s, rows)
		return
	}
	p.queueAs(about, s.forMany, p.arrays(s, rows), binaryFormat)
}

var binaryFormat = []int16{pgtype.BinaryFormatCode}

// arrays returns a text[] in binary form for each column of a statement. They last until the next call.
func (p *pipeline) arrays(s statement, rows []pg.Row) [][]byte {
	const dimensions, hasNulls, lowerBound, null = 1, 1, 1, 1<<32 - 1
	arrays, b := make([][]byte, len(s.columns)), p.scratch[:0]
	for i, c := range s.columns {
		start := len(b)
		for _, word := range [...]uint32{dimensions, hasNulls, pgtype.TextOID, uint32(len(rows)), lowerBound} {
			b = binary.BigEndian.AppendUint32(b, word)
		}
		for _, row := range rows {
			if row[c] == nil {
				b = binary.BigEndian.AppendUint32(b, null)
			} else {
				b = append(binary.BigEndian.AppendUint32(b, uint32(len(row[c]))), row[c]...)
			}
		}
		arrays[i] = b[start:]
	}
	p.scratch = b
	return arrays
}

// send runs what is queued, and returns the pipeline's error.
func (p *pipeline) send() error {
	if p.copying != nil {
		p.err, p.copying = cmp.Or(<-p.copying, p.err), nil
	}
	if p.err != nil || len(p.about) == 0 {
		return p.err
	}
	results, done := p.conn.ExecBatch(p.ctx, &p.queued), 0
	for results.NextResult() {
		if tag, err := results.ResultReader().Close(); err == nil {
			done, p.affected = done+1, tag.RowsAffected()
		}
	}
	last := p.about[min(done, len(p.about)-1)]
	p.queued, p.about, p.bytes = pgconn.Batch{}, p.about[:0], 0
	return p.keepError(last, results.Close())
}

// keepError records a statement's error as the pipeline's. Only one about a table can be a rejection.
func (p *pipeline) keepError(about *table, err error) error {
	if about == nil {
		p.err = pg.Plain(err)
	} else {
		p.err = tableError(about.name, err)
	}
	return p.err
}
