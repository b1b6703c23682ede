package postgres

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/driver/pg"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// PostgreSQL also puts a deleted row into a new index, for as long as a snapshot may see it. So an index that fits all
// of the source's rows can fail here, on one that is gone. It is then noted in logplayer.owed_indexes, and is built after
// a later commit, once that row is out of sight.

// owedIndexes says when a writer next looks at that table. A new writer does so after its first commit.
type owedIndexes struct {
	areNone bool
	tries   int
	due     time.Time
}

const (
	// The first tries come at once, since a short query is all that usually keeps the row in sight.
	triesAtOnce, triesBeforeWarning = 4, 3
	firstPause, longestPause        = 20 * time.Millisecond, time.Hour
)

// mayBeForDeadRow reports whether an index has failed for a row's size, or for the value of its expression.
func mayBeForDeadRow(failure error) bool {
	code := pg.Code(failure)
	return code == codeLimitExceeded || strings.HasPrefix(code, "22")
}

func (t *transaction) oweIndex(table pg.Name, x *pb.PostgresIndex) error {
	t.owed.areNone = false
	_, err := query(t.ctx, t.conn, "INSERT INTO logplayer.owed_indexes VALUES ($1::text::regclass, $2)", table.SQL(), indexID(x))
	return err
}

func indexID(x *pb.PostgresIndex) string { return strconv.FormatUint(uint64(x.GetId()), 10) }

// buildOwedIndexes tries those that are owed, if it is time to. The pause between tries doubles.
func (w *writer) buildOwedIndexes(ctx context.Context, log string) error {
	for !w.owed.areNone && (w.owed.tries < triesAtOnce || time.Now().After(w.owed.due)) {
		if err := retry.Sleep(ctx, time.Until(w.owed.due), nil); err != nil {
			return err
		}
		w.owed.areNone = true
		if err := w.commit(ctx, log, (*transaction).buildOwed); err != nil || w.owed.areNone {
			w.owed = owedIndexes{areNone: err == nil}
			return err
		}
		w.owed.due = time.Now().Add(min(firstPause<<min(w.owed.tries, 20), longestPause))
		w.owed.tries++
	}
	return nil
}

func (t *transaction) buildOwed() error {
	if err := t.send(); err != nil {
		return err
	}
	rows, err := query(t.ctx, t.conn, `WITH owed AS (DELETE FROM logplayer.owed_indexes RETURNING *)
		SELECT DISTINCT nspname, relname, id FROM owed JOIN pg_class c ON c.oid = relation JOIN pg_namespace n ON n.oid = relnamespace`)
	for _, row := range rows {
		table := pg.Name{Schema: string(row[0]), Table: string(row[1])}
		r, err := t.registration(table)
		if err != nil {
			return err
		}
		isOther := func(x *pb.PostgresIndex) bool { return indexID(x) != string(row[2]) }
		indexes := slices.DeleteFunc(r.structure.GetIndexes(), isOther) // the source may have dropped it since
		if err := cmp.Or(t.buildIndexes(table, table, indexes, nil), t.nameIndexes(table, table, indexes)); err != nil {
			return err
		}
	}
	return err
}
