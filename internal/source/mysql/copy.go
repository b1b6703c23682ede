package mysql

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector"
	driver "github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/driver/mysql/binlog"
)

// A copier reads tables for the runner's copies.
type copier struct{ *session }

func (c copier) Fence(ctx context.Context) (offset connector.Offset, err error) {
	err = c.readers.with(ctx, func(conn *server) error {
		end, err := conn.end(ctx)
		offset = c.at.Load().offset(end)
		return err
	})
	return offset, err
}

func (c copier) OpenCopy(ctx context.Context, name string, state connector.TableState, waiting func(string)) (connector.TableCopy, error) {
	at := c.at.Load()
	t := &tableCopy{tableReader: c.newTableReader(c.texts, name, state), readers: c.readers, origin: at.origin}
	err := c.readers.with(ctx, func(conn *server) error {
		t.estimate = conn.estimate(ctx, t.own)
		for backoff := (retry.Backoff{}); ; {
			e, err := conn.begin(ctx)
			if err == nil && e.seen.File == "" {
				e.seen, err = c.readers.beginExact(ctx, conn, []sqlrow.Name{t.own})
			}
			if err != nil || e.seen.Order() >= at.Order() {
				t.floor = e.seen
				return err
			}
			waiting("a transaction that is in the binlog has yet to become visible")
			if err := retry.Sleep(ctx, backoff.Next(), nil); err != nil {
				return err
			}
		}
	})
	return t, err
}

// estimate returns 0 if the server has none.
func (c *server) estimate(ctx context.Context, own sqlrow.Name) (rows uint64) {
	row, err := c.Row(ctx, "SELECT table_rows FROM information_schema.tables WHERE table_schema = "+driver.Literal(own.Schema)+" AND table_name = "+driver.Literal(own.Table))
	if err == nil {
		rows, _ = strconv.ParseUint(row[0], 10, 64)
	}
	return rows
}

// A tableReader reads a table in the shape of its state. It does not check that against the catalog: a migration is in the
// binlog before it shows, and the stream stops the copy before its chunk is appended.
type tableReader struct {
	source    *Source
	texts     *texts
	name      string
	own       sqlrow.Name
	detail    *tableDetail
	placement connector.Placement
	estimate  uint64
}

func (s *Source) newTableReader(texts *texts, name string, state connector.TableState) tableReader {
	d := detailOf(state)
	return tableReader{source: s, texts: texts, name: name, own: s.own(d.Table), detail: d, placement: state.Placement}
}

func (t *tableReader) Estimate() uint64 { return t.estimate }

func (t *tableReader) newOutlet() (*outlet, error) {
	return t.source.newOutlet(t.name, t.detail, t.placement)
}

// each calls f for each row that the table's filter takes, of those that some clauses choose.
func (t *tableReader) each(ctx context.Context, c *server, clauses string, f func(connector.Row) error) error {
	out, err := t.newOutlet()
	if err != nil {
		return err
	}
	var read rowBuffer
	var logged sqlrow.Row
	name, d := func() string { return out.Identify(logged) }, newDecoder(t.texts, t.detail.Shape, out.isUsed)
	return c.Each(ctx, selection(t.own, t.detail.Shape, out.isUsed)+clauses, func(fields []wire.FieldValue) error {
		if err := d.fromFields(ctx, &read, fields); err != nil {
			return err
		}
		isTaken, err := out.where.Takes(read.Row)
		flaw := cmp.Or(read.flaw, err)
		if !isTaken && flaw == nil {
			return nil
		}
		logged = out.hider.Apply(read.Row)
		return f(connector.Row{Put: out.place(out.Put(logged), logged), Flaw: flaw, Name: name})
	})
}

type tableCopy struct {
	tableReader
	readers *pool
	origin  origin
	// floor is a position before which every later snapshot sees all.
	floor binlog.Position
}

// where returns the clause for a range of keys.
func (t *tableCopy) where(r connector.KeyRange) (string, error) {
	out, err := t.newOutlet()
	s, conditions := t.detail.Shape, []string{"TRUE"}
	compare := func(operator string, key []byte) (condition string) {
		var values sqlrow.Row
		if err == nil {
			values, err = out.Encoder.ParseKey(key)
		}
		if err == nil {
			condition, err = s.comparison(s.places(s.Key), operator, values)
		}
		return condition
	}
	if r.After != nil {
		conditions = append(conditions, compare(">", r.After))
	}
	if r.Through != nil {
		conditions = append(conditions, compare("<=", r.Through))
	}
	return " WHERE " + strings.Join(conditions, " AND "), err // it never lists keys, which only follow a partial put
}

func (t *tableCopy) KeyAt(ctx context.Context, after []byte, n int) (key []byte, err error) {
	where, err := t.where(connector.KeyRange{After: after})
	if err != nil {
		return nil, err
	}
	out, _ := t.newOutlet() // which has just worked
	s := t.detail.Shape
	isKey := make([]bool, len(s.Columns))
	for _, place := range s.places(s.Key) {
		isKey[place] = true
	}
	var read rowBuffer
	d := newDecoder(t.texts, s, nil)
	err = t.readers.with(ctx, func(c *server) error {
		return c.Each(ctx, fmt.Sprintf("%s%s%s LIMIT %d, 1", selection(t.own, s, isKey), where, s.order(), n-1), func(fields []wire.FieldValue) error {
			if err := d.fromFields(ctx, &read, fields); err != nil {
				return err
			}
			logged := out.hider.Apply(read.Row)
			key = append([]byte{}, out.Key(logged)...)
			if read.flaw != nil {
				return fmt.Errorf("the key of %s: %w", out.Identify(logged), read.flaw)
			}
			return nil
		})
	})
	return key, err
}

// Read may say that its snapshot has not seen a transaction when it has. The runner then leaves those rows to the stream,
// which has brought them. That would not do for a table with no key.
func (t *tableCopy) Read(ctx context.Context, r connector.KeyRange, f func(connector.Row) error) (connector.Visibility, error) {
	var e extent
	where, err := t.where(r)
	if err != nil {
		return nil, err
	}
	err = t.readers.with(ctx, func(c *server) (err error) {
		if t.detail.Shape.Key == nil {
			e.seen, err = t.readers.beginExact(ctx, c, []sqlrow.Name{t.own})
		} else {
			e, err = c.begin(ctx)
		}
		if err != nil {
			return err
		}
		return t.each(ctx, c, where+t.detail.Shape.order(), f)
	})
	if e.seen.File == "" {
		e.seen = t.floor
	}
	seen := t.origin.offset(e.seen)
	return func(id uint64) bool { return connector.Offset(id) < seen }, err
}
