package delta

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/driver/bucket"
)

// Each commit leaves files behind, however little it changes, and a trickle makes 200,000 commits a day. So a table that
// LogPlayer has made keeps its day of history only as far back as keptVersions. A query that is under way needs the files
// of its version, so that never cuts the history below the time that a slow reader would take for the whole table.
//
// A writer is worse off than a reader: if the version after the one that it has read is deleted meanwhile, it may commit as
// that version, where nobody looks. So the history is never cut once another engine has changed the table's rows.
const (
	// historyProperty is "auto" in such a table. The rule holds while both durations are still the default.
	historyProperty  = "logplayer.history"
	defaultRetention = "interval 1 days"

	// sharedApp is in the table from then on.
	sharedApp = formatPrefix + "shared"

	keptVersions = 100
	leastHistory = time.Minute
	// slowReader is in bytes a second.
	slowReader = 1 << 20
)

func (s *snapshot) cutsHistory() bool {
	c := s.definition.Configuration
	isDefault := c[historyProperty] == "auto" && c[fileRetention] == defaultRetention && c[logRetention] == defaultRetention
	return isDefault && !s.hasOtherWriter && s.txns[sharedApp] == nil
}

// isOthersWrite reports whether a commit changes rows, and is not LogPlayer's.
func isOthersWrite(actions []action) bool {
	isOurs := func(a action) bool { return a.Txn != nil && strings.HasPrefix(a.Txn.AppID, appPrefix) }
	changesRows := func(a action) bool { return a.Add != nil && a.Add.DataChange || a.Remove != nil && a.Remove.DataChange }
	return !slices.ContainsFunc(actions, isOurs) && slices.ContainsFunc(actions, changesRows)
}

// historyActions returns those that our next commit owes for the history.
func (s *snapshot) historyActions() []action {
	if !s.hasOtherWriter || s.txns[sharedApp] != nil || s.definition.Configuration[historyProperty] == "" {
		return nil
	}
	return []action{{Txn: &txn{sharedApp, 1, time.Now().UnixMilli()}}}
}

// findLostWrite returns an error if another engine has committed as a version that had been deleted. Such a commit is
// newer than the one that is listed after it.
func (t *table) findLostWrite(ctx context.Context, listed []bucket.File) error {
	for i, f := range listed[:max(len(listed)-1, 0)] {
		version, _ := versionOf(f.Name)
		if next, _ := versionOf(listed[i+1].Name); f.Name != commitName(version) || next <= version+1 && !f.Modified.After(listed[i+1].Modified.Add(leastHistory)) {
			continue
		}
		actions, err := t.readCommit(ctx, version)
		if err == nil && isOthersWrite(actions) {
			t.hasOtherWriter = true
			return fmt.Errorf("another engine's write took longer than the table's history, so its commit %s is not in the table. "+
				"Run it again: the table keeps its full history from now on", f.Name)
		}
	}
	return nil
}

// withHistory returns the definition with the history that a target asks for, if it does.
func (d *definition) withHistory(history time.Duration) *definition {
	if history == 0 {
		return d
	}
	interval := fmt.Sprintf("interval %d seconds", history/time.Second)
	return d.with(fileRetention, interval, logRetention, interval)
}

// shortestHistory returns how far back the table's versions reach in any case.
func (s *snapshot) shortestHistory() time.Duration {
	retention := min(s.definition.duration(fileRetention, 7*day), s.definition.duration(logRetention, 30*day))
	if s.cutsHistory() {
		return min(leastHistory+time.Duration(s.bytes/slowReader)*time.Second, retention)
	}
	return retention
}

// cutHistory sets keptFrom, by a listing of the table's log.
func (s *snapshot) cutHistory(listed []bucket.File) {
	s.keptFrom = time.Time{}
	i := slices.IndexFunc(listed, func(f bucket.File) bool { return f.Name == commitName(s.version-keptVersions+1) })
	if i < 0 || !s.cutsHistory() {
		return
	}
	s.keptFrom = time.Now().Add(-s.shortestHistory())
	if oldest := listed[i].Modified; oldest.Before(s.keptFrom) {
		s.keptFrom = oldest
	}
}
