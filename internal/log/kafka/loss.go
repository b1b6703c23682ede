package kafka

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/log/txlog"
)

// An unclean election can drop the end of the state topic and leave the entries of the same
// transactions. Producers would then append those again. So each transaction that changes notes
// raises a revision, which goes both into a note and into the header of its last entry. The state
// has lost records if its revision is behind the last entry's.
//
// Only the end needs this check, because a writer commits nothing after a gap in the state's offsets.
const (
	revisionNote = "revision"
	// lossNote stores the index of the entry that revealed a loss, so that writers still refuse after retention has
	// deleted that entry.
	lossNote = "loss"
)

var errStateLost = errors.New("has lost records")

// A lastEntry is what the log's last committed entry says of the state. It is zero if there is none.
type lastEntry struct {
	index uint64
	header
}

// readLastEntry finds the last committed entry. Markers and aborted records may follow it, so it reads backwards in
// growing ranges.
func readLastEntry(ctx context.Context, client *kgo.Client, log view) (last lastEntry, err error) {
	for length := int64(2); err == nil && last.index == 0 && log.end > log.start; length *= 8 {
		from := max(log.end-length, log.start)
		err = replay(ctx, client, log, new(from), func(r *kgo.Record) error {
			if h, err := headerOf(r); err == nil && r.Offset < log.end {
				last = lastEntry{uint64(r.Offset) + 1, h}
			}
			return nil
		}, never)
		log.end = from
	}
	return last, err
}

// parseNumberNote returns the value of a note that is a decimal number, or 0.
func parseNumberNote(note []byte) uint64 {
	n, _ := strconv.ParseUint(string(note), 10, 64)
	return n
}

func numberNote(n uint64) []byte { return strconv.AppendUint(nil, n, 10) }

// checkLoss returns the index up to which the state may lack notes, or 0 if it is complete. A loss is also an error,
// unless the operator has accepted exactly that loss.
func (l *Log) checkLoss(s storedState) (index uint64, err error) {
	lostSchemas := s.last.schemas > s.schemasAdded()
	index = parseNumberNote(s.notes[lossNote])
	if lostSchemas || s.last.revision > parseNumberNote(s.notes[revisionNote]) {
		index = max(index, s.last.index)
	}
	switch {
	case lostSchemas:
		return index, problem.Errorf("topic %s %w, as in an unclean election, and among them schemas that entries need",
			l.URL.StateTopic(), errStateLost).
			Fix("Start a new log, with a new topic and another log.name")
	case index != 0 && index != uint64(l.AcceptStateLoss):
		return index, problem.Errorf("topic %s %w, as in an unclean election, "+
			"so producers and sources could append again what the log has up to entry %d", l.URL.StateTopic(), errStateLost, index).
			Fix("To go on all the same, set log.accept_state_loss to %d, restart, and run `logplayer source recopy` for each source", index)
	}
	return index, nil
}

// handleLoss records a loss and refuses the term, or clears one that the operator has accepted.
func (t *Term) handleLoss(ctx context.Context, s storedState) error {
	t.revision = parseNumberNote(s.notes[revisionNote])
	index, refusal := t.log.checkLoss(s)
	switch {
	case refusal != nil && index != parseNumberNote(s.notes[lossNote]):
		return errors.Join(refusal, t.commit(ctx, group{notes: map[string][]byte{lossNote: numberNote(index)}}))
	case refusal == nil && index != 0:
		t.log.Logger.Warn("going on although the state topic has lost records, as log.accept_state_loss allows", "index", index)
		t.revision = max(t.revision, s.last.revision)
		t.next.setNote(lossNote, nil)
		// What was lost may have removed a mark, for an entry that names the schema.
		for key := range t.notes {
			if strings.HasPrefix(key, txlog.UnusedNotes) {
				t.next.setNote(key, nil)
				delete(t.notes, key)
			}
		}
	}
	return refusal
}
