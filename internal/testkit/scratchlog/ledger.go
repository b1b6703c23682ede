package scratchlog

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/logplayer/logplayer/span"
)

// A Ledger makes up records, and notes which of them a store should hold. It is for one goroutine.
type Ledger struct {
	mutation func(key, padding string) span.Mutation
	prefix   string // tells this ledger's keys from those of an earlier one
	made     []Record
	applied  []Record
}

// New returns a ledger whose records have the given form.
func New(mutation func(key, padding string) span.Mutation) *Ledger {
	return &Ledger{mutation: mutation, prefix: fmt.Sprintf("r%08x_", rand.Uint32())}
}

// Made returns every record so far, applied or not.
func (l *Ledger) Made() []Record { return l.made }

// Applied notes that the store should hold the records.
func (l *Ledger) Applied(records []Record) { l.applied = append(l.applied, records...) }

// Emptied notes that the store should hold nothing.
func (l *Ledger) Emptied() { l.applied = nil }

// Won notes as applied whichever of two batches for one place the store holds. Compare then
// objects if it holds both, neither or a mix.
func (l *Ledger) Won(keys []string, a, b Batch) {
	if slices.Contains(keys, b.Records[0].Key) {
		a = b
	}
	l.Applied(a.Records)
}

// Compare tells how the keys that a store holds differ from those applied, together with more.
func (l *Ledger) Compare(keys []string, more ...Record) error {
	held := make(map[string]int, len(keys))
	for _, key := range keys {
		held[key]++
	}
	for _, r := range slices.Concat(l.applied, more) {
		switch n := held[r.Key]; {
		case n == 0:
			return fmt.Errorf("record %s of entry %d is missing, though the position covers it. %s", r.Key, r.Index, together)
		case n > 1:
			return fmt.Errorf("record %s of entry %d was applied %d times. %s", r.Key, r.Index, n, together)
		}
		delete(held, r.Key)
	}
	for _, r := range l.made {
		if held[r.Key] > 0 {
			return fmt.Errorf("record %s of entry %d is there, though its span did not move the position past it. %s", r.Key, r.Index, together)
		}
	}
	return nil
}

const together = "Compare the position, write the data and store the new position in one transaction"
