// Package rowindex finds the rows of one data file by the hashes of their keys.
//
// A data file never changes, so neither does its index, and nothing that any engine does to a table can make one wrong.
// An index is never stored: it is built from the file when it is first needed. All the indexes of a process share
// heapBytes of memory. Past that they lie in temporary files, of which only 2.5 bytes a row are mapped.
package rowindex

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"math/bits"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A Hash stands for a key. Its seeds are random, so no input can aim at a collision. An index compares 96 of its bits
// and its bucket: among a billion keys, two are taken for one with a chance below 1 in 10^11.
type Hash struct{ high, low uint64 }

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// HashOf returns the hash of a key.
func HashOf(key []byte) Hash { return Hash{maphash.Bytes(seeds[0], key), maphash.Bytes(seeds[1], key)} }

// The top bits of a hash choose its bucket. Its low 16 are its tag, and 80 more are in its entry.
func (h Hash) bucket(buckets int) int {
	bucket, _ := bits.Mul64(h.high, uint64(buckets))
	return int(bucket)
}

func (h Hash) tag() uint16 { return uint16(h.high) }

func (h Hash) rest() (rest [entryBytes - 4]byte) {
	order.PutUint64(rest[:], h.low)
	order.PutUint16(rest[8:], uint16(h.high>>16))
	return rest
}

var order = binary.LittleEndian

const (
	rowsInBucket = 8
	entryBytes   = 10 + 4 // the rest of a hash, and a row
	heapBytes    = 32 << 20
	// An index of more than this never takes from heapBytes, which is better spent on the many small files.
	largeBytes = 1 << 20
)

var onHeap atomic.Int64

// An Index has three parts: where each bucket begins, a tag for each row in the order of the buckets, and an entry for
// each in the same order. Most keys that are looked for are in another file, and the tags alone say so.
type Index struct {
	rows, buckets int
	starts, tags  []byte
	entries       []byte   // nil if they are in the file
	file          *os.File // nil if all is on the heap
	mapped        []byte
}

// New returns the index of a file whose rows have the hashes. It must be closed.
func New(hashes []Hash) (*Index, error) {
	x := &Index{rows: len(hashes), buckets: len(hashes)/rowsInBucket + 1}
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

func (x *Index) entriesAt() int { return 4*(x.buckets+1) + 2*x.rows }

func (x *Index) slice(data []byte) {
	x.starts, x.tags = data[:4*(x.buckets+1)], data[4*(x.buckets+1):x.entriesAt()]
}

// fill is a counting sort.
func (x *Index) fill(hashes []Hash) {
	next := make([]uint32, x.buckets+1)
	for _, h := range hashes {
		next[h.bucket(x.buckets)+1]++
	}
	for i := 1; i < len(next); i++ {
		next[i] += next[i-1]
		order.PutUint32(x.starts[4*i:], next[i])
	}
	for row, h := range hashes {
		bucket, rest := h.bucket(x.buckets), h.rest()
		at := int(next[bucket])
		next[bucket]++
		order.PutUint16(x.tags[2*at:], h.tag())
		copy(x.entries[at*entryBytes:], rest[:])
		order.PutUint32(x.entries[at*entryBytes+len(rest):], uint32(row))
	}
}

func (x *Index) spill(data []byte) (err error) {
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

// Rows returns how many the file has.
func (x *Index) Rows() int { return x.rows }

// Find calls found with each row that has a hash, for as long as that returns true.
func (x *Index) Find(h Hash, found func(row uint32) bool) error {
	bucket := x.starts[4*h.bucket(x.buckets):]
	at, end := int(order.Uint32(bucket)), int(order.Uint32(bucket[4:]))
	for at < end && order.Uint16(x.tags[2*at:]) != h.tag() {
		at++
	}
	const mostAtOnce = 4096 // a table with no key may have any number of equal rows
	for ; at < end; at += mostAtOnce {
		n := min(end-at, mostAtOnce)
		entries, err := x.read(at, n)
		if err != nil {
			return err
		}
		rest := h.rest()
		for i := range n {
			entry := entries[i*entryBytes:]
			isSame := order.Uint16(x.tags[2*(at+i):]) == h.tag() && [len(rest)]byte(entry) == rest
			if isSame && !found(order.Uint32(entry[len(rest):])) {
				return nil
			}
		}
	}
	return nil
}

func (x *Index) read(at, n int) ([]byte, error) {
	if x.file == nil {
		return x.entries[at*entryBytes:], nil
	}
	entries := make([]byte, n*entryBytes)
	_, err := x.file.ReadAt(entries, int64(x.entriesAt()+at*entryBytes))
	return entries, err
}

// Close frees the index, which may be nil.
func (x *Index) Close() {
	switch {
	case x == nil:
	case x.file == nil:
		onHeap.Add(-int64(x.entriesAt() + len(x.entries)))
	default:
		_, _ = unix.Munmap(x.mapped), x.file.Close() // nothing was written since the file was mapped
	}
}
