package source

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/logplayer/logplayer/internal/words"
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
	// Incomplete means that targets lack rows or a column that PostgreSQL does not send.
	Incomplete = "incomplete"
	// Stopped is a table that would be live if its source were running.
	Stopped = "stopped"
)

// A board is what a source shows of its work.
type board struct {
	failure          error
	tries, failedTry uint64
	// surveyed is the number of the last survey that has ended.
	surveysBegun, surveyed uint64
	lastPending            int             // the table that was last found still to be copied
	notes                  map[string]note // of the last survey, by table
	serverAt               LSN             // 0 while it cannot be asked
	delayed                bool            // open transactions are holding up a slot or a snapshot
	copying                *copying
	closed                 bool
	logged                 string // the state last written to the daemon's log
}

type note struct {
	problem error
	refused bool
	gone    bool  // the table that was copied is dropped or has another name
	missing error // what makes it incomplete
}

// post changes the board, and logs the source's state if that is news.
func (s *Source) post(change func(*board)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := &s.board
	change(b)
	s.changed.Broadcast()
	if state := s.state(); state != b.logged && !errors.Is(b.failure, errConnecting) {
		if b.logged = state; b.failure != nil {
			s.logger.Warn("source "+state, slog.Any("error", b.failure))
		} else {
			s.logger.Info("source " + state)
		}
	}
}

// state needs mu.
func (s *Source) state() string {
	switch b := &s.board; {
	case s.book.read().Phase == dropped:
		return Dropped
	case isHalt(b.failure):
		return Halted
	case b.failure != nil:
		return Suspended
	}
	if s.anyPending() {
		return Copying
	}
	return Live
}

// anyPending reports whether a table is still to be copied. It goes on from where it last found one,
// so that asking after each table of a long copy does not walk them all. It needs mu.
func (s *Source) anyPending() bool {
	for n := range s.names {
		i := (s.board.lastPending + n) % len(s.names)
		p, copied := s.book.page(s.names[i])
		if (!copied || p.Placement != s.Tables[i].Placement) && !s.board.notes[s.names[i]].refused {
			s.board.lastPending = i
			return true
		}
	}
	return false
}

// announce logs the tables that a change of the book has copied or marked.
func (s *Source) announce(old, next map[string]*page) {
	for name, p := range next {
		switch was := old[name]; {
		case p == nil:
		case p.Diverged != "" && (was == nil || was.Diverged == ""):
			s.logger.Warn("table diverged", "table", name, "cause", p.Diverged)
		case was == nil:
			s.logger.Info("table live", "table", name)
		}
	}
	s.post(func(*board) {})
}

func (s *Source) announceNotes(old, next map[string]note) {
	for name, n := range next {
		if n.refused && !old[name].refused {
			s.logger.Warn("table refused", "table", name, "error", n.problem)
		}
		if n.missing != nil && old[name].missing == nil {
			s.logger.Warn("table incomplete", "table", name, "error", n.missing)
		}
	}
}

func (s *Source) logLeftOut(table, row string, cause error) {
	s.logger.Warn("a row is left out", "table", table, "row", row, "cause", cause)
}

// Status returns the source's state, and each table's.
func (s *Source) Status() *pb.SourceStatus {
	durable, _ := s.progress.read()
	s.mu.Lock()
	defer s.mu.Unlock()
	status := &pb.SourceStatus{Name: s.Name, State: s.state(), Error: words.Error(s.board.failure), Url: s.URL.String(), Slot: s.Slot}
	if durable > 0 {
		if status.Lsn = durable.String(); s.board.serverAt > 0 {
			status.LagBytes = new(uint64(max(s.board.serverAt, durable) - durable))
		}
	}
	for i := range s.Tables {
		status.Tables = append(status.Tables, s.tableStatus(i))
	}
	return status
}

// divergence returns the cause of a table's mark with its remedy. A copy cannot bring back a table that is gone.
func (c *Config) divergence(table, cause string, gone bool) string {
	recopy := fmt.Sprintf("logplayer source recopy %s %s", words.Arg(c.Name), words.Arg(table))
	if gone {
		return fmt.Sprintf("%s. Take it out of the source's `tables`, or list it under its new name, and run: logplayer reload. "+
			"Only if another table has taken its place, copy that instead: %s", cause, recopy)
	}
	return fmt.Sprintf("%s. Fix that or make the same change in the targets, and then: %s", cause, recopy)
}

// tableStatus needs mu.
func (s *Source) tableStatus(i int) *pb.TableStatus {
	t, name, b := s.Tables[i], s.names[i], &s.board
	p, copied := s.book.page(name)
	n := b.notes[name]
	status := &pb.TableStatus{Name: name, State: Live, Error: words.Error(n.problem), ShardBy: t.Column, InAllPartitions: t.Everywhere, Key: p.Shape.Key}
	switch {
	case p.Diverged != "":
		status.State, status.Error = Diverged, s.divergence(name, p.Diverged, n.gone)
	case copied && n.missing != nil:
		status.State, status.Error = Incomplete, words.Error(n.missing)
	case copied && b.failure != nil:
		status.State = Stopped
	case copied:
	case n.refused:
		status.State = Refused
	case b.copying != nil && b.copying.name == name:
		status.State, status.CopiedRows, status.EstimatedRows = Copying, b.copying.rows.Load(), b.copying.estimate
	case b.delayed:
		status.State, status.Error = Waiting, "its snapshot waits for the transactions that are open in PostgreSQL. To see them: SELECT * FROM pg_stat_activity WHERE backend_xid IS NOT NULL"
	default:
		status.State = Waiting
	}
	return status
}
