// Package timing sums up latencies for people.
package timing

import (
	"fmt"
	"slices"
	"time"
)

// Times are at least one latency.
type Times []time.Duration

func (t Times) String() string {
	sorted := slices.Sorted(slices.Values(t))
	at := func(percent int) float64 { return sorted[len(sorted)*percent/100].Seconds() * 1000 }
	return fmt.Sprintf("median %.2f ms, p99 %.2f ms", at(50), at(99))
}
