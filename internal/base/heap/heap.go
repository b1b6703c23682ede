// Package heap sets Go's garbage collector up for a daemon that keeps little and passes much through.
package heap

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/logplayer/logplayer/internal/base/retry"
)

const (
	// By default a small heap would be collected many times a second. The ballast counts towards
	// it, and is fresh memory that nothing touches, so it is not resident.
	ballastBytes = 32 << 20
	// By default garbage may grow as large as what is in use. Past softBytes, it gets a quarter of that.
	softBytes = 200 << 20
)

// Tune should come first in a process. It tunes until the function that it returns is called. A
// GOMEMLIMIT in the environment is left in force.
func Tune() (stop func()) {
	ballast := make([]byte, ballastBytes)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for os.Getenv("GOMEMLIMIT") == "" && ctx.Err() == nil {
			debug.SetMemoryLimit(max(softBytes+ballastBytes, inUse()*5/4))
			_ = retry.Sleep(ctx, 100*time.Millisecond, nil) // the loop looks at ctx
		}
	}()
	return func() {
		cancel()
		<-done
		runtime.KeepAlive(ballast)
	}
}

// inUse returns the memory that the last collection could not free.
func inUse() (bytes int64) {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"},
		{Name: "/memory/classes/heap/unused:bytes"}, {Name: "/memory/classes/metadata/other:bytes"},
	}
	metrics.Read(samples)
	for _, s := range samples {
		bytes += int64(s.Value.Uint64())
	}
	return bytes
}
