package column

import (
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestNewSlotsAreZeroInABatchThatIsUsedAgain(t *testing.T) {
	b := NewBatch(check.Must(ParseList("n:long,a:array<integer>")))
	n, a := b.Columns[0], b.Columns[1]
	item := a.Children[0]
	for _, rows := range []int{5000, 10, 20_000, 7000} {
		for i := range rows {
			row := b.AddRow()
			if n.U64[row] != 0 || n.State[row] != Unset || a.U64[row] != 0 {
				t.Fatalf("row %d of %d has an earlier value", row, rows)
			}
			n.U64[row], n.State[row] = 7, Set
			items := i % 3
			if i == 9 { // more than is zeroed at a time
				items = zeroedBytes
			}
			first, _ := a.AddItems(row, items)
			for slot := first; slot < first+items; slot++ {
				if item.U32[slot] != 0 || item.State[slot] != Unset {
					t.Fatalf("item %d of %d rows has an earlier value", slot, rows)
				}
				item.U32[slot], item.State[slot] = 7, Set
			}
		}
		for row := range rows {
			check.Equal(t, n.U64[row], 7)
		}
		b.Reset()
	}
}

func TestRaiseAddsOnlyToTheHighestLevel(t *testing.T) {
	for highest := range 255 {
		var from []uint8
		for level := range highest + 1 {
			from = append(from, uint8(level), uint8(highest), 0)
		}
		to := make([]uint8, len(from))
		raise(to, from, uint8(highest))
		for i, want := range from {
			if int(want) == highest {
				want++
			}
			check.Equal(t, to[i], want)
		}
	}
}
