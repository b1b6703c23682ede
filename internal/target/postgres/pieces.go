package postgres

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// assemble keeps a piece of a value, and reports false unless that completes its mutation.
func (t *transaction) assemble(m span.Mutation, piece span.Piece) (whole span.Mutation, isWhole bool, err error) {
	if piece.Last && piece.Offset == 0 {
		return m, true, nil
	}
	slot := texts(t.log, m.Op().String())
	const discard = "DELETE FROM logplayer.pieces WHERE log = $1 AND op = $2"
	if piece.Offset == 0 {
		t.queue(nil, discard, slot)
	}
	if !piece.Last {
		values := slices.Concat(slot, [][]byte{strconv.AppendUint(nil, uint64(piece.Offset), 10), m.Value()})
		t.queueAs(nil, "INSERT INTO logplayer.pieces VALUES ($1, $2, $3, $4) ON CONFLICT (log, op, place) DO UPDATE SET bytes = $4", values,
			[]int16{pgtype.TextFormatCode, pgtype.TextFormatCode, pgtype.TextFormatCode, pgtype.BinaryFormatCode})
		return whole, false, t.err
	}
	if err := t.send(); err != nil {
		return whole, false, err
	}
	value := make([]byte, 0, int(piece.Offset)+len(m.Value()))
	rows := t.conn.ExecParams(t.ctx, "WITH taken AS ("+discard+" RETURNING *) SELECT bytes FROM taken ORDER BY place", slot, nil, nil, binaryFormat)
	for rows.NextRow() {
		value = append(value, rows.Values()[0]...)
	}
	if _, err := rows.Close(); err != nil {
		return whole, false, pg.Plain(err)
	}
	if len(value) != int(piece.Offset) {
		return whole, false, shard.Reject(fmt.Errorf("table %q: the earlier pieces of its large row were skipped", m.Table()))
	}
	return m.WithValue(append(value, m.Value()...)), true, nil
}
