package source

import (
	"context"
	"slices"
	"sync"

	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
)

// maxPlaced is how many entries back a snapshot can be placed.
const maxPlaced = 1 << 16

// progress is how far the log durably has the source, and at which indexes its latest commits are.
type progress struct {
	mu      sync.Mutex
	changed notify.Cond
	offset  connector.Offset
	index   uint64 // of the entry that brought it to offset, or of a later one of the source
	// wanted is an offset that somebody waits for. The source stores it even if nothing commits.
	wanted connector.Offset

	placed    []placed         // in the log's order. An empty entry may lie between the parts of a later commit
	forgotten connector.Offset // the latest commit that is no longer in placed
}

type placed struct {
	commit connector.Offset
	index  uint64
}

func (p *progress) resume(offset connector.Offset, index uint64) {
	p.mu.Lock()
	if offset == 0 { // it starts over, perhaps on another server
		p.wanted, p.placed, p.forgotten = 0, nil, 0
	}
	p.mu.Unlock()
	p.synced(offset, index)
}

func (p *progress) appended(commits []connector.Offset, last uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, commit := range commits {
		p.placed = append(p.placed, placed{commit, last - uint64(len(commits)-1-i)})
	}
	if over := len(p.placed) - maxPlaced; over > maxPlaced {
		for _, e := range p.placed[:over] {
			p.forgotten = max(p.forgotten, e.commit)
		}
		p.placed = p.placed[:copy(p.placed, p.placed[over:])]
	}
}

func (p *progress) synced(offset connector.Offset, index uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.offset, p.index = offset, index
	p.changed.Broadcast()
}

func (p *progress) read() (durable, wanted connector.Offset) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.offset, p.wanted
}

// reach returns once the log durably has all that commits before an offset.
func (p *progress) reach(ctx context.Context, offset connector.Offset, hurry notify.Bell) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wanted = max(p.wanted, offset)
	hurry.Ring()
	return p.changed.Wait(ctx, &p.mu, func() bool { return p.offset >= offset })
}

// indexBefore returns an index up to which the log has exactly what commits before an offset. That must
// have been reached, and be one that the server wrote after the source was opened.
func (p *progress) indexBefore(offset connector.Offset) (uint64, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.forgotten >= offset {
		return 0, problem.Errorf("the source went too far while the snapshot was being taken").Fix("Try again")
	}
	if i := slices.IndexFunc(p.placed, func(e placed) bool { return e.commit >= offset }); i >= 0 {
		return min(p.placed[i].index-1, p.index), nil
	}
	return p.index, nil
}
