package rowindex

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A Hash stands for a key. Its seeds are random, so no input can aim at a collision. It has 96 bits: among a billion keys,
// two are taken for one with a chance below 1 in 10^11.
type Hash struct{ high, middle, low uint32 }

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// HashOf returns the hash of a key.
func HashOf(key []byte) Hash {
	first, second := maphash.Bytes(seeds[0], key), maphash.Bytes(seeds[1], key)
	return Hash{uint32(first >> 32), uint32(first), uint32(second)}
}

// The high part of a hash chooses its bucket. Its lowest 16 bits are its tag, and the rest is in its entry.
func (h Hash) bucket(buckets int) int { return int(uint64(h.high) * uint64(buckets) >> 32) }

func (h Hash) tag() uint16 { return uint16(h.low) }

func (h Hash) putEntry(entry []byte, row uint32) {
	order.PutUint32(entry, h.high)
	order.PutUint32(entry[4:], h.middle)
	order.PutUint16(entry[8:], uint16(h.low>>16))
	order.PutUint32(entry[10:], row)
}

func parseEntry(entry []byte, tag uint16) (h Hash, row uint32) {
	return Hash{order.Uint32(entry), order.Uint32(entry[4:]), uint32(order.Uint16(entry[8:]))<<16 | uint32(tag)}, order.Uint32(entry[10:])
}

var order = binary.LittleEndian

const (
	rowsInBucket = 8
	entryBytes   = 10 + 4 // the rest of a hash, and a row
	heapBytes    = 32 << 20
	// An index of more than this never takes from heapBytes, which is better spent on the small ones.
	largeBytes = 1 << 20
)

var onHeap atomic.Int64

// An index never changes. It has three parts: where each bucket begins, a tag for each row in the order of the buckets, and an entry for
// each in the same order. Most keys that are looked for are in another index, and the tags alone say so.
type index struct {
	rows, buckets int
	starts, tags  []byte
	entries       []byte   // nil if they are in the file
	file          *os.File // nil if all is on the heap
	mapped        []byte
}

// newIndex returns the index of rows that have the hashes. It must be closed.
func newIndex(hashes []Hash) (*index, error) {
	x := &index{rows: len(hashes), buckets: len(hashes)/rowsInBucket + 1}
	data := make([]byte, x.entriesAt()+x.rows*entryBytes)
	x.slice(data)
	x.entries = data[x.entriesAt():]
	x.fill(hashes)
	if size := int64(len(data)); size <= largeBytes {
		if onHeap.Add(size) <= heapBytes {
			return x, nil
		}
		onHeap.Add(-size)
	}
	if err := x.spill(data); err != nil {
		return nil, fmt.Errorf("cannot keep an index of keys in %s: %w", os.TempDir(), err)
	}
	return x, nil
}

func (x *index) entriesAt() int { return 4*(x.buckets+1) + 2*x.rows }

func (x *index) slice(data []byte) {
	x.starts, x.tags = data[:4*(x.buckets+1)], data[4*(x.buckets+1):x.entriesAt()]
}

// fill is a counting sort.
func (x *index) fill(hashes []Hash) {
	next := make([]uint32, x.buckets+1)
	for _, h := range hashes {
		next[h.bucket(x.buckets)+1]++
	}
	for i := 1; i < len(next); i++ {
		next[i] += next[i-1]
		order.PutUint32(x.starts[4*i:], next[i])
	}
	for row, h := range hashes {
		bucket := h.bucket(x.buckets)
		at := int(next[bucket])
		next[bucket]++
		order.PutUint16(x.tags[2*at:], h.tag())
		h.putEntry(x.entries[at*entryBytes:], uint32(row))
	}
}

func (x *index) spill(data []byte) (err error) {
	x.file, err = os.CreateTemp("", "logplayer-index-")
	if err != nil {
		return err
	}
	err = os.Remove(x.file.Name()) // so that nothing is left behind, however the process ends
	if err == nil {
		_, err = x.file.Write(data)
	}
	if err == nil {
		x.mapped, err = unix.Mmap(int(x.file.Fd()), 0, x.entriesAt(), unix.PROT_READ, unix.MAP_SHARED)
	}
	if err != nil {
		return errors.Join(err, x.file.Close())
	}
	x.slice(x.mapped)
	x.entries = nil
	return nil
}

// find calls found with each row that has a hash, for as long as that returns true.
func (x *index) find(h Hash, found func(row uint32) bool) error {
	bucket := x.starts[4*h.bucket(x.buckets):]
	at, end := int(order.Uint32(bucket)), int(order.Uint32(bucket[4:]))
	for at < end && order.Uint16(x.tags[2*at:]) != h.tag() {
		at++
	}
	if at == end {
		return nil
	}
	return x.scan(at, end, func(its Hash, row uint32) bool { return its != h || found(row) })
}

// scan calls f with the entries of a range, for as long as that returns true.
func (x *index) scan(at, end int, f func(h Hash, row uint32) bool) error {
	const mostAtOnce = 4096 // a bucket may be large, since a table with no key may have any number of equal rows
	for ; at < end; at += mostAtOnce {
		n := min(end-at, mostAtOnce)
		entries, err := x.read(at, n)
		if err != nil {
			return err
		}
		for i := range n {
			if !f(parseEntry(entries[i*entryBytes:], order.Uint16(x.tags[2*(at+i):]))) {
				return nil
			}
		}
	}
	return nil
}

func (x *index) read(at, n int) ([]byte, error) {
	if x.file == nil {
		return x.entries[at*entryBytes:], nil
	}
	entries := make([]byte, n*entryBytes)
	_, err := x.file.ReadAt(entries, int64(x.entriesAt()+at*entryBytes))
	return entries, err
}

func (x *index) close() {
	if x.file == nil {
		onHeap.Add(-int64(x.entriesAt() + len(x.entries)))
	} else {
		_, _ = unix.Munmap(x.mapped), x.file.Close() // nothing was written since the file was mapped
	}
}
