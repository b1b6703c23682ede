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
)

// A board is what a source shows of its work.
type board struct {
	failure          error
	tries, failedTry uint64
	surveys          uint64
	notes            map[string]note // of the last survey, by table
	serverAt         LSN             // 0 while it cannot be asked
	delayed          bool            // open transactions are holding up a slot or a snapshot
	copying          *copying
	closed           bool
	logged           string // the state last written to the daemon's log
}

type note struct {
	problem error
	refused bool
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
	for _, t := range s.Tables {
		name := t.Name.String()
		if _, copied := s.book.read().Tables[name]; !copied && !s.board.notes[name].refused {
			return Copying
		}
	}
	return Live
}

// announce logs the tables that a change of the book has copied or marked.
func (s *Source) announce(old, next *state) {
	for name, p := range next.Tables {
		if was, existed := old.Tables[name]; p.Diverged != was.Diverged {
			s.logger.Warn("table diverged", "table", name, "cause", p.Diverged)
		} else if !existed {
			s.logger.Info("table live", "table", name)
		}
	}
	s.post(func(*board) {})
}

func (s *Source) announceRefusals(old, next map[string]note) {
	for name, n := range next {
		if n.refused && !old[name].refused {
			s.logger.Warn("table refused", "table", name, "error", n.problem)
		}
	}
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
	for _, t := range s.Tables {
		status.Tables = append(status.Tables, s.tableStatus(t))
	}
	return status
}

// tableStatus needs mu.
func (s *Source) tableStatus(t Table) *pb.TableStatus {
	name, b := t.Name.String(), &s.board
	p, copied := s.book.read().Tables[name]
	n := b.notes[name]
	status := &pb.TableStatus{Name: name, State: Live, Error: words.Error(n.problem), ShardBy: t.Column, InAllPartitions: t.Everywhere, Key: p.Shape.Key}
	switch {
	case p.Diverged != "":
		status.State, status.Error = Diverged, fmt.Sprintf("%s. Mend that or make the same change in the targets, and then: logplayer source recopy %s %s",
			p.Diverged, words.Arg(s.Name), words.Arg(name))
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
