package delta

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/logplayer/logplayer/span"
)

// reachedPrefix, a log's name in quotes and a table's name make the id of the catalog's txn action for that table.
const reachedPrefix = secondPrefix + "reached/"

// reached returns what the catalog has for each table of a log, or of anyLog, by the table's name.
func (s *snapshot) reached(log string) map[string]uint64 {
	indexes := map[string]uint64{}
	for app, t := range s.txns {
		rest, isOfTable := strings.CutPrefix(app, reachedPrefix)
		if quoted, err := strconv.QuotedPrefix(rest); isOfTable && err == nil && (log == anyLog || quoted == strconv.Quote(log)) {
			indexes[rest[len(quoted):]] = uint64(t.Version)
		}
	}
	return indexes
}

func reachedAction(log, table string, index uint64) action {
	return action{Txn: &txn{reachedPrefix + strconv.Quote(log) + table, int64(index), time.Now().UnixMilli()}}
}

// readCatalog returns reached for a log and for all logs, if the lake is at a position.
func (l *Lake) readCatalog(ctx context.Context, log string, at span.Position) (own, all map[string]uint64, err error) {
	err = l.catalog.withTable(ctx, func(t *table) error {
		if err := t.refresh(ctx); err != nil {
			return err
		}
		own, all = t.reached(log), t.reached(anyLog)
		return t.checkPosition(log, at)
	})
	return own, all, err
}

// updateCatalog moves the lake from a position to another, which may be the same, and commits more actions with that.
func (l *Lake) updateCatalog(ctx context.Context, log string, from, to span.Position, more func(*table) []action) error {
	err := l.catalog.withTable(ctx, func(t *table) error {
		return t.commit(ctx, "STREAMING UPDATE", func() ([]action, error) {
			actions := append(t.positionActions(log, to), more(t)...)
			if t.definition == nil {
				actions = append(newDefinition().changesSince(nil), actions...)
			}
			return actions, t.checkPosition(log, from)
		})
	})
	if err == nil {
		l.catalog.committed.Ring()
	}
	return err
}
