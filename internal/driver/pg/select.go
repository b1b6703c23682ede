package pg

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/span"
)

// ErrRowTooLarge is the flaw of a row over MaxMessage.
var ErrRowTooLarge = fmt.Errorf("its text is over the limit of %s for a change", limit.Size(MaxMessage))

const selectBuffer = 64 << 10

// Select calls f for each row of a table, in the columns of a schema. A row that could not be read
// as it is comes with its flaw, and is good only for naming it. A row lasts only for the call. After an
// error, the connection is closed. From is the table as SQL, perhaps after ONLY.
func Select(ctx context.Context, conn *pgconn.PgConn, schema span.Schema, from string, f func(row Row, flaw error) error) error {
	columns := schema.Columns()
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = Quote(c.Name)
	}
	sql, charset := "SELECT "+strings.Join(names, ", ")+" FROM "+from, CharsetOf(conn)
	if charset.Raw() { // the statements themselves are converted before the first of them runs
		sql = charset.Setting() + ";" + sql + "; SET client_encoding = UTF8"
	}
	socket := conn.Conn()
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	defer stop()
	err := eachRow(ctx, conn, sql, func(row Row, whole bool) error {
		if !whole {
			return f(row, ErrRowTooLarge)
		}
		return f(row, charset.DecodeRow(row, columns))
	})
	if err != nil {
		_ = socket.Close() // it may be in the middle of the rows
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return err
}

func eachRow(ctx context.Context, conn *pgconn.PgConn, sql string, f func(row Row, whole bool) error) error {
	query, err := (&pgproto3.Query{String: sql}).Encode(nil)
	if err == nil {
		err = conn.SyncConn(ctx)
	}
	if err == nil {
		_, err = conn.Conn().Write(query)
	}
	var row pgproto3.DataRow
	for in := NewReader(conn.Conn(), selectBuffer); err == nil; {
		kind, body, whole, failure := in.Receive()
		switch {
		case failure != nil || kind == 'Z':
			return failure
		case kind == 'D':
			err = row.Decode(body)
			if err == nil {
				err = f(row.Values, whole)
			}
		}
	}
	return err
}
