package parquetfile

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/logplayer/logplayer/internal/column"
)

const (
	maxEntries    = 1 << 15
	maxEntryBytes = 1 << 20 // of all together
	// Hardly any repeat among so many values means that the column has more than maxEntries.
	sample, sampleRepeats = 1 << 10, 16
)

// A dictionary numbers the distinct values of a leaf, and is itself a leaf of them.
type dictionary struct {
	column.Leaf
	keys    []key
	table   *[2 * maxEntries]uint16 // a key's place in keys plus 1, at its hash or soon after
	used    []uint16                // in table
	indexes []int32
}

// A key is a number, or up to 15 bytes and their count, or the hash of more.
type key struct{ low, high uint64 }

const hashed = 0xff << 56

// Producers cannot know these, so they cannot choose values that collide.
var seed, salt = maphash.MakeSeed(), key{rand.Uint64(), rand.Uint64()}

func (d *dictionary) reset() {
	if d.table == nil {
		d.table = new([2 * maxEntries]uint16)
	}
	for _, at := range d.used {
		d.table[at] = 0
	}
	d.keys, d.used, d.U32, d.U64, d.Data = d.keys[:0], d.used[:0], d.U32[:0], d.U64[:0], d.Data[:0]
}

// index returns the number of each of a page's values, unless those repeat too little for a dictionary to pay.
func (d *dictionary) index(page *column.Leaf) (indexes []int32, pays bool) {
	n, before := page.Values(), len(d.keys)
	d.indexes = slices.Grow(d.indexes[:0], n)[:n]
	first := min(n, sample)
	if !d.number(page, 0, first) || len(d.keys)-before > sample-sampleRepeats || !d.number(page, first, n) {
		return nil, false
	}
	// Some readers take no dictionary that is empty.
	return d.indexes, len(d.keys) > 0 && len(d.keys)-before <= n*9/10
}

// number returns false once the dictionary is full.
func (d *dictionary) number(page *column.Leaf, from, to int) bool {
	table, indexes := d.table, d.indexes
	for i := from; i < to; i++ {
		var k key
		switch {
		case page.U64 == nil:
			k.low = uint64(page.U32[i])
		case page.Data == nil:
			k.low = page.U64[i]
		case i > 0 && page.U64[i] == page.U64[i-1]: // the very same bytes
			indexes[i] = indexes[i-1]
			continue
		default:
			k = keyOf(page.Bytes(i))
		}
		high, low := bits.Mul64(k.low^salt.low, k.high^salt.high)
		high, low = bits.Mul64(high^low, 0x9e3779b97f4a7c15)
		for at := uint16(high ^ low); ; at++ {
			if table[at] == 0 && !d.add(k, at, page, i) {
				return false
			}
			if entry := int(table[at]) - 1; d.keys[entry] == k && (k.high != hashed || bytes.Equal(d.Bytes(entry), page.Bytes(i))) {
				indexes[i] = int32(entry)
				break
			}
		}
	}
	return true
}

func keyOf(value []byte) key {
	n := len(value)
	if n > 15 {
		return key{maphash.Bytes(seed, value), hashed}
	} else if cap(value) < 16 {
		value = append(make([]byte, 0, 16), value...)
	}
	words, mask := value[:16], masks[n]
	return key{binary.LittleEndian.Uint64(words) & mask.low, binary.LittleEndian.Uint64(words[8:])&mask.high | uint64(n)<<56}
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
