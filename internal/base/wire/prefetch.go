package wire

const (
	cacheLine = 64
	// A Reader prefetches this many bytes at a time.
	prefetchBytes = 8 << 10
	// Past this size, a walk that only reads the fields' heads would load far more than it needs.
	largestPrefetched = 1 << 10
)

// Prefetch has the processor load the fields that follow the current one. A field's place is known only once the head of the one
// before it has been read, so a walk through bytes that are not in the cache would otherwise wait for memory at each step.
func (r *Reader) Prefetch() {
	if r.start^r.end >= prefetchBytes && r.end-r.start <= largestPrefetched {
		touch(r.message[r.end:min(r.end+prefetchBytes, len(r.message))])
	}
}

// touch reads a byte of each cache line. These loads do not depend on each other, so they overlap.
//
//go:noinline
func touch(b []byte) (sum byte) {
	for i := 0; i < len(b); i += cacheLine {
		sum += b[i]
	}
	return sum
}
