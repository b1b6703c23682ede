package postgres

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/row/kv"
	"github.com/logplayer/logplayer/internal/row/textrow"
	"github.com/logplayer/logplayer/span"
)

// Mutations with no schema go to a table of these columns.
var (
	keyValueColumns = []span.Column{{Name: "key", PostgresType: "bytea", PostgresModifier: -1}, {Name: "value", PostgresType: "jsonb", PostgresModifier: -1}}
	keyValueKey     = []string{"key"}
)

// isKeyValue reports whether the table has those columns.
func (t *table) isKeyValue() bool {
	return t.id.schema == 0 || t.records != nil && !t.records.HasKey()
}

func (t *table) keyValueRow(a *textrow.Arena, log string, e span.Entry, m span.Mutation) (_ pg.Row, err error) {
	key := kv.Key(log, e, m)
	if key == nil {
		return nil, errors.New("it has no key, which a table with no schema needs")
	}
	row := a.Row(len(keyValueColumns))
	row[0] = a.Bytes(key)
	if m.Op() == span.OpPut && t.records != nil {
		row[1], err = t.records.AsJSON(a, m.Value())
		return row, err
	}
	if m.Op() == span.OpPut {
		row[1] = m.Value()
		if len(row[1]) == 0 {
			return nil, errors.New("its value is empty, which jsonb cannot hold")
		}
	}
	return row, nil
}

// sums are the adds of a batch, one for each key.
type sums struct {
	list  []sum
	byKey map[string]int
}

// A sum keeps the lowest and highest that its total has been, since an overflow on the way is an error too.
type sum struct {
	key              []byte
	total, low, high int64
}

func (s *sums) has(row pg.Row) bool {
	_, ok := s.byKey[string(row[0])]
	return ok
}

// add returns false if the total would overflow.
func (s *sums) add(row pg.Row, delta int64) bool {
	at, ok := s.byKey[string(row[0])]
	if !ok {
		if s.byKey == nil {
			s.byKey = map[string]int{}
		}
		s.byKey[string(row[0])], s.list = len(s.list), append(s.list, sum{row[0], delta, delta, delta})
		return true
	}
	old := s.list[at]
	total := old.total + delta
	if (total > old.total) != (delta > 0) {
		return false
	}
	s.list[at] = sum{old.key, total, min(old.low, total), max(old.high, total)}
	return true
}

// rows returns key, total, low and high for each sum.
func (s *sums) rows() (rows []pg.Row) {
	digits := func(n int64) []byte { return strconv.AppendInt(nil, n, 10) }
	for _, sum := range s.list {
		rows = append(rows, pg.Row{sum.key, digits(sum.total), digits(sum.low), digits(sum.high)})
	}
	return rows
}

// addStatements returns one that fails for sums that kv.Add would refuse, and one that adds them.
func (t *table) addStatements() (check, add statement) {
	check = forRows([]int{0, 2, 3}, func(rows string) string {
		return fmt.Sprintf(`SELECT logplayer.fail('%s', format('cannot add to key %%L, which holds %%L: that is not a 64-bit integer, or the sum overflows',
				left(encode(u.c0::bytea, 'escape'), 80), left(old.value, 40)))
			FROM %s, LATERAL (SELECT t.value::text FROM %s t WHERE t.key = u.c0::bytea OFFSET 0) old
			WHERE CASE WHEN old.value ~ '^-?[0-9]{1,19}$' THEN least(u.c2::numeric, 0) + old.value::numeric < %d
				OR greatest(u.c3::numeric, 0) + old.value::numeric > %d ELSE true END`, codeBadData, rows, t.only(), int64(math.MinInt64), int64(math.MaxInt64))
	})
	add = forRows([]int{0, 1}, func(rows string) string {
		return fmt.Sprintf(`INSERT INTO %s AS t (key, value) SELECT u.c0::bytea, u.c1::jsonb FROM %s
			ON CONFLICT (key) DO UPDATE SET value = to_jsonb(t.value::numeric + excluded.value::numeric)`, t.name.SQL(), rows)
	})
	return check, add
}
