package disk

import (
	"os"
	"sync"
	"unsafe"
)

// Page is the unit of the page cache.
const Page = 4 << 10

// An UncachedWriter gathers parts into large writes that pass the page cache by. The zero value is ready.
type UncachedWriter struct{ buffer []byte }

// uncachedBytes is large, since each write waits for the disk.
const uncachedBytes = 2 << 20

// Write writes the parts one after the other. It does not sync.
func (w *UncachedWriter) Write(f File, parts [][]byte, offset int64) error {
	if w.buffer == nil {
		b := make([]byte, uncachedBytes+Page)
		w.buffer = b[-uintptr(unsafe.Pointer(&b[0]))&(Page-1):][:uncachedBytes]
	}
	start := int(offset % Page)
	end := start
	for _, part := range parts {
		for len(part) > 0 {
			if end == len(w.buffer) {
				if err := f.WriteUncachedAt(w.buffer[start:], offset); err != nil {
					return err
				}
				offset, start, end = offset+int64(end-start), 0, 0
			}
			n := copy(w.buffer[end:], part)
			part, end = part[n:], end+n
		}
	}
	return f.WriteUncachedAt(w.buffer[start:end], offset)
}

var idleWriters = sync.Pool{New: func() any { return new(UncachedWriter) }}

// WriteOnce fills an empty file that is about to be synced. A large one passes the page cache by, since taking pages for it
// would cost more than writing it. It does not sync.
func WriteOnce(f *os.File, content []byte) error {
	if len(content) < uncachedBytes {
		_, err := f.Write(content)
		return err
	}
	w := idleWriters.Get().(*UncachedWriter)
	defer idleWriters.Put(w)
	return w.Write(file{f}, [][]byte{content}, 0)
}
