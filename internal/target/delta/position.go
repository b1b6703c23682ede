package delta

import (
	"strings"
	"time"

	"github.com/logplayer/logplayer/span"
)

// A position is four txn actions, one for each of its numbers. A fifth, the fence, has the version
// of the table in which they were last written.
const (
	appPrefix    = "logplayer/"
	formatPrefix = appPrefix + "v1/"
	fencePrefix  = formatPrefix + "version/"
	indexPrefix  = formatPrefix + "index/"
	// compactionFence is to compactions what a log's fence is to its commits.
	compactionFence = formatPrefix + "compaction"
)

var partPrefixes = [...]string{formatPrefix + "log/", formatPrefix + "timeline/", indexPrefix, formatPrefix + "selector/"}

func isFence(app string) bool { return strings.HasPrefix(app, fencePrefix) || app == compactionFence }

// number returns an application's version, or the one given for none.
func (s *snapshot) number(app string, none int64) int64 {
	if t := s.txns[app]; t != nil {
		return t.Version
	}
	return none
}

// stored returns what the txn actions say, which a RESTORE may have made untrue.
func (s *snapshot) stored(log string) span.Position {
	part := func(i int) uint64 { return uint64(s.number(partPrefixes[i]+log, 0)) }
	return span.NewPosition(part(0), part(1), part(2), part(3))
}

// logs returns the names of those that have fed the table.
func (s *snapshot) logs() (names []string) {
	for app := range s.txns {
		if log, ok := strings.CutPrefix(app, fencePrefix); ok {
			names = append(names, log)
		}
	}
	return names
}

// moved returns the actions that store a position in the next version.
func (s *snapshot) moved(log string, to span.Position) []action {
	actions := []action{s.fenced(fencePrefix + log)}
	for i, part := range [...]uint64{to.LogID(), to.Timeline(), to.Index(), to.Selector()} {
		actions = append(actions, action{Txn: &txn{partPrefixes[i] + log, int64(part), time.Now().UnixMilli()}})
	}
	return actions
}

func (s *snapshot) fenced(fence string) action {
	return action{Txn: &txn{fence, s.version + 1, time.Now().UnixMilli()}}
}

// laterFormat returns an application that a later release has written, if there is one.
func (s *snapshot) laterFormat() (app string, found bool) {
	for app := range s.txns {
		if strings.HasPrefix(app, appPrefix+"v") && !strings.HasPrefix(app, formatPrefix) {
			return app, true
		}
	}
	return "", false
}
