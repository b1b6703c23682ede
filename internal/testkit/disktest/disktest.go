// Package disktest is a disk in memory that fails in every way that the log must survive. Its
// choices come from one random source, so a failure replays from a seed.
package disktest

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"

	"github.com/logplayer/logplayer/internal/storage/disk"
)

// sector is smaller than any real one, so that small writes tear too.
const sector = 64

// ErrDead is returned to a process that has crashed.
var ErrDead = errors.New("the process is dead")

// A Disk is one folder, as both the kernel's cache and the platter have it.
type Disk struct {
	// Before, if set, is called before each operation that changes something: "create", "write",
	// "truncate", "sync", "rename", "remove" or "sync folder". An error fails the operation, and
	// ErrDead also crashes the process. It must not call the Disk.
	Before func(op string) error
	// Capacity, if set, is how many bytes the files may hold together.
	Capacity int
	// BytesRead counts what was read from files, and BytesUncached what was written past the cache.
	BytesRead, BytesUncached int

	mu      sync.Mutex
	random  *rand.Rand
	process int // handles of an earlier one are dead
	names   map[string]*inode
	durable map[string]*inode
	changes []func(names map[string]*inode) // what separates durable from names
}

type inode struct {
	cache, platter []byte
	dirty          map[int]bool // sectors
	floor          int          // the least size since the last sync
}

// New returns an empty disk.
func New(seed uint64) *Disk {
	return &Disk{random: rand.New(rand.NewPCG(seed, 0)), names: map[string]*inode{}, durable: map[string]*inode{}}
}

// Folder returns the folder for a new process, and crashes the one before. The cache stays.
func (d *Disk) Folder() disk.Folder {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.process++
	return handle{d, d.process}
}

// CutPower keeps any subset of the unsynced sectors, sizes and folder entries.
func (d *Disk) CutPower() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.process++
	for _, change := range d.changes {
		if d.coin() {
			change(d.durable)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.durable)) {
		n := d.durable[name]
		size := len(n.platter)
		if d.coin() {
			n.platter = n.platter[:min(n.floor, size)]
			size = []int{len(n.cache), n.floor + d.random.IntN(len(n.cache)-n.floor+1)}[d.random.IntN(2)]
		}
		n.flush(size, d.coin)
		n.cache, n.floor = slices.Clone(n.platter), len(n.platter)
	}
	d.names, d.changes = maps.Clone(d.durable), nil
}

// Files returns a copy of each file, as a process would read it.
func (d *Disk) Files() map[string][]byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	files := map[string][]byte{}
	for name, n := range d.names {
		files[name] = slices.Clone(n.cache)
	}
	return files
}

// Restore crashes the process and replaces all files, durably.
func (d *Disk) Restore(files map[string][]byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.process++
	d.names, d.changes = map[string]*inode{}, nil
	for name, b := range files {
		d.names[name] = &inode{cache: slices.Clone(b), platter: slices.Clone(b), dirty: map[int]bool{}, floor: len(b)}
	}
	d.durable = maps.Clone(d.names)
}

func (d *Disk) coin() bool { return d.random.IntN(2) == 0 }

// flush sizes the platter's copy, writes the chosen dirty sectors, and calls them all clean.
func (n *inode) flush(size int, chosen func() bool) {
	n.platter = resize(n.platter, size)
	for _, s := range slices.Sorted(maps.Keys(n.dirty)) {
		if start, end := s*sector, min((s+1)*sector, size, len(n.cache)); chosen() && start < end {
			copy(n.platter[start:end], n.cache[start:end])
		}
	}
	clear(n.dirty)
}

func resize(b []byte, size int) []byte {
	if size <= len(b) {
		return b[:size]
	}
	return append(b, make([]byte, size-len(b))...)
}

type handle struct {
	*Disk
	process int
}

// do runs an operation. One that changes nothing has no name.
func (h handle) do(op string, f func() error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.process != h.Disk.process {
		return ErrDead
	}
	if op != "" && h.Before != nil {
		if err := h.Before(op); err != nil {
			if errors.Is(err, ErrDead) {
				h.Disk.process++
			}
			return err
		}
	}
	return f()
}

func (h handle) change(f func(map[string]*inode)) {
	f(h.names)
	h.changes = append(h.changes, f)
}

func (h handle) Path(name string) string { return name }
func (h handle) Close() error            { return nil }

func (h handle) List() (map[string]int64, error) {
	sizes := map[string]int64{}
	return sizes, h.do("", func() error {
		for name, n := range h.names {
			sizes[name] = int64(len(n.cache))
		}
		return nil
	})
}

func (h handle) Create(name string) (disk.File, error) {
	n := &inode{dirty: map[int]bool{}}
	err := h.do("create", func() error {
		h.change(func(names map[string]*inode) { names[name] = n })
		return nil
	})
	if err != nil {
		return nil, err
	}
	return file{h, n}, nil
}

func (h handle) Open(name string) (f disk.File, err error) {
	err = h.do("", func() error {
		if h.names[name] == nil {
			return fs.ErrNotExist
		}
		f = file{h, h.names[name]}
		return nil
	})
	return f, err
}

func (h handle) Rename(from, to string) error {
	return h.do("rename", func() error {
		n := h.names[from]
		h.change(func(names map[string]*inode) { delete(names, from); names[to] = n })
		return nil
	})
}

func (h handle) Remove(name string) error {
	return h.do("remove", func() error {
		h.change(func(names map[string]*inode) { delete(names, name) })
		return nil
	})
}

func (h handle) Sync() error {
	return h.do("sync folder", func() error {
		h.durable, h.changes = maps.Clone(h.names), nil
		return nil
	})
}

type file struct {
	handle
	*inode
}

func (f file) ReadAt(b []byte, offset int64) (n int, err error) {
	err = f.do("", func() error {
		n = copy(b, f.cache[min(int(offset), len(f.cache)):])
		f.BytesRead += n
		if n < len(b) {
			return io.EOF
		}
		return nil
	})
	return n, err
}

// WriteAt writes as much as there is room for.
func (f file) WriteAt(b []byte, offset int64) (n int, err error) {
	err = f.do("write", func() (err error) {
		start, end := int(offset), int(offset)+len(b)
		if room := len(f.cache) + f.free(); f.Capacity > 0 && end > room {
			end, err = max(room, start), syscall.ENOSPC
		}
		f.cache = resize(f.cache, max(len(f.cache), end))
		n = copy(f.cache[start:end], b)
		for s := start / sector; s*sector < end; s++ {
			f.dirty[s] = true
		}
		return err
	})
	return n, err
}

func (f file) WriteUncachedAt(b []byte, offset int64) error {
	n, err := f.WriteAt(b, offset)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.BytesUncached += n
	return err
}

func (d *Disk) free() int {
	free := d.Capacity
	for _, n := range d.names {
		free -= len(n.cache)
	}
	return max(free, 0)
}

func (f file) Truncate(size int64) error {
	return f.do("truncate", func() error {
		f.cache, f.floor = resize(f.cache, int(size)), min(f.floor, int(size))
		return nil
	})
}

// Sync fails as Linux's does: the pages stay in the cache and count as clean, written or not.
func (f file) Sync() error {
	err := f.do("sync", func() error {
		f.platter = f.platter[:min(f.floor, len(f.platter))]
		f.flush(len(f.cache), func() bool { return true })
		f.floor = len(f.cache)
		return nil
	})
	if err != nil && !errors.Is(err, ErrDead) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.flush(max(len(f.cache), len(f.platter)), f.coin)
	}
	return err
}
