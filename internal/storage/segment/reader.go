package segment

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
)

// readAhead is how much one read fetches while groups are small.
const readAhead = 256 << 10

// A Reader steps through the groups of one segment. It never reuses the bytes that it returns.
type Reader struct {
	Header Header
	// Offset is where the next group starts, and Limit is where reading stops. Both may be set.
	Offset, Limit int64

	file     io.ReaderAt
	path     string
	window   []byte
	windowAt int64
	lastSize int64 // of the previous group's body
}

// NewReader reads a segment's header, and checks that it is the expected one.
func NewReader(file io.ReaderAt, path string, logID, number uint64, limit int64) (*Reader, error) {
	header, err := ReadHeader(file, path)
	if err != nil {
		return nil, err
	}
	if header.LogID != logID || header.Number != number {
		return nil, &Damage{path, 0, fmt.Sprintf("the file is segment %d of log %x, not segment %d of log %x",
			header.Number, header.LogID, number, logID)}
	}
	return &Reader{Header: header, Offset: HeaderSize, Limit: limit, file: file, path: path}, nil
}

// Summary reads the segment's first group.
func (r *Reader) Summary() (Summary, error) {
	g, err := r.Next(0)
	if errors.Is(err, io.EOF) {
		return Summary{}, r.Damage("the file is cut short")
	} else if err != nil {
		return Summary{}, err
	}
	s, err := parseSummary(g)
	if err != nil {
		return Summary{}, &Damage{r.path, g.Offset, err.Error()}
	}
	return s, nil
}

// Next returns the next group, or io.EOF at the limit. It skips groups whose last index is below from, without
// reading their bodies. After an error, Offset is the start of the group that failed.
func (r *Reader) Next(from uint64) (Group, error) {
	for r.Offset < r.Limit {
		b, err := r.read(r.Offset, GroupHeaderSize, r.lastSize < readAhead/2)
		if err != nil {
			return Group{}, err
		}
		g, ok := parseGroupHeader(b, r.Header.Salt, r.Offset)
		if !ok {
			return Group{}, r.Damage("a group's header does not match its checksum")
		}
		r.lastSize = g.entriesSize + g.notesSize
		if g.Last < from {
			r.Offset = g.End()
			continue
		}
		body, err := r.read(r.Offset+GroupHeaderSize, r.lastSize, r.lastSize < readAhead/2)
		if err != nil {
			return Group{}, err
		}
		if crc32.Checksum(body, castagnoli) != g.checksum {
			return Group{}, r.Damage("a group does not match its checksum")
		}
		g.Entries, g.Notes = body[:g.entriesSize:g.entriesSize], body[g.entriesSize:]
		r.Offset = g.End()
		return g, nil
	}
	return Group{}, io.EOF
}

// Damage returns the error for damage at Offset.
func (r *Reader) Damage(cause string) error { return &Damage{r.path, r.Offset, cause} }

// A Remainder describes the rest of a segment, from the first offset that does not hold a valid group.
type Remainder struct {
	// Written counts its bytes up to the last that is not zero.
	Written int64
	// Marked means that a later group follows, which proves that the invalid bytes were once durable.
	Marked bool
	// Last is the highest index that a group header in it names.
	Last uint64
}

// Finish decides whether the last segment may end where Next stopped with the given error. The segment is known to
// have been durable up to mark, which comes from the head. A write that a crash left unfinished is not an error.
func (r *Reader) Finish(mark int64, stop error) (Remainder, error) {
	if errors.Is(stop, io.EOF) {
		if r.Offset < mark {
			return Remainder{}, r.Damage(fmt.Sprintf("the file is cut short: it had at least %d bytes", mark))
		}
		return Remainder{}, nil
	}
	if _, damaged := errors.AsType[*Damage](stop); !damaged {
		return Remainder{}, stop
	}
	rest, err := r.remainder()
	if err == nil && (rest.Marked || r.Offset < mark) {
		err = stop
	}
	return rest, err
}

func (r *Reader) remainder() (Remainder, error) {
	var rest Remainder
	for at := r.Offset; at < r.Limit; at += readAhead {
		b, err := r.read(at, min(readAhead+GroupHeaderSize-1, r.Limit-at), false)
		if err != nil {
			return rest, err
		}
		for i, c := range slices.Backward(b) {
			if c != 0 {
				rest.Written = at + int64(i) + 1 - r.Offset
				break
			}
		}
		for i := 0; i+GroupHeaderSize <= len(b); i++ {
			if g, ok := parseGroupHeader(b[i:], r.Header.Salt, at+int64(i)); ok {
				rest.Marked = rest.Marked || g.Offset > r.Offset
				rest.Last = max(rest.Last, g.Last)
			}
		}
	}
	return rest, nil
}

func (r *Reader) read(offset, size int64, ahead bool) ([]byte, error) {
	if start := offset - r.windowAt; start >= 0 && start+size <= int64(len(r.window)) {
		return r.window[start : start+size], nil
	}
	if offset+size > r.Limit {
		return nil, r.Damage("the file ends inside a group")
	}
	fetch := size
	if ahead {
		fetch = min(readAhead, r.Limit-offset)
	}
	window := make([]byte, fetch)
	n, err := r.file.ReadAt(window, offset)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case int64(n) < size:
		return nil, r.Damage("the file is cut short")
	}
	r.window, r.windowAt = window[:n], offset
	return window[:size], nil
}
