package source

import (
	"errors"
	"fmt"
	"log/slog"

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

	Waiting  = "waiting"
	Refused  = "refused"
	Diverged = "diverged"
	// Incomplete means that targets lack rows or a column that the database does not send.
	Incomplete = "incomplete"
	// Stopped is a table that would be live if its source were running.
	Stopped = "stopped"
)

// A status is what a runner knows of its source that is not stored.
type status struct {
	failure          error
	tries, failedTry uint64
	// surveysEnded is the number of the last survey that has ended.
	surveysBegun, surveysEnded uint64
	survey                     connector.Survey // the last
	lastPending                int              // the table that was last found still to be copied
	head                       connector.Offset // 0 while the database cannot be asked
	delay                      string           // why copies wait
	copying                    *copyProgress
	closed                     bool
	logged                     string // the state last written to the daemon's log
}

func isRefused(t connector.TableSurvey) bool { return t.State == nil && t.Problem != nil }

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
	case r.anyPending():
		return Copying
	}
	return Live
}

// anyPending reports whether a table is still to be copied. It goes on from where it last found one,
// so that asking after each table of a long copy does not walk them all. It needs mu.
func (r *Runner) anyPending() bool {
	for n := range r.tables {
		i := (r.status.lastPending + n) % len(r.tables)
		t := r.tables[i]
		stored, copied := r.store.table(t.Name)
		if (!copied || stored.Placement != t.Placement) && !isRefused(r.status.survey[t.Name]) {
			r.status.lastPending = i
			return true
		}
	}
	return false
}

// logTables logs the tables that a change of the stored state has copied or marked.
func (r *Runner) logTables(old, next map[string]*connector.TableState) {
	for name, t := range next {
		switch was := old[name]; {
		case t == nil:
		case t.Diverged != "" && (was == nil || was.Diverged == ""):
			r.logger.Warn("table diverged", "table", name, "cause", t.Diverged)
		case was == nil:
			r.logger.Info("table live", "table", name)
		}
	}
	r.update(func(*status) {})
}

func (r *Runner) logSurvey(old, next connector.Survey) {
	for name, t := range next {
		if isRefused(t) && !isRefused(old[name]) {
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
	if durable > 0 && r.status.head > 0 {
		shown.LagBytes = new(uint64(max(r.status.head, durable) - durable))
	}
	for _, t := range r.tables {
		shown.Tables = append(shown.Tables, r.tableStatus(t))
	}
	if describer, ok := r.Source.(connector.Describer); ok {
		describer.Describe(shown, durable)
	}
	return shown
}

// Divergence returns the cause of a table's mark with its remedy. A copy cannot bring back a table that is gone.
func (c Config) Divergence(table, cause string, gone bool) error {
	recopy := fmt.Sprintf("logplayer source recopy %s %s", words.Arg(c.Name), words.Arg(table))
	if gone {
		return problem.Errorf("%s", cause).Fix("Take it out of the source's `tables`, or list it under its new name, and run: logplayer reload. "+
			"Only if another table has taken its place, copy that instead: %s", recopy)
	}
	return problem.Errorf("%s", cause).Fix("Fix that or make the same change in the targets, and then: %s", recopy)
}

// tableStatus needs mu.
func (r *Runner) tableStatus(t connector.SourceTable) *pb.TableStatus {
	s := &r.status
	stored, copied := r.store.table(t.Name)
	found := s.survey[t.Name]
	shown, trouble := &pb.TableStatus{Name: t.Name, State: Live, ShardBy: t.Column, InAllPartitions: t.Everywhere}, found.Problem
	if copied {
		shown.Key = stored.Detail.KeyColumns()
	}
	switch {
	case stored.Diverged != "":
		shown.State, trouble = Diverged, r.Divergence(t.Name, stored.Diverged, found.Gone)
	case copied && found.Missing != nil:
		shown.State, trouble = Incomplete, found.Missing
	case copied && s.failure != nil:
		shown.State = Stopped
	case copied:
	case isRefused(found):
		shown.State = Refused
	case s.copying != nil && s.copying.table == t.Name:
		shown.State, shown.CopiedRows, shown.EstimatedRows = Copying, s.copying.rows.Load(), s.copying.estimate
	case s.delay != "":
		shown.State, trouble = Waiting, errors.New(s.delay)
	default:
		shown.State = Waiting
	}
	shown.Error, shown.Remedy = words.Error(trouble), problem.Remedy(trouble)
	return shown
}

// IsBroken reports whether a table will not be right in its targets until somebody acts.
func IsBroken(t *pb.TableStatus) bool {
	return t.GetState() == Refused || t.GetState() == Diverged || t.GetState() == Incomplete
}

// Broken returns the error of a check that has met such a table.
func Broken(source string, t *pb.TableStatus) error {
	return fmt.Errorf("table %s of source %s is %s: %s", t.GetName(), source, t.GetState(), t.GetError())
}
