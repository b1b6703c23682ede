package main

import (
	"fmt"
	"time"

	"github.com/logplayer/logplayer/internal/base/words"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// What has become of an entry at one target.
const (
	fateSkipped        = "skipped"
	fatePerhapsSkipped = "perhaps skipped"
	fatePending        = "pending"
	fateUnknown        = "unknown"
	fateApplied        = "applied"
	fateInSnapshot     = "in snapshot"
	fateNotTaken       = "not taken"
)

var fatesWorstFirst = []string{fateSkipped, fatePerhapsSkipped, fatePending, fateUnknown, fateApplied, fateInSnapshot, fateNotTaken}

// A move is the audit record of a skip, seek or reseed.
type move struct {
	*pb.AuditRecord
	// fromThisHistory means that the store was on this log, under the same selector. Otherwise,
	// having reached an index is no proof that it has this log's entry of that index. It is
	// orUnknown only for a move from the traced index or beyond.
	fromThisHistory bool
}

func (t tracedTarget) fate(index uint64, moves []move) (fate, detail string) {
	switch {
	case t.Mutations == 0:
		return fateNotTaken, ""
	case t.Index == nil:
		return fateUnknown, "its position has not been checked against the log"
	case *t.Index < index:
		return fatePending, ""
	}
	fate = fateApplied
	for _, m := range moves {
		before := m.GetTo().GetIndex() < index
		done := m.GetOutcome() == pb.Outcome_OUTCOME_DONE
		undone := m.GetOutcome() == pb.Outcome_OUTCOME_UNDONE
		switch {
		case m.GetOutcome() == pb.Outcome_OUTCOME_REFUSED || undone && !before:
			// It has left no mark on the entry.
		case m.fromSnapshot() && !before:
			fate, detail = fateInSnapshot, m.describe()
			if t.sourceless > 0 {
				fate = fateSkipped
				detail += "; its snapshot has only the source's tables, which leaves out " + words.Count(t.sourceless, "mutation")
			}
		case before && (done || undone || m.fromSnapshot() || m.GetFrom().GetIndex() < index):
			fate, detail = fateApplied, "" // the store was before the entry, and came to it again
		case before:
			if fate == fateSkipped {
				fate, detail = fatePerhapsSkipped, detail+fmt.Sprintf("; record %d may have taken that back", m.GetNumber())
			}
		case m.GetFrom().GetIndex() < index || m.GetFrom().GetLogId() != m.GetTo().GetLogId():
			fate, detail = fateSkipped, m.describe()
			if !done {
				fate, detail = fatePerhapsSkipped, detail+"; the store did not confirm it"
			}
		case !m.fromThisHistory && (fate == fateApplied || fate == fateInSnapshot):
			fate, detail = fatePerhapsSkipped, m.describe()+"; the store came from another timeline or selector"
		}
	}
	return fate, detail
}

// fromSnapshot reports whether a move is a reseed from a source, as opposed to one that replays the log. Such a record
// is made only once the store has the whole snapshot, and a reseed that the store does not confirm starts over.
func (m move) fromSnapshot() bool {
	return m.GetAction() == pb.Action_ACTION_RESEED && m.GetTo().GetIndex() > 0
}

func (m move) describe() string {
	text := fmt.Sprintf("%s by %s at %s (audit record %d)", words.Action(m.GetAction()),
		m.GetCaller(), time.Unix(0, m.GetTimeUnixNano()).UTC().Format(time.RFC3339), m.GetNumber())
	if m.GetReason() != "" {
		text += ": " + m.GetReason()
	}
	return text
}
