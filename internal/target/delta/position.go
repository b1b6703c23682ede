package delta

import (
	"slices"
	"strings"
	"time"

	"github.com/logplayer/logplayer/span"
)

// A position is stored as four txn actions, one for each of its numbers. A fifth, the fence, holds the table
// version in which they were last written.
const (
	appPrefix    = "logplayer/"
	formatPrefix = appPrefix + "v1/"
	// secondPrefix is for what a release that knows only format 1 must not write beside.
	secondPrefix = appPrefix + "v2/"
	fencePrefix  = formatPrefix + "version/"
	indexPrefix  = formatPrefix + "index/"
	// compactionFence holds the table version of the last compaction. It fences compactions as a log's fence does
	// appends.
	compactionFence = formatPrefix + "compaction"
)

var partPrefixes = [...]string{formatPrefix + "log/", formatPrefix + "timeline/", indexPrefix, formatPrefix + "selector/"}

func isFence(app string) bool { return strings.HasPrefix(app, fencePrefix) || app == compactionFence }

// txnVersion returns the version in an application's txn action, or none if it has no such action.
func (s *snapshot) txnVersion(app string, none int64) int64 {
	if t := s.txns[app]; t != nil {
		return t.Version
	}
	return none
}

// storedPosition returns the position in the txn actions, which a RESTORE may have made wrong.
func (s *snapshot) storedPosition(log string) span.Position {
	part := func(i int) uint64 { return uint64(s.txnVersion(partPrefixes[i]+log, 0)) }
	return span.NewPosition(part(0), part(1), part(2), part(3))
}

// logs returns the names of the logs that have written to the table.
func (s *snapshot) logs() (names []string) {
	for app := range s.txns {
		if log, ok := strings.CutPrefix(app, fencePrefix); ok {
			names = append(names, log)
		}
	}
	return names
}

// logsBesides returns the other logs that have a position in the table, in order.
func (s *snapshot) logsBesides(log string) []string {
	others := slices.DeleteFunc(s.logs(), func(other string) bool { return other == log || s.storedPosition(other).IsEmpty() })
	slices.Sort(others)
	return others
}

// positionActions returns the actions that store a position in the next version.
func (s *snapshot) positionActions(log string, to span.Position) []action {
	actions := []action{s.fenceAction(fencePrefix + log)}
	for i, part := range [...]uint64{to.LogID(), to.Timeline(), to.Index(), to.Selector()} {
		actions = append(actions, action{Txn: &txn{partPrefixes[i] + log, int64(part), time.Now().UnixMilli()}})
	}
	return actions
}

func (s *snapshot) fenceAction(fence string) action {
	return action{Txn: &txn{fence, s.version + 1, time.Now().UnixMilli()}}
}

// laterFormat returns the id of a txn action that a later release has written, if there is one.
func (s *snapshot) laterFormat() (app string, found bool) {
	for app := range s.txns {
		if strings.HasPrefix(app, appPrefix+"v") && !strings.HasPrefix(app, formatPrefix) && !strings.HasPrefix(app, secondPrefix) {
			return app, true
		}
	}
	return "", false
}
