package source

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/logplayer/logplayer/internal/notify"
)

// remembered is how many entries back a snapshot can be placed.
const remembered = 1 << 16

// progress is how far the log durably has the source, and at which indexes its latest commits are.
type progress struct {
	mu      sync.Mutex
	changed notify.Cond
	lsn     LSN
	index   uint64 // of the entry that brought it to lsn, or of a later one of the source
	// wanted is an LSN that somebody waits for. The stream stores it even if nothing commits.
	wanted LSN

	placed    []placed // in the log's order. An empty entry may lie between the parts of a later commit
	forgotten LSN      // the latest commit that is no longer in placed
}

type placed struct {
	commit LSN
	index  uint64
}

func (p *progress) resume(lsn LSN, index uint64) {
	p.mu.Lock()
	if lsn == 0 { // it starts over, perhaps on another cluster
		p.wanted, p.placed, p.forgotten = 0, nil, 0
	}
	p.mu.Unlock()
	p.synced(lsn, index)
}

func (p *progress) appended(commits []LSN, last uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, commit := range commits {
		p.placed = append(p.placed, placed{commit, last - uint64(len(commits)-1-i)})
	}
	if over := len(p.placed) - remembered; over > remembered {
		for _, e := range p.placed[:over] {
			p.forgotten = max(p.forgotten, e.commit)
		}
		p.placed = p.placed[:copy(p.placed, p.placed[over:])]
	}
}

func (p *progress) synced(lsn LSN, index uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lsn, p.index = lsn, index
	p.changed.Broadcast()
}

func (p *progress) read() (durable, wanted LSN) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lsn, p.wanted
}

// reach returns once the log durably has all that commits before an LSN.
func (p *progress) reach(ctx context.Context, lsn LSN, hurry notify.Bell) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wanted = max(p.wanted, lsn)
	hurry.Ring()
	return p.changed.Wait(ctx, &p.mu, func() bool { return p.lsn >= lsn })
}

// indexBefore returns an index up to which the log has exactly what commits before an LSN. That must
// have been reached, and be one that the server wrote after the source was opened.
func (p *progress) indexBefore(lsn LSN) (uint64, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.forgotten >= lsn {
		return 0, errors.New("the source went too far while the snapshot was being taken. Try again")
	}
	if i := slices.IndexFunc(p.placed, func(e placed) bool { return e.commit >= lsn }); i >= 0 {
		return min(p.placed[i].index-1, p.index), nil
	}
	return p.index, nil
}
