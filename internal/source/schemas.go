package source

import (
	"sort"
	"sync"

	"github.com/logplayer/logplayer/span"
)

// reservations keep a try's schemas from being collected, from AddSchemas until the log has the states and entries
// that name them. A schema that is added during a survey is also kept until that ends, however long it waits.
type reservations struct {
	mu   sync.Mutex
	open []reservation
}

type reservation struct {
	release func()
	survey  uint64 // the latest that had begun
	// before is a number of the producer's, below which are all transactions that may have introduced the schemas.
	// It is 0 until that is known.
	before uint64
}

func (b *batcher) reserveSchemas(schemas []span.Schema) error {
	release, err := b.log.ReserveSchemas(schemas...)
	if err != nil {
		return err
	}
	begun, _ := b.surveys()
	b.reserved.mu.Lock()
	defer b.reserved.mu.Unlock()
	b.reserved.open = append(b.reserved.open, reservation{release: release, survey: begun})
	return nil
}

func (r *Runner) surveys() (begun, ended uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status.surveysBegun, r.status.surveysEnded
}

// releaseAppendedSchemas is for the end of a turn, when all that the turn has done is in the batch or in the log.
func (b *batcher) releaseAppendedSchemas() {
	b.reserved.mu.Lock()
	defer b.reserved.mu.Unlock()
	open := b.reserved.open
	if len(open) == 0 || b.broken != nil {
		return
	}
	// Reservations are in the order of both their numbers, so a turn looks only at those that it changes.
	begun, ended := b.surveys()
	first := sort.Search(len(open), func(i int) bool { return open[i].before == 0 })
	for i := first; i < len(open) && (open[i].survey < begun || open[i].survey <= ended); i++ {
		open[i].before = b.batch.First + uint64(len(b.batch.Transactions))
	}
	for len(open) > 0 && open[0].before != 0 && open[0].before <= b.batch.First {
		open[0].release()
		open = open[1:]
	}
	b.reserved.open = open
}

// releaseAll is for the end of a try, when the states in memory are again those that the log has.
func (r *reservations) releaseAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, each := range r.open {
		each.release()
	}
	r.open = nil
}
