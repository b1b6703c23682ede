package source

import (
	"sort"
	"sync"
	"time"
)

// A copy's lead over a target lets that work on some chunks while the next are read. A change waits behind it, so it is
// short while the stream is busy.
const (
	busyLeadBytes, quietLeadBytes = 4 << 20, 20 << 20
	quietAfter                    = 10 * time.Second
	// A target that is recovering is not waited for once it lacks this much of the copies.
	hopelessBytes = 64 << 20
)

// pace waits until so many more bytes may be appended. A target applies its log in order, so a copy that ran ahead of
// it would hold up the changes of every other table.
func (c *tableCopy) pace(bytes int) (err error) {
	for rest := bytes; rest > 0 && err == nil; rest -= chunkBytes {
		err = c.bandwidth.WaitN(c.ctx, min(rest, chunkBytes))
	}
	var latest uint64
	if r := c.latest.Load(); r != nil {
		latest = r.Index
	}
	lead := quietLeadBytes
	if c.stream.hasChangedWithin(quietAfter) {
		lead = busyLeadBytes
	}
	near, wanted := c.appends.add(latest, bytes, lead)
	c.targets.AwaitNear(c.ctx, c.name, near, wanted)
	return err
}

// recentAppends are the latest of all copies, up to hopelessBytes.
type recentAppends struct {
	mu    sync.Mutex
	list  []recentAppend
	total int
}

type recentAppend struct {
	after       uint64 // an index that is before it
	totalBefore int
}

// add records an append that will come after an index. It returns the index before the oldest one, and the index that
// targets should have reached first, or 0.
func (r *recentAppends) add(after uint64, bytes, lead int) (oldest, wanted uint64) {
	const entryCost = 64 << 10 // so that many small tables are paced too
	r.mu.Lock()
	defer r.mu.Unlock()
	r.list = append(r.list, recentAppend{after, r.total})
	r.total += bytes + entryCost
	firstWithin := func(bytes int) int {
		return sort.Search(len(r.list)-1, func(i int) bool { return r.total-r.list[i].totalBefore <= bytes })
	}
	r.list = r.list[firstWithin(hopelessBytes):]
	if i := firstWithin(lead); i > 0 {
		wanted = r.list[i].after
	}
	return r.list[0].after, wanted
}
