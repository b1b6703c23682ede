package writer

import (
	"sync/atomic"

	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// A Tally has the rescued and dead records of transactions that have been checked, in order. They are counted only
// once their transaction is appended, so one that is refused or sent twice adds nothing.
type Tally []tallied

type tallied struct {
	number        uint64
	table         string
	rescued, dead uint64
}

func (t *Tally) add(number uint64, table string, rescued, dead uint64) {
	if n := len(*t); n == 0 || (*t)[n-1].number != number || (*t)[n-1].table != table {
		*t = append(*t, tallied{number: number, table: table})
	}
	last := &(*t)[len(*t)-1]
	last.rescued, last.dead = last.rescued+rescued, last.dead+dead
}

// Totals returns how many records were rescued, and how many are dead letters.
func (t Tally) Totals() (rescued, dead uint64) {
	for _, each := range t {
		rescued, dead = rescued+each.rescued, dead+each.dead
	}
	return rescued, dead
}

type recordCounts struct{ rescued, dead atomic.Uint64 }

// Count adds a tally to the tables' counts, up to the transaction with a number, and returns the rest. A Validator that
// is used by itself gives all records the number 0.
func (w *Writer) Count(t Tally, through uint64) (rest Tally) {
	for ; len(t) > 0 && t[0].number <= through; t = t[1:] {
		counts := w.countsOf(t[0].table)
		counts.rescued.Add(t[0].rescued)
		counts.dead.Add(t[0].dead)
	}
	return t
}

func (w *Writer) countsOf(table string) *recordCounts {
	counts, _ := w.counts.LoadOrStore(table, new(recordCounts))
	return counts.(*recordCounts)
}

// TableCounts returns the counts of each table that has a rescue column or a dead-letter table, by name.
func (w *Writer) TableCounts() (all []*pb.RecordCounts) {
	for _, schema := range w.Tables() {
		if schema.Rescue() || schema.DeadLetters() != "" {
			counts := w.countsOf(schema.Table())
			all = append(all, &pb.RecordCounts{Name: schema.Table(), Rescued: counts.rescued.Load(), Dead: counts.dead.Load(), DeadLetters: schema.DeadLetters()})
		}
	}
	return all
}
