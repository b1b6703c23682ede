package rowindex

import (
	"fmt"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func hashOf(n int) Hash { return HashOf(fmt.Append(nil, n)) }

func rowsOf(t *testing.T, x *Index, h Hash) (rows []uint32) {
	check.OK(t, x.Find(h, func(row uint32) bool { rows = append(rows, row); return true }))
	return rows
}

func TestEachKeyIsFoundAndNoOther(t *testing.T) {
	for _, n := range []int{0, 1, 1000, 100_000} {
		hashes := make([]Hash, n, n+10_000)
		for i := range hashes {
			hashes[i] = hashOf(i)
		}
		for range 10_000 {
			hashes = append(hashes, hashOf(-1))
		}
		x := check.Must(New(hashes))
		check.Equal(t, x.file != nil, n == 100_000)
		for i := 0; i < n; i += 7 {
			check.Equal(t, rowsOf(t, x, hashOf(i)), []uint32{uint32(i)})
			check.Equal(t, len(rowsOf(t, x, hashOf(n+i))), 0)
		}
		check.Equal(t, len(rowsOf(t, x, hashOf(-1))), 10_000)
		x.Close()
	}
}

func TestIndexesShareABoundOnMemory(t *testing.T) {
	var all []*Index
	for range 100 {
		all = append(all, check.Must(New(make([]Hash, 50_000))))
		check.Equal(t, onHeap.Load() <= heapBytes, true)
	}
	check.Equal(t, []bool{all[0].file == nil, all[99].file == nil}, []bool{true, false})
	for _, x := range all {
		x.Close()
	}
	check.Equal(t, onHeap.Load(), 0)
}
