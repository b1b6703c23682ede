package segment

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
)

// A Summary is all that opening the log needs to know of the earlier segments. Each segment
// starts with one, so that only the last has to be read.
type Summary struct {
	After     uint64 // the last index before this segment
	Sealed    []Sealed
	Timelines []Timeline
	Notes     map[string][]byte
}

// Sealed describes a segment that is no longer written.
type Sealed struct {
	Number      uint64
	After, Last uint64 // bound the indexes of its entries
	Size        int64
	Newest      int64 // the time of its last entry, in Unix nanoseconds
}

// A Timeline wrote the entries from First up to the next timeline's.
type Timeline struct {
	First uint64
	ID    uint64
}

// Start returns the content of a new segment: its header, and the summary as its first group.
func Start(h Header, s Summary) []byte {
	b := append(h.Bytes(), make([]byte, GroupHeaderSize)...)
	b = order.AppendUint32(b, uint32(len(s.Sealed)))
	b = appendFixed(appendFixed(b, s.Sealed), s.Timelines)
	size := len(b) - HeaderSize - GroupHeaderSize
	for _, key := range slices.Sorted(maps.Keys(s.Notes)) {
		b = AppendNote(b, key, s.Notes[key])
	}
	SealGroup(b[HeaderSize:], h.Salt, HeaderSize, s.After, s.After, size)
	return b
}

func parseSummary(g Group) (Summary, error) {
	sealedSize, timelineSize := binary.Size(Sealed{}), binary.Size(Timeline{})
	if len(g.Entries) < 4 {
		return Summary{}, errBadSummary
	}
	count, b := int(order.Uint32(g.Entries)), g.Entries[4:]
	if count > len(b)/sealedSize || (len(b)-count*sealedSize)%timelineSize != 0 {
		return Summary{}, errBadSummary
	}
	sealed, timelines := b[:count*sealedSize], b[count*sealedSize:]
	s := Summary{
		After:     g.After,
		Sealed:    make([]Sealed, count),
		Timelines: make([]Timeline, len(timelines)/timelineSize),
		Notes:     map[string][]byte{},
	}
	_, err1 := binary.Decode(sealed, order, s.Sealed)
	_, err2 := binary.Decode(timelines, order, s.Timelines)
	return s, errors.Join(err1, err2, ApplyNotes(s.Notes, g.Notes))
}

var errBadSummary = errors.New("the segment's summary is malformed")
