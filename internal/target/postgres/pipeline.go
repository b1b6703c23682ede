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
	// running gives the outcome of statements that are under way, and is otherwise nil. They come before all that is queued.
	running chan error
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
	if run := p.take(); run != nil {
		p.err = run()
	}
	return p.err
}

// start is send, but lets the server work while the next rows are decoded. The next send or start waits for it.
func (p *pipeline) start() {
	if run := p.take(); run != nil {
		p.runBeside(run)
	}
}

func (p *pipeline) runBeside(run func() error) {
	done := make(chan error, 1)
	p.running = done
	go func() { done <- run() }()
}

// take waits for what is under way, and returns a function that runs what is queued, or nil if nothing is to be run.
func (p *pipeline) take() (run func() error) {
	if p.running != nil {
		p.err, p.running = cmp.Or(<-p.running, p.err), nil
	}
	if p.err != nil || len(p.about) == 0 {
		return nil
	}
	queued, about := p.queued, p.about
	p.queued, p.about, p.bytes = pgconn.Batch{}, nil, 0
	return func() error {
		results, done := p.conn.ExecBatch(p.ctx, &queued), 0
		for results.NextResult() {
			if tag, err := results.ResultReader().Close(); err == nil {
				done, p.affected = done+1, tag.RowsAffected()
			}
		}
		return errorAbout(about[min(done, len(about)-1)], results.Close())
	}
}

// keepError records a statement's error as the pipeline's.
func (p *pipeline) keepError(about *table, err error) error {
	p.err = errorAbout(about, err)
	return p.err
}

// errorAbout takes the table of a statement, or nil. Only an error about a table can be a rejection.
func errorAbout(about *table, err error) error {
	if about == nil {
		return pg.Plain(err)
	}
	return tableError(about.name, err)
}
