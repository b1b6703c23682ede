package binlog

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/go-mysql-org/go-mysql/replication"
)

// A spool holds a transaction's events until its end shows that they count. Each is its kind, its size in four bytes and
// its body. All but the latest of a large transaction are in a file.
type spool struct {
	create  func() (*os.File, error)
	file    *os.File
	written int64
	latest  *[]byte // nil until the first event
}

const (
	spoolHead   = 5
	spoolMemory = 512 << 10
)

var spoolBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (s *spool) size() int64 {
	if s.latest == nil {
		return 0
	}
	return s.written + int64(len(*s.latest))
}

func (s *spool) add(e Event) error {
	if s.latest == nil {
		s.latest = spoolBuffers.Get().(*[]byte)
	}
	*s.latest = binary.LittleEndian.AppendUint32(append(*s.latest, byte(e.Kind)), uint32(len(e.Body)))
	if len(*s.latest)+len(e.Body) <= spoolMemory {
		*s.latest = append(*s.latest, e.Body...)
		return nil
	}
	if err := s.write(*s.latest, e.Body); err != nil {
		return fmt.Errorf("cannot keep a large transaction in the temporary folder: %w", err)
	}
	*s.latest = (*s.latest)[:0]
	return nil
}

func (s *spool) write(pieces ...[]byte) (err error) {
	if s.file == nil {
		s.file, err = s.create()
	}
	for i := 0; err == nil && i < len(pieces); i++ {
		_, err = s.file.WriteAt(pieces[i], s.written)
		s.written += int64(len(pieces[i]))
	}
	return err
}

// truncate forgets the events that came after an earlier size.
func (s *spool) truncate(size int64) {
	if size < s.size() {
		s.written = min(s.written, size)
		*s.latest = (*s.latest)[:size-s.written]
	}
}

func (s *spool) each(f func(Event) error) error {
	if s.latest == nil {
		return nil
	}
	if s.file == nil {
		for c := (cursor{rest: *s.latest}); len(c.rest) > 0; {
			if err := f(Event{replication.EventType(c.number(1)), c.take(c.number(4))}); err != nil {
				return err
			}
		}
		return nil
	}
	in := bufio.NewReaderSize(io.MultiReader(io.NewSectionReader(s.file, 0, s.written), bytes.NewReader(*s.latest)), 256<<10)
	var head [spoolHead]byte
	var body []byte
	for left := s.size(); left > 0; left -= int64(spoolHead + len(body)) {
		_, err := io.ReadFull(in, head[:])
		if err == nil {
			size := int(binary.LittleEndian.Uint32(head[1:]))
			body = slices.Grow(body[:0], size)[:size]
			_, err = io.ReadFull(in, body)
		}
		if err == nil {
			err = f(Event{replication.EventType(head[0]), body})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // it has no name, and is never read again
	}
	if s.latest != nil {
		*s.latest = (*s.latest)[:0]
		spoolBuffers.Put(s.latest)
	}
	*s = spool{}
}
