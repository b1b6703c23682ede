package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// unfitIfData marks an error of a read that another try would meet again, at the same row.
func unfitIfData(err error) error {
	if strings.HasPrefix(pg.Code(err), dataException) {
		return fmt.Errorf("%w: %w", connector.ErrUnfit, pg.Plain(err))
	}
	return pg.Plain(err)
}

// eachRow reads the rows of a table t that meet a condition, within a transaction. After an error, the connection is closed.
func (c *catalog) eachRow(ctx context.Context, m *projection, table, where, order string, f func(connector.Row) error) error {
	where, err := c.convertibleRows(ctx, table, where, func(place string) error {
		name := func() string { return "the row at " + place }
		return f(connector.Row{Put: m.Put(make(pg.Row, m.Width())), Flaw: errUnconvertible, Name: name})
	})
	if err != nil {
		return err
	}
	var current pg.Row
	name := func() string { return m.Identify(current) }
	return pg.Select(ctx, c.conn.PgConn(), m.read.Schema, table+" t WHERE "+where+order, func(row pg.Row, flaw error) error {
		m.read.convertMoney(row)
		isTaken, err := m.where.Takes(row)
		flaw = cmp.Or(flaw, err)
		if !isTaken && flaw == nil {
			return nil
		}
		current = m.apply(row)
		return f(connector.Row{Put: m.Put(current), Flaw: flaw, Name: name})
	})
}

var errUnconvertible = errors.New("it has bytes that the server cannot convert to UTF-8")

// convertibleRows narrows a condition, to leave out the rows that would make the server fail the whole query. It tells
// where each of those lies.
func (c *catalog) convertibleRows(ctx context.Context, table, where string, leaveOut func(place string) error) (string, error) {
	if !pg.CharsetOf(c.conn.PgConn()).MayFail() {
		return where, nil
	}
	const place, found = "'ctid ' || t.ctid || ' of ' || t.tableoid::regclass", "'logplayer.unconvertible'"
	err := c.exec(ctx, "DO "+pg.Literal(`DECLARE r record; places text[] := '{}'; BEGIN
		FOR r IN SELECT `+place+` AS place, ROW(t.*)::text AS content FROM `+table+` t WHERE `+where+` LOOP
			BEGIN PERFORM convert_to(r.content, 'UTF8'); EXCEPTION WHEN data_exception THEN places := places || r.place; END;
		END LOOP;
		PERFORM set_config(`+found+`, places::text, true); END`))
	var places []string
	if err == nil {
		err = c.queryJSON(ctx, &places, "SELECT to_json(current_setting("+found+")::text[])")
	}
	for i := 0; err == nil && i < len(places); i++ {
		err = leaveOut(places[i])
	}
	return where + " AND " + place + " NOT IN (SELECT unnest(current_setting(" + found + ")::text[]))", err
}
