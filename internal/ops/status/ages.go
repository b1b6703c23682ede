package status

import (
	"context"
	"sync"
	"time"

	"github.com/logplayer/logplayer/internal/log/txlog"
)

// maxAges bounds the cache. It is simply cleared when full, since only the entries at which a target is stuck are
// looked up twice.
const maxAges = 4096

// An ageCache remembers when entries were appended, so that status does not read the log for each call.
type ageCache struct {
	mu    sync.Mutex
	times map[uint64]time.Time // by the index that precedes the entry
}

// after returns the age in seconds of the entry after an index, or nil if it cannot be read.
func (a *ageCache) after(ctx context.Context, log txlog.Log, index uint64) *float64 {
	a.mu.Lock()
	appended, known := a.times[index]
	a.mu.Unlock()
	if !known {
		appended, known = timeAfter(ctx, log, index)
		if !known {
			return nil
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		if len(a.times)%maxAges == 0 {
			a.times = map[uint64]time.Time{}
		}
		a.times[index] = appended
	}
	return new(max(time.Since(appended).Seconds(), 0))
}

func timeAfter(ctx context.Context, log txlog.Log, index uint64) (time.Time, bool) {
	d, err := log.Describe(ctx, index)
	if err != nil || d.At.IsEmpty() || ctx.Err() != nil {
		return time.Time{}, false
	}
	for s, err := range log.Read(ctx, d.At, d.End.Index(), nil) {
		if err != nil {
			break
		}
		for e := range s.Entries() {
			return e.Time(), true
		}
	}
	return time.Time{}, false
}
