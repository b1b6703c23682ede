package parquetfile

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/logplayer/logplayer/internal/row/column"
)

const (
	maxEntries    = 1 << 15
	maxEntryBytes = 1 << 20 // for all entries together
	// If the first values of a page hardly repeat, the column probably has more than maxEntries distinct values.
	sampleSize, minSampleRepeats = 1 << 10, 16
)

// A dictionary assigns an index to each distinct value of a column. Its Leaf holds the values in that order.
type dictionary struct {
	column.Leaf
	keys    []key
	table   *[2 * maxEntries]uint16 // a hash table with linear probing; a slot holds an index into keys plus 1
	used    []uint16                // the slots of table that reset must clear
	indexes []int32
}

// A key identifies a value. It holds a number, or up to 15 bytes and their length, or the hash of a longer value.
type key struct{ low, high uint64 }

const hashed = 0xff << 56

// The hash is seeded at random, so that producers cannot choose values that collide.
var seed, salt = maphash.MakeSeed(), key{rand.Uint64(), rand.Uint64()}

func (d *dictionary) reset() {
	if d.table == nil {
		d.table = new([2 * maxEntries]uint16)
	}
	for _, at := range d.used {
		d.table[at] = 0
	}
	d.keys, d.used = d.keys[:0], d.used[:0]
	d.U32, d.U64, d.Data = d.U32[:0], d.U64[:0], d.Data[:0]
}

// encode returns the index of each of a page's values, unless they repeat too little for a dictionary to save
// space.
func (d *dictionary) encode(page *column.Leaf) (indexes []int32, worthwhile bool) {
	n, before := page.Values(), len(d.keys)
	d.indexes = slices.Grow(d.indexes[:0], n)[:n]
	first := min(n, sampleSize)
	if !d.encodeRange(page, 0, first) || len(d.keys)-before > sampleSize-minSampleRepeats {
		return nil, false
	}
	if !d.encodeRange(page, first, n) {
		return nil, false
	}
	// Some readers reject an empty dictionary.
	return d.indexes, len(d.keys) > 0 && len(d.keys)-before <= n*9/10
}

// encodeRange sets the indexes of some of a page's values. It returns false if the dictionary is full.
func (d *dictionary) encodeRange(page *column.Leaf, from, to int) bool {
	for i := from; i < to; i++ {
		var k key
		switch {
		case page.U64 == nil:
			i = encodeKnownNumbers(d, page.U32[:to], i)
			k.low = uint64(page.U32[min(i, to-1)])
		case page.Data == nil:
			i = encodeKnownNumbers(d, page.U64[:to], i)
			k.low = page.U64[min(i, to-1)]
		default:
			i = d.encodeKnownBytes(page.Data, page.U64[:to], i)
			k = keyOf(page.Bytes(min(i, to-1)))
		}
		if i < to && !d.findOrAdd(k, page, i) {
			return false
		}
	}
	return true
}

// encodeKnownNumbers and encodeKnownBytes set indexes for as long as each value is in the first slot that they
// probe, and return where they stopped. They are fast because their loops make no calls.
func encodeKnownNumbers[T uint32 | uint64](d *dictionary, values []T, i int) int {
	table, keys, indexes := d.table, d.keys, d.indexes[:len(values)]
	for ; i < len(values); i++ {
		k := key{low: uint64(values[i])}
		entry := int(table[k.hash()]) - 1
		if entry < 0 || keys[entry].low != k.low {
			break
		}
		indexes[i] = int32(entry)
	}
	return i
}

func (d *dictionary) encodeKnownBytes(data []byte, refs []uint64, i int) int {
	table, keys, indexes := d.table, d.keys, d.indexes[:len(refs)]
	for ; i < len(refs); i++ {
		start, n := int(refs[i]>>32), uint32(refs[i])
		if i > 0 && refs[i] == refs[i-1] {
			indexes[i] = indexes[i-1]
			continue
		} else if n > 15 || start+16 > len(data) {
			break
		}
		k := shortKey((*[16]byte)(data[start:start+16]), int(n))
		entry := int(table[k.hash()]) - 1
		if entry < 0 || keys[entry] != k {
			break
		}
		indexes[i] = int32(entry)
	}
	return i
}

// findOrAdd is the slow path, which sets the index of any value. It returns false if the dictionary is full.
func (d *dictionary) findOrAdd(k key, page *column.Leaf, i int) bool {
	for at := k.hash(); d.table[at] != 0 || d.add(k, at, page, i); at++ {
		entry := int(d.table[at]) - 1
		if d.keys[entry] == k && (k.high != hashed || bytes.Equal(d.Bytes(entry), page.Bytes(i))) {
			d.indexes[i] = int32(entry)
			return true
		}
	}
	return false
}

func (k key) hash() uint16 {
	high, low := bits.Mul64(k.low^salt.low, k.high^salt.high)
	return uint16((high ^ low) * 0x9e3779b97f4a7c15 >> 48)
}

func keyOf(value []byte) key {
	var short [16]byte
	if len(value) >= len(short) {
		return key{maphash.Bytes(seed, value), hashed}
	}
	return shortKey(&short, copy(short[:], value))
}

func shortKey(b *[16]byte, n int) key {
	return key{binary.LittleEndian.Uint64(b[:]) & masks[n].low, binary.LittleEndian.Uint64(b[8:])&masks[n].high | uint64(n)<<56}
}

// masks keep the first n of 16 bytes.
var masks = func() (masks [16]key) {
	for n := range masks {
		masks[n] = key{1<<(8*n) - 1, 1<<(8*max(n-8, 0)) - 1}
	}
	return masks
}()

func (d *dictionary) add(k key, at uint16, page *column.Leaf, i int) bool {
	switch {
	case len(d.keys) == maxEntries || page.Data != nil && len(d.Data)+len(page.Bytes(i)) > maxEntryBytes:
		return false
	case page.Data != nil:
		d.AddBytes(page.Bytes(i))
	case page.U64 != nil:
		d.U64 = append(d.U64, k.low)
	default:
		d.U32 = append(d.U32, uint32(k.low))
	}
	d.keys, d.used = append(d.keys, k), append(d.used, at)
	d.table[at] = uint16(len(d.keys))
	return true
}
