package verify

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"io"
	"iter"
	"os"

	"github.com/logplayer/logplayer/span"
)

const (
	buckets = 128
	// chunkBytes is about how much of the spill is compared at a time.
	chunkBytes = 8 << 20
)

// A record is a key of the snapshot, if count is 0, or else a mutation of the log.
type record struct {
	count uint64
	delta int64
	op    span.Op
	kind  recordKind
	// version is the number of the tableVersion that a mutation went to. Only the snapshot's records have a table.
	version    uint32
	table      string
	key, value []byte
}

// A recordKind says how a mutation's value is to be taken.
type recordKind uint8

const (
	digested recordKind = iota
	wholeRow            // a source's, which a later mutation may build on
	partialRow
	movedRow // a partial row that builds on the row of the delete before it
	counted  // a row with no key, under its own text. The store has it as often as the deltas add up to
)

// A spill keeps records on disk. Those of one key come back together, in the order of adding.
type spill struct {
	seed    maphash.Seed
	buckets []bucket
	buffer  []byte
}

type bucket struct {
	file   *os.File
	writer *bufio.Writer
	size   uint64
}

func newSpill() (*spill, error) {
	s := &spill{seed: maphash.MakeSeed()}
	for range buckets {
		file, err := os.CreateTemp("", "logplayer-verify-")
		if err == nil {
			s.buckets = append(s.buckets, bucket{file: file, writer: bufio.NewWriterSize(file, 32<<10)})
			err = os.Remove(file.Name()) // so that nothing is left behind, however the process ends
		}
		if err != nil {
			return nil, errors.Join(err, s.close())
		}
	}
	return s, nil
}

func (s *spill) close() (err error) {
	for _, b := range s.buckets {
		err = errors.Join(err, b.file.Close())
	}
	return err
}

func (s *spill) hash(r record) uint64 {
	return maphash.Bytes(s.seed, r.key) // a table may be renamed
}

const headSize = 8 + 8 + 2 + 4*4

var order = binary.LittleEndian

func (s *spill) add(r record) error {
	b := append(order.AppendUint64(order.AppendUint64(s.buffer[:0], r.count), uint64(r.delta)), byte(r.op), byte(r.kind))
	for _, size := range [...]int{len(r.table), len(r.key), len(r.value), int(r.version)} {
		b = order.AppendUint32(b, uint32(size))
	}
	s.buffer = append(append(append(b, r.table...), r.key...), r.value...)
	bucket := &s.buckets[s.hash(r)%buckets]
	bucket.size += uint64(len(s.buffer))
	_, err := bucket.writer.Write(s.buffer)
	return err
}

// chunks yields one function for each chunk of the keys, which reads that chunk's records. A bucket that is too large
// is read several times, for a part of its keys each time.
func (s *spill) chunks() iter.Seq[func(func(record)) error] {
	return func(yield func(func(func(record)) error) bool) {
		for _, b := range s.buckets {
			passes := b.size/chunkBytes + 1
			for pass := range passes {
				chunk := func(take func(record)) error {
					return b.read(func(r record) {
						if s.hash(r)/buckets%passes == pass {
							take(r)
						}
					})
				}
				if !yield(chunk) {
					return
				}
			}
		}
	}
}

// read hands out records whose bytes last only for the call.
func (b bucket) read(take func(record)) error {
	if err := b.writer.Flush(); err != nil {
		return err
	}
	reader := bufio.NewReaderSize(io.NewSectionReader(b.file, 0, int64(b.size)), 64<<10)
	var head [headSize]byte
	var body []byte
	for {
		if _, err := io.ReadFull(reader, head[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		table, key, value := order.Uint32(head[18:]), order.Uint32(head[22:]), order.Uint32(head[26:])
		body = append(body[:0], make([]byte, table+key+value)...)
		if _, err := io.ReadFull(reader, body); err != nil {
			return err
		}
		take(record{
			count: order.Uint64(head[0:]), delta: int64(order.Uint64(head[8:])), op: span.Op(head[16]),
			kind: recordKind(head[17]), version: order.Uint32(head[30:]),
			table: string(body[:table]), key: body[table : table+key], value: body[table+key:],
		})
	}
}
