package coverage

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/span"
)

const (
	// MaxTables bounds the untaken tables that are remembered, and those that one call may ask about.
	MaxTables = 100
	// After a start or a reload, so much of the log's end is searched for tables that no target takes.
	lookBackEntries = 10_000
	lookBackBytes   = 64 << 20
)

// A Tracker knows which parts of a log none of a daemon's targets takes.
type Tracker struct {
	log          txlog.Log
	targets      atomic.Pointer[targets]
	reconfigured notify.Bell

	mu   sync.Mutex
	seen map[string]bool // tables that were in the log while no target took them
}

// targets is what the tracker derives from one config.
type targets struct {
	selectors     []span.Selector
	partitionGaps []string
	untaken       []string // of the sources' tables
}

// NewTracker returns a tracker, which reports nothing until Configure is called.
func NewTracker(log txlog.Log) *Tracker {
	t := &Tracker{log: log, reconfigured: notify.NewBell(), seen: map[string]bool{}}
	t.targets.Store(new(targets))
	return t
}

// Configure gives the selectors that should take all of the log between them, and the tables that sources follow.
// With no selectors nothing counts as undelivered, since the daemon then only keeps the log for others.
func (t *Tracker) Configure(selectors []span.Selector, sourceTables []string) {
	t.targets.Store(&targets{selectors, Partitions(selectors), Untaken(selectors, sourceTables)})
	t.reconfigured.Ring()
}

// ObserveTable records that the log has a table, if no target takes it.
func (t *Tracker) ObserveTable(table string) {
	if len(Untaken(t.targets.Load().selectors, []string{table})) == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.seen) < MaxTables {
		t.seen[strings.Clone(table)] = true
	}
}

// Run searches the end of the log for untaken tables after each Configure, until ctx ends. The player reports the
// tables of later entries.
func (t *Tracker) Run(ctx context.Context) {
	for t.reconfigured.Wait(ctx) == nil {
		_ = t.search(ctx, lookBackEntries, lookBackBytes) // the log's own status shows an error
	}
}

// SearchAll looks for untaken tables in the whole log.
func (t *Tracker) SearchAll(ctx context.Context) error {
	return t.search(ctx, math.MaxUint64, math.MaxInt)
}

// search reads at most so many of the log's last entries, and so many bytes.
func (t *Tracker) search(ctx context.Context, entries uint64, bytes int) error {
	selectors := t.targets.Load().selectors
	if len(selectors) == 0 || slices.ContainsFunc(selectors, func(s span.Selector) bool { return len(s.Tables()) == 0 }) {
		return nil
	}
	log, err := t.log.Describe(ctx, 0)
	if err == nil {
		end := log.End.Index()
		log, err = t.log.Describe(ctx, max(end-min(end, entries), log.Base.Index()))
	}
	if err != nil {
		return err
	}
	last := ""
	for s, err := range t.log.Read(ctx, log.At, log.End.Index(), nil) {
		bytes -= s.Size()
		if err != nil || bytes < 0 {
			return err
		}
		for e := range s.Entries() {
			for m := range e.Mutations() {
				if m.Table() != last {
					last = m.Table()
					t.ObserveTable(last)
				}
			}
		}
	}
	return nil
}

// Undelivered names the parts of the log that no target takes.
func (t *Tracker) Undelivered() []string {
	now := t.targets.Load()
	if len(now.selectors) == 0 {
		return nil
	}
	t.mu.Lock()
	seen := slices.Collect(maps.Keys(t.seen))
	t.mu.Unlock()
	tables := slices.Compact(slices.Sorted(slices.Values(slices.Concat(now.untaken, Untaken(now.selectors, seen)))))
	switch len(tables) {
	case 0:
		return now.partitionGaps
	case 1:
		return append(slices.Clip(now.partitionGaps), "table "+tables[0])
	}
	return append(slices.Clip(now.partitionGaps), "the tables "+words.List(tables))
}

// UndeliveredOf names the parts of some tables that no target takes.
func (t *Tracker) UndeliveredOf(tables ...string) []string {
	if selectors := t.targets.Load().selectors; len(selectors) > 0 {
		return OfTables(selectors, tables)
	}
	return nil
}
