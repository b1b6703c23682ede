package postgres

import (
	"encoding/binary"
	"slices"

	"github.com/logplayer/logplayer/internal/driver/pg"
)

// A tuple is a row of pgoutput, read in place: pglogrepl would allocate for each column.
type tuple struct {
	present    bool
	marker     byte // N for a new row, O for a whole old one, K for an old key
	row, spare pg.Row
	unchanged  []int // columns whose large value was not sent
}

// read reads a tuple that starts with either marker. If there is none, or it is malformed, it
// returns the bytes as they were.
func (t *tuple) read(b []byte, marker, orMarker byte) (rest []byte) {
	t.present, t.row, t.unchanged = false, t.row[:0], t.unchanged[:0]
	if len(b) < 3 || b[0] != marker && b[0] != orMarker {
		return b
	}
	t.marker, rest = b[0], b[3:]
	for i := range int(binary.BigEndian.Uint16(b[1:])) {
		var text []byte
		switch {
		case len(rest) >= 5 && rest[0] == 't' && uint64(binary.BigEndian.Uint32(rest[1:])) <= uint64(len(rest)-5):
			end := 5 + int(binary.BigEndian.Uint32(rest[1:]))
			text, rest = rest[5:end], rest[end:]
		case len(rest) >= 1 && rest[0] == 'u':
			t.unchanged, rest = append(t.unchanged, i), rest[1:]
		case len(rest) >= 1 && rest[0] == 'n':
			rest = rest[1:]
		default:
			return b
		}
		t.row = append(t.row, text)
	}
	t.present = true
	return rest
}

// reorder moves each column to its place in a list, unless that is nil.
func (t *tuple) reorder(places []int) {
	if places == nil || !t.present {
		return
	}
	t.spare = append(t.spare[:0], t.row...)
	for i, place := range places {
		t.row[place] = t.spare[i]
	}
	for i, column := range t.unchanged {
		t.unchanged[i] = places[column]
	}
	slices.Sort(t.unchanged)
}
