package rpc

import (
	"math/bits"
	"sync"
)

// Buffers of these sizes are used again. Smaller ones are cheap to make, and larger ones too rare to keep.
const minPooledBits, maxPooledBits = 10, 21

// A bufferPool has a pool for each power of two. It is a mem.BufferPool that, unlike gRPC's own, does not clear a buffer
// before each use. Whoever takes one overwrites all that it reads.
type bufferPool [maxPooledBits + 1]sync.Pool

var buffers = new(bufferPool)

func (p *bufferPool) Get(size int) *[]byte {
	class := max(bits.Len(uint(max(size, 1)-1)), minPooledBits)
	if class > maxPooledBits {
		return new(make([]byte, size))
	}
	b, found := p[class].Get().(*[]byte)
	if !found {
		b = new(make([]byte, 1<<class))
	}
	*b = (*b)[:size]
	return b
}

func (p *bufferPool) Put(b *[]byte) {
	if class := bits.Len(uint(cap(*b))) - 1; minPooledBits <= class && class <= maxPooledBits {
		p[class].Put(b)
	}
}
