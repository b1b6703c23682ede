package rowindex

import (
	"fmt"
	"slices"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func hashOf(n int) Hash { return HashOf(fmt.Append(nil, n)) }

func hashesOf(from, to int) (hashes []Hash) {
	for n := from; n < to; n++ {
		hashes = append(hashes, hashOf(n))
	}
	return hashes
}

func placesOf(t *testing.T, s *Set, n int) (places []string) {
	check.OK(t, s.Find([]Hash{hashOf(n)}, func(_ int, path string, row uint32) bool {
		places = append(places, fmt.Sprint(path, ":", row))
		return true
	}))
	return places
}

func newSet(t *testing.T) *Set {
	s := new(Set)
	t.Cleanup(func() { s.KeepOnly(func(string) bool { return false }) })
	return s
}

func TestEachKeyIsFoundAndNoOther(t *testing.T) {
	for _, n := range []int{0, 1, 1000, 100_000} {
		s := newSet(t)
		check.OK(t, s.Add("f", append(hashesOf(0, n), slices.Repeat([]Hash{hashOf(-1)}, 10_000)...)))
		check.Equal(t, s.parts[0].file != nil, n == 100_000)
		for i := 0; i < n; i += 7 {
			check.Equal(t, placesOf(t, s, i), []string{fmt.Sprint("f:", i)})
			check.Equal(t, placesOf(t, s, n+i), nil)
		}
		check.Equal(t, len(placesOf(t, s, -1)), 10_000)
	}
}

func TestThousandsOfFilesAreInAFewPartsThatShrinkWithThem(t *testing.T) {
	s, other := newSet(t), newSet(t)
	for file := range 5000 {
		check.OK(t, []*Set{s, other}[file%2].Add(fmt.Sprint(file), hashesOf(20*file, 20*file+file%20)))
	}
	check.OK(t, s.TakeAll(other))
	check.Equal(t, len(s.parts) < 40, true)
	s.KeepOnly(func(path string) bool { return len(path) < 4 })
	rows := 0
	for _, p := range s.parts {
		rows += p.rows
	}
	check.Equal(t, rows <= 2*9500, true)
	for n := 0; n < 100_000; n += 3 {
		var want []string
		if file := n / 20; file < 1000 && n%20 < file%20 {
			want = []string{fmt.Sprint(file, ":", n%20)}
		}
		check.Equal(t, placesOf(t, s, n), want)
	}
}

func TestSetsShareABoundOnMemory(t *testing.T) {
	t.Run("while they are in use", func(t *testing.T) {
		var last *Set
		for range 50 {
			last = newSet(t)
			check.OK(t, last.Add("f", make([]Hash, 50_000)))
			check.Equal(t, onHeap.Load() <= heapBytes, true)
		}
		check.Equal(t, last.parts[0].file != nil, true)
	})
	check.Equal(t, onHeap.Load(), 0)
}
