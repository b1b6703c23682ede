package delta

import (
	"fmt"
	"slices"
	"time"

	"github.com/logplayer/logplayer/internal/driver/bucket"
)

// Each commit leaves files behind, however little it changes, and a trickle makes 200,000 commits a day. So a table that
// LogPlayer has made keeps its day of history only as far back as keptVersions. A query that is under way needs the files
// of its version, so that never cuts the history below the time that a slow reader would take for the whole table.
const (
	// historyProperty is "auto" in such a table. The rule holds while both durations are still the default.
	historyProperty  = "logplayer.history"
	defaultRetention = "interval 1 days"

	keptVersions = 100
	leastHistory = time.Minute
	// slowReader is in bytes a second.
	slowReader = 1 << 20
)

func (d *definition) cutsHistory() bool {
	c := d.Configuration
	return c[historyProperty] == "auto" && c[fileRetention] == defaultRetention && c[logRetention] == defaultRetention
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
	if s.definition.cutsHistory() {
		return min(leastHistory+time.Duration(s.bytes/slowReader)*time.Second, retention)
	}
	return retention
}

// cutHistory sets keptFrom, by a listing of the table's log.
func (s *snapshot) cutHistory(listed []bucket.File) {
	s.keptFrom = time.Time{}
	i := slices.IndexFunc(listed, func(f bucket.File) bool { return f.Name == commitName(s.version-keptVersions+1) })
	if i < 0 || !s.definition.cutsHistory() {
		return
	}
	s.keptFrom = time.Now().Add(-s.shortestHistory())
	if oldest := listed[i].Modified; oldest.Before(s.keptFrom) {
		s.keptFrom = oldest
	}
}
