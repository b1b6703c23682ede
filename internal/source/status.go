package source

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// The states that users see, of a source and of a table.
const (
	Live      = "live"
	Copying   = "copying"
	Suspended = "suspended"
	Halted    = "halted"
	Dropped   = "dropped"

	Waiting = "waiting"
	Refused = "refused"
	// Repairing is being copied again by itself, while targets keep its last right state.
	Repairing = "repairing"
	Diverged  = "diverged"
	// Incomplete means that targets lack rows or a column that the database does not send.
	Incomplete = "incomplete"
	// Stopped is a table that would be live if its source were running.
	Stopped = "stopped"
)

// A status is what a runner knows of its source that is not stored.
type status struct {
	failure          error
	tries, failedTry uint64
	// durableEdits is how many of the runner's edits the log has synced.
	durableEdits uint64
	// isStarting means that the source has started afresh, and may not have named its tables yet.
	isStarting bool
	// surveys means that the source does. surveysEnded is the number of the last that has ended.
	surveys                    bool
	surveysBegun, surveysEnded uint64
	survey, lastEnded          connector.Survey    // the first may be newer
	unsettled                  bool                // a table of the survey is
	missedBy                   map[string][]string // the targets that lack a table's migration
	head                       connector.Offset    // 0 while the database cannot be asked
	place                      connector.Place
	delay                      string // why copies wait
	copying                    map[string]*copyProgress
	copyFailures               map[string]copyFailure
	closed                     bool
	logged                     string // the state last written to the daemon's log
}

// A copyFailure is why the latest try at a table's copy has failed.
type copyFailure struct {
	err  error
	wait time.Duration // before the next
}

// copyFailed returns how long to wait before the next try. It is short at first, since a migration is the usual cause.
func (r *Runner) copyFailed(table string, err error) (wait time.Duration) {
	r.update(func(s *status) {
		wait = min(max(2*s.copyFailures[table].wait, 50*time.Millisecond), 5*time.Second)
		if wait > time.Second && s.copyFailures[table].wait <= time.Second {
			r.logger.Warn("a copy keeps failing", "table", table, "error", err)
		}
		s.copyFailures[table] = copyFailure{err, wait}
	})
	return wait
}

// obstacle returns what keeps a table's copy from ending until somebody acts, or nil.
func (s *status) obstacle(table string) error {
	if failure := s.copyFailures[table].err; errors.Is(failure, connector.ErrUnfit) {
		return problem.Errorf("its copy stopped at a row: %w", failure).Fix("Correct that row. The copy then goes on by itself")
	}
	return s.survey[table].Problem
}

// update changes the status, and logs the source's state if that is news.
func (r *Runner) update(change func(*status)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := &r.status
	change(s)
	r.changed.Broadcast()
	state := r.state()
	if state == s.logged || errors.Is(s.failure, errConnecting) {
		return
	}
	s.logged = state
	if s.failure != nil {
		r.logger.Warn("source "+state, slog.Any("error", s.failure))
	} else {
		r.logger.Info("source " + state)
	}
}

// state needs mu.
func (r *Runner) state() string {
	switch {
	case r.store.state().Phase == connector.Dropped:
		return Dropped
	case problem.IsHalt(r.status.failure):
		return Halted
	case r.status.failure != nil:
		return Suspended
	case r.status.isStarting || r.anyPending():
		return Copying
	}
	return Live
}

// anyPending reports whether a table will change without anybody's help before it is live. It needs mu.
func (r *Runner) anyPending() bool {
	s := &r.status
	return s.unsettled || s.surveys && s.survey == nil && r.store.isEmpty() ||
		r.store.anyPending(func(name string, _ tableState) bool { return s.obstacle(name) == nil })
}

// logTable logs a change of a table's state, if it is news.
func (r *Runner) logTable(name string, was tableState, t *tableState) {
	switch {
	case t == nil:
	case t.Diverged != "" && was.Diverged == "":
		r.logger.Warn("table diverged", "table", name, "cause", t.Diverged)
	case t.Stale != "" && was.Stale == "" && !t.Asked:
		r.logger.Info("table repairing", "table", name, "cause", t.Stale)
	case was.isPending() && !t.isPending():
		r.logger.Info("table live", "table", name)
	}
	r.update(func(s *status) {
		if t == nil || t.Copy == nil || was.Copy != nil && t.Copy.Rows > was.Copy.Rows {
			delete(s.copyFailures, name)
		}
	})
}

func (r *Runner) logSurvey(old, next connector.Survey) {
	for name, t := range next {
		if stored, exists := r.store.table(name); t.Problem != nil && old[name].Problem == nil && (!exists || stored.isPending()) {
			r.logger.Warn("table refused", "table", name, "error", t.Problem)
		}
		if t.Missing != nil && old[name].Missing == nil {
			r.logger.Warn("table incomplete", "table", name, "error", t.Missing)
		}
	}
}

func (r *Runner) logLeftOut(table, row string, cause error) {
	r.logger.Warn("a row is left out", "table", table, "row", row, "cause", cause)
}

// Status returns the source's state, and each table's.
func (r *Runner) Status() *pb.SourceStatus {
	durable, _ := r.progress.read()
	r.mu.Lock()
	defer r.mu.Unlock()
	failure := r.status.failure
	shown := &pb.SourceStatus{Name: r.Name, State: r.state(), Error: words.Error(failure), Remedy: problem.Remedy(failure), Url: r.String()}
	place := r.status.place
	shown.Position, shown.LagBytes, shown.LagRecords = place.Position, place.LagBytes, place.LagRecords
	shown.Warning, shown.WarningRemedy = words.Error(place.Warning), problem.Remedy(place.Warning)
	if durable > 0 && r.status.head > 0 {
		shown.LagBytes = new(uint64(max(r.status.head, durable) - durable))
	}
	for _, t := range r.tables() {
		shown.Tables = append(shown.Tables, r.tableStatus(t))
	}
	if describer, ok := r.Source.(connector.Describer); ok {
		describer.Describe(shown, durable)
	}
	return shown
}

// tables returns those that the config names, in its order, and then those that its patterns have found. It needs mu.
func (r *Runner) tables() []connector.SourceTable {
	found := map[string]connector.Placement{}
	for name, t := range r.status.survey {
		found[name] = t.Placement
	}
	if r.status.survey == nil {
		for name, t := range r.store.allTables() {
			if r.Matches(name) {
				found[name] = t.Placement
			}
		}
	}
	tables := slices.Clone(r.Tables())
	for _, t := range tables {
		delete(found, t.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		tables = append(tables, connector.SourceTable{Name: name, Placement: found[name]})
	}
	return tables
}

// Divergence returns the cause of a table's mark with its remedy.
func (c Config) Divergence(table, cause string) error {
	return problem.Errorf("%s", cause).Fix("Fix that, and then: logplayer source recopy %s %s", words.Arg(c.Name), words.Arg(table))
}

func (c Config) missedBy(table, cause string, targets []string) error {
	return problem.Errorf("%s, which the store of %s cannot apply", cause, words.List(targets)).
		Fix("Give such a target `repair: auto`, or reseed it, or have it emptied and filled now: logplayer source recopy %s %s", words.Arg(c.Name), words.Arg(table))
}

// tableStatus needs mu.
func (r *Runner) tableStatus(t connector.SourceTable) *pb.TableStatus {
	shown := &pb.TableStatus{Name: t.Name, ShardBy: t.Column, InAllPartitions: t.Everywhere}
	stored, exists := r.store.table(t.Name)
	if exists {
		shown.Key = stored.detail.KeyColumns()
		if folding, ok := stored.detail.(connector.Folding); ok {
			shown.Folded = slices.DeleteFunc(folding.FoldedColumns(), func(name string) bool { return name != t.Column && !slices.Contains(shown.Key, name) })
		}
	}
	var trouble error
	if !exists || stored.isPending() {
		shown.State, trouble = r.pendingState(t.Name, stored, exists)
	} else {
		shown.State, trouble = r.copiedState(t.Name, stored)
	}
	if p := r.status.copying[t.Name]; p != nil && p.waiting.Load() == nil {
		shown.CopiedRows, shown.EstimatedRows = p.rows.Load(), p.estimate.Load()
		shown.RowsPerSecond = float64(shown.GetCopiedRows()-p.rowsBefore) / time.Since(p.began).Seconds()
	}
	shown.Error, shown.Remedy = words.Error(trouble), problem.Remedy(trouble)
	return shown
}

func (r *Runner) pendingState(name string, t tableState, exists bool) (state string, trouble error) {
	s := &r.status
	if obstacle := s.obstacle(name); obstacle != nil && (!exists || t.Shown == 0 && t.Schema != 0) {
		return Refused, obstacle
	} else if obstacle != nil {
		return Diverged, fmt.Errorf("%s, and it cannot be copied again: %w", cmp.Or(t.Stale, "a copy is wanted"), obstacle)
	}
	state = Waiting
	switch p := s.copying[name]; {
	case p != nil && p.waiting.Load() != nil:
		trouble = errors.New(*p.waiting.Load())
	case s.copyFailures[name].wait > time.Second:
		trouble = fmt.Errorf("its copy failed, and is tried again: %w", s.copyFailures[name].err)
	case p != nil:
		state = Copying
	case s.delay != "":
		trouble = errors.New(s.delay)
	}
	if exists && !t.Asked && len(t.Partitions) > 0 {
		return Repairing, cmp.Or(trouble, errors.New(t.Partitions[0].Cause))
	}
	if exists && !t.Asked {
		return Repairing, cmp.Or(trouble, errors.New(cmp.Or(t.Stale, t.Missed.Cause)))
	}
	return state, trouble
}

func (r *Runner) copiedState(name string, t tableState) (state string, trouble error) {
	s := &r.status
	switch found := s.survey[name]; {
	case t.Diverged != "":
		return Diverged, r.Divergence(name, t.Diverged)
	case s.missedBy[name] != nil && t.Missed.Cause != "":
		return Diverged, r.missedBy(name, t.Missed.Cause, s.missedBy[name])
	case found.Missing != nil:
		return Incomplete, found.Missing
	case s.failure != nil:
		return Stopped, cmp.Or(found.Problem, found.Warning)
	default:
		return Live, cmp.Or(found.Problem, found.Warning)
	}
}

// IsBroken reports whether a table will not be right in its targets until somebody acts.
func IsBroken(t *pb.TableStatus) bool {
	return t.GetState() == Refused || t.GetState() == Diverged || t.GetState() == Incomplete
}

// Broken returns the error of a check that has met such a table.
func Broken(source string, t *pb.TableStatus) error {
	return fmt.Errorf("table %s of source %s is %s: %s", t.GetName(), source, t.GetState(), t.GetError())
}
