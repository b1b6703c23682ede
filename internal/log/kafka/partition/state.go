package partition

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/storage/segment"
	"github.com/logplayer/logplayer/wal"
)

// These notes are saved with the others, and are never in the log.
const (
	// SavedNote is the offset up to which the saved notes include the log's, in decimal. Format 1 has none.
	SavedNote = "saved"
	// EpochsNote has the log's epochs as of the save. They show whether the log still has the records up to there. Readers
	// need them too, because Kafka forgets an epoch when it deletes its records: a target that has entries which an
	// unclean election dropped would pass its check once the log starts just after its index.
	EpochsNote = "epochs"
	// AddedNote is how many schemas have ever been added, in decimal. Format 1 removes none, so their notes are counted.
	AddedNote = "schemas"
	// EntryNote is the index of the last entry as of the save, or a higher one, in decimal.
	EntryNote = "entry"
)

// A State is the log's notes as of an offset. It starts from saved notes, and reads the log from there.
type State struct {
	notes     map[string][]byte
	schemas   int
	lastEntry int64
	// read is the offset of the next record, and end is that which follows the last whole append.
	read, end int64
	// pieces are the notes of an append whose last batch has yet to be read. The first was at piecesAt.
	pieces   []byte
	piecesAt int64
	// unsaved has the keys that have changed since the notes were saved.
	unsaved map[string]bool
	// shared is how much of the log that the saved notes know is still there.
	shared int64
	// start is where the log began, and gap is what it means if notes are needed from before there.
	start               int64
	gap                 GapError
	mayAccept, accepted bool
}

// A GapError means that retention has deleted records whose notes were never saved.
type GapError struct {
	// Index is that of the first of them.
	Index uint64
}

func (e GapError) Error() string { return fmt.Sprintf("the notes from index %d on are gone", e.Index) }

// Resume returns the state from which to read a partition. It keeps the map. It goes on after a gap only if that has the
// given index.
func Resume(saved map[string][]byte, log Extent, acceptedGap uint64) (*State, error) {
	savedEnd := ParseNumber(saved[SavedNote])
	s := &State{notes: saved, unsaved: map[string]bool{}, start: log.Start, gap: GapError{uint64(savedEnd) + 1}}
	s.mayAccept = acceptedGap == s.gap.Index
	for key := range saved {
		if isSchema(key) {
			s.schemas++
		}
	}
	s.schemas = max(s.schemas, int(ParseNumber(saved[AddedNote])))
	if saved[SavedNote] == nil { // in format 1, notes were saved in the transaction of their entries
		s.shared, s.read, s.end, s.lastEntry = log.End, log.End, log.End, log.End
		return s, nil
	}
	shared, certain := log.Shared(savedEnd, DecodeEpochs(saved[EpochsNote]))
	s.shared, s.lastEntry = shared, min(ParseNumber(saved[EntryNote]), shared)
	s.advance(max(shared, log.Start))
	if !certain {
		return s, s.passGap()
	}
	return s, nil
}

func (s *State) passGap() error {
	if !s.mayAccept {
		return s.gap
	}
	s.accepted, s.lastEntry = true, max(s.lastEntry, s.start)
	// What was lost may have removed the mark of a schema, for an entry that names it.
	for key := range s.notes {
		if strings.HasPrefix(key, txlog.UnusedNotes) {
			s.set(key, nil)
		}
	}
	return nil
}

// HasPassedGap reports whether the state lacks notes, which an operator has accepted.
func (s *State) HasPassedGap() bool { return s.accepted }

func isSchema(key string) bool { return strings.HasPrefix(key, txlog.SchemaNotes) }

// ParseNumber returns the value of a note that is a decimal number, or 0.
func ParseNumber(note []byte) int64 {
	n, _ := strconv.ParseInt(string(note), 10, 64)
	return n
}

// NumberNote returns a note that is a decimal number.
func NumberNote(key string, n int64) wal.Note {
	return wal.Note{Key: key, Value: strconv.AppendInt(nil, n, 10)}
}

// ErrSchemasLost means that an entry was written when the log had more schemas than the state knows of.
var ErrSchemasLost = errors.New("schemas that entries need")

// Read takes the records from Next on, and the offset after them. Next may then have moved back.
func (s *State) Read(records []*kgo.Record, next int64) error {
	for _, r := range records {
		parsed, _ := Parse(r) // another program's record changes no note
		// An unclean election can put the place to resume in the middle of an append.
		first := parsed.offset - parsed.back
		lacksPieces := parsed.back > 0 && (s.pieces == nil || s.piecesAt != first)
		var err error
		switch {
		case lacksPieces && first >= s.start && first < s.shared:
			s.pieces = nil
			s.advance(first)
			s.shared = first
			return nil
		case lacksPieces:
			err, s.lastEntry = s.passGap(), max(s.lastEntry, s.start, parsed.lastEntry())
		default:
			err = s.apply(parsed)
		}
		if err != nil {
			return fmt.Errorf("the record at offset %d: %w", r.Offset, err)
		}
	}
	s.advance(next)
	return nil
}

func (s *State) advance(next int64) {
	s.read = next
	if s.pieces == nil {
		s.end = next
	}
}

func (s *State) apply(r Record) error {
	switch {
	case r.Kind == Entry && r.Schemas > s.schemas:
		return ErrSchemasLost
	case r.Kind == Entry:
		return nil
	case r.Kind != Notes:
		s.pieces = nil // their writer's next batch cannot count now
		return nil
	case r.back == 0:
		s.pieces, s.piecesAt = []byte{}, r.offset
	}
	s.pieces, s.lastEntry = append(s.pieces, r.notes...), max(s.lastEntry, r.lastEntry())
	if !r.isLast {
		return nil
	}
	notes := s.pieces
	s.pieces = nil
	return segment.EachNote(notes, s.set)
}

func (s *State) set(key string, value []byte) {
	s.unsaved[key] = true
	if value == nil {
		delete(s.notes, key)
		return
	}
	if isSchema(key) && s.notes[key] == nil {
		s.schemas++
	}
	s.notes[key] = value
}

// Next returns the offset of the next record to read.
func (s *State) Next() int64 { return s.read }

// End returns the offset up to which the notes are complete.
func (s *State) End() int64 { return s.end }

// Note returns the value of a note, or nil. It must not be changed.
func (s *State) Note(key string) []byte { return s.notes[key] }

// Notes returns all notes.
func (s *State) Notes() map[string][]byte { return maps.Clone(s.notes) }

// Lost reports whether the log has lost the entry that a note names. It can tell only until the first save.
func (s *State) Lost(key string, index uint64) bool {
	return int64(index) > s.shared && !s.unsaved[key]
}

// IsSaved reports whether Save would store nothing new but epochs.
func (s *State) IsSaved() bool {
	return len(s.unsaved) == 0 && ParseNumber(s.notes[SavedNote]) == s.end
}

// Save returns the changes that bring the saved notes up to date, to be stored in order and all or none. If that fails,
// the state must not be saved again. The extent must include the state's end.
func (s *State) Save(log Extent) []wal.Note {
	epochs := log.Epochs.withDeleted(DecodeEpochs(s.notes[EpochsNote]))
	var changes []wal.Note
	for _, key := range slices.Sorted(maps.Keys(s.unsaved)) {
		changes = append(changes, wal.Note{Key: key, Value: s.notes[key]})
	}
	clear(s.unsaved)
	// These come last, so that whoever has read one of them has read all that it covers.
	for _, n := range []wal.Note{
		NumberNote(AddedNote, int64(s.schemas)), {Key: EpochsNote, Value: epochs.Encode()}, NumberNote(EntryNote, s.lastEntry), NumberNote(SavedNote, s.end),
	} {
		if !slices.Equal(s.notes[n.Key], n.Value) {
			changes, s.notes[n.Key] = append(changes, n), n.Value
		}
	}
	return changes
}
