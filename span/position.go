package span

import (
	"encoding/binary"
	"fmt"
)

// A Position is a point in one log's history, as seen through one selector. Positions compare
// with ==. The zero Position is empty: it stands for index 0 of any log.
type Position struct {
	log      uint64
	timeline uint64 // of the entry at index; 0 at index 0
	index    uint64
	selector uint64 // 0 for the whole log
}

// NewPosition returns the position with the given parts.
func NewPosition(logID, timeline, index, selector uint64) Position {
	return Position{log: logID, timeline: timeline, index: index, selector: selector}
}

// LogID returns the random id that the log drew when it was made.
func (p Position) LogID() uint64 { return p.log }

// Timeline returns the random id of the run of the log that wrote the entry at Index. The same
// index and timeline mean the same history up to there.
func (p Position) Timeline() uint64 { return p.timeline }

// Index returns the index of the last entry that the position covers.
func (p Position) Index() uint64 { return p.index }

// Selector returns the fingerprint of the selector.
func (p Position) Selector() uint64 { return p.selector }

// IsEmpty reports whether p is the zero Position.
func (p Position) IsEmpty() bool { return p == Position{} }

// Under returns the same point in the log as seen through the selector with that fingerprint.
func (p Position) Under(selector uint64) Position {
	p.selector = selector
	return p
}

// String describes the position for people.
func (p Position) String() string {
	if p.IsEmpty() {
		return "empty"
	}
	return fmt.Sprintf("index %d (log %x, timeline %x, selector %x)", p.index, p.log, p.timeline, p.selector)
}

const (
	positionVersion = 1
	positionSize    = 1 + 4*8
)

// Bytes returns the position in the opaque form that a store keeps. Equal positions give equal
// bytes, and every later release reads them.
func (p Position) Bytes() []byte {
	b := append(make([]byte, 0, positionSize), positionVersion)
	for _, part := range [...]uint64{p.log, p.timeline, p.index, p.selector} {
		b = binary.BigEndian.AppendUint64(b, part)
	}
	return b
}

// ParsePosition reads what Position.Bytes wrote. No bytes give the empty position.
func ParsePosition(b []byte) (Position, error) {
	switch {
	case len(b) == 0:
		return Position{}, nil
	case b[0] != positionVersion:
		return Position{}, fmt.Errorf("the stored position has format %d, and this release reads format %d", b[0], positionVersion)
	case len(b) != positionSize:
		return Position{}, fmt.Errorf("the stored position has %d bytes instead of %d", len(b), positionSize)
	}
	part := func(i int) uint64 { return binary.BigEndian.Uint64(b[1+8*i:]) }
	return NewPosition(part(0), part(1), part(2), part(3)), nil
}
