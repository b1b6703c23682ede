package segment

import (
	"hash/crc32"

	"github.com/logplayer/logplayer/internal/base/wire"
)

// GroupHeaderSize is the size of a group with nothing in it.
const GroupHeaderSize = 40

// A Group is the entries and notes that one sync made durable. Recovery keeps all of a group or none of it.
type Group struct {
	// Offset is where the group starts. It is also the group's mark: a group is written only
	// once everything before it is durable.
	Offset int64
	// After and Last bound the indexes of its entries. They are equal if it has none.
	After, Last uint64
	// Entries are fields of a protobuf Span. In a segment's first group, they are its Summary.
	Entries []byte
	// Notes are read by ApplyNotes.
	Notes []byte

	entriesSize, notesSize int64
	checksum               uint32
}

// End returns the offset of the next group.
func (g Group) End() int64 { return g.Offset + GroupHeaderSize + g.entriesSize + g.notesSize }

// An EntrySum is what a group's header says of its entries. They may be added in pieces.
type EntrySum struct{ size, checksum uint32 }

// Add adds the next bytes.
func (s *EntrySum) Add(entries []byte) {
	s.size, s.checksum = s.size+uint32(len(entries)), crc32.Update(s.checksum, castagnoli, entries)
}

// GroupHeader returns what precedes a group's entries and notes.
func GroupHeader(salt uint32, offset int64, after, last uint64, entries EntrySum, notes []byte) []byte {
	b := make([]byte, GroupHeaderSize)
	order.PutUint64(b[0:], uint64(offset))
	order.PutUint64(b[8:], after)
	order.PutUint64(b[16:], last)
	order.PutUint32(b[24:], entries.size)
	order.PutUint32(b[28:], uint32(len(notes)))
	order.PutUint32(b[32:], crc32.Update(entries.checksum, castagnoli, notes))
	order.PutUint32(b[36:], crc32.Update(salt, castagnoli, b[:36]))
	return b
}

// SealGroup fills in the header at the start of b, which goes on with entriesSize bytes of entries and then the notes.
func SealGroup(b []byte, salt uint32, offset int64, after, last uint64, entriesSize int) {
	var entries EntrySum
	body := b[GroupHeaderSize:]
	entries.Add(body[:entriesSize])
	copy(b, GroupHeader(salt, offset, after, last, entries, body[entriesSize:]))
}

// parseGroupHeader reports whether b starts with the header of a group written at that offset.
func parseGroupHeader(b []byte, salt uint32, offset int64) (Group, bool) {
	if order.Uint64(b) != uint64(offset) || order.Uint32(b[36:]) != crc32.Update(salt, castagnoli, b[:36]) {
		return Group{}, false
	}
	return Group{
		Offset:      offset,
		After:       order.Uint64(b[8:]),
		Last:        order.Uint64(b[16:]),
		entriesSize: int64(order.Uint32(b[24:])),
		notesSize:   int64(order.Uint32(b[28:])),
		checksum:    order.Uint32(b[32:]),
	}, true
}

const (
	tagNoteRemoved = 1<<3 | wire.Bytes
	tagNoteKey     = 2<<3 | wire.Bytes
	tagNoteValue   = 3<<3 | wire.Bytes
)

// AppendNote appends a change to the log's notes. A nil value removes the key.
func AppendNote(b []byte, key string, value []byte) []byte {
	if value == nil {
		return wire.AppendBytes(b, tagNoteRemoved, key)
	}
	return wire.AppendBytes(wire.AppendBytes(b, tagNoteKey, key), tagNoteValue, value)
}

// ApplyNotes makes the changes in b to notes.
func ApplyNotes(notes map[string][]byte, b []byte) error {
	return EachNote(b, func(key string, value []byte) {
		notes[key] = value
		if value == nil {
			delete(notes, key)
		}
	})
}

// EachNote calls set for each change in b, with a copy of its value, or nil for a removal.
func EachNote(b []byte, set func(key string, value []byte)) error {
	var key string
	r := wire.Read(b)
	for r.Next() {
		switch r.Tag {
		case tagNoteRemoved:
			set(string(r.Bytes()), nil)
		case tagNoteKey:
			key = string(r.Bytes())
		case tagNoteValue:
			set(key, append([]byte{}, r.Bytes()...))
		default:
			return r.Unknown()
		}
	}
	return r.Err()
}
