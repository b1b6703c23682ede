package segment

import (
	"bytes"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

var (
	header  = Header{LogID: 1, Number: 2, Salt: 3}
	summary = Summary{After: 9, Sealed: []Sealed{{1, 0, 9, 500, 7}}, Timelines: []Timeline{{1, 5}, {4, 6}}, Notes: map[string][]byte{"a": {1}, "b": {}}}
)

func readSummary(file []byte) (*Reader, Summary, error) {
	r, err := NewReader(bytes.NewReader(file), "file", header.LogID, header.Number, int64(len(file)))
	if err != nil {
		return nil, Summary{}, err
	}
	s, err := r.Summary()
	return r, s, err
}

// The checksums are made to fit, or the fuzzer would never get past them.
func FuzzSummary(f *testing.F) {
	f.Add(Start(header, summary)[HeaderSize+GroupHeaderSize:], uint16(76))
	f.Fuzz(func(t *testing.T, body []byte, split uint16) {
		file := append(append(header.Bytes(), make([]byte, GroupHeaderSize)...), body...)
		SealGroup(file[HeaderSize:], header.Salt, HeaderSize, 9, 9, min(int(split), len(body)))
		if _, s, err := readSummary(file); err == nil {
			_, again, err := readSummary(Start(header, s))
			check.OK(t, err)
			check.Equal(t, again, s)
		}
	})
}

// Whatever follows the last group, such as a user's bytes in a torn write, is a torn tail and
// nothing else. That includes a well-formed group made without the segment's salt.
func FuzzTail(f *testing.F) {
	start := Start(header, summary)
	forged := make([]byte, 1+GroupHeaderSize)
	SealGroup(forged[1:], 0, int64(len(start))+1, 9, 10, 0)
	f.Add(forged)
	f.Fuzz(func(t *testing.T, tail []byte) {
		r, s, err := readSummary(append(bytes.Clone(start), tail...))
		check.OK(t, err)
		check.Equal(t, s, summary)
		_, stop := r.Next(0)
		rest, err := r.Finish(0, stop)
		check.OK(t, err)
		check.Equal(t, int(rest.Written), len(bytes.TrimRight(tail, "\x00")))
	})
}

func FuzzHead(f *testing.F) {
	f.Add(Head{1, 2, 3, 4}.Bytes())
	f.Fuzz(func(t *testing.T, file []byte) {
		if head, err := ReadHead(bytes.NewReader(file), "head"); err == nil {
			check.Equal(t, bytes.HasPrefix(file, head.Bytes()), true)
		}
	})
}
