// Package board is the shared memory in which receivers check and time what they get. Reporting
// through it costs every system the same, and takes no system call.
//
// Load runs in lanes, one for each partition. The values of a lane are numbered from 0.
package board

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// Lanes is how many lanes a board has.
	Lanes = 21
	// Dispatched is the lane in which a timed daemon notes what it is about to dispatch.
	Dispatched = Lanes - 1
	// Kept is how many of a lane's latest receipts keep their times.
	Kept = 1 << 15
)

type memory struct {
	valueSize atomic.Int64
	failed    atomic.Int32 // 1 while the first failure is being written, then 2
	failure   [244]byte
	lanes     [Lanes]lane
}

// A lane has one writer at a time.
type lane struct {
	count atomic.Uint64
	times [Kept]time.Duration // by number; written before count covers it
	_     [56]byte            // keeps the next count off this cache line
}

// A Board is one process's view of the memory.
type Board struct {
	file   *os.File
	mapped []byte
	*memory
}

// New makes a board for values of one size. It is in no file system, so it adds nothing to a sync.
func New(valueSize int) (*Board, error) {
	fd, err := unix.MemfdCreate("board", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	b, err := attach(os.NewFile(uintptr(fd), fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd)))
	if err == nil {
		b.valueSize.Store(int64(valueSize))
	}
	return b, err
}

// Open opens another process's board by its Path.
func Open(path string) (*Board, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	return attach(file)
}

func attach(file *os.File) (*Board, error) {
	const size = unsafe.Sizeof(memory{})
	if err := file.Truncate(int64(size)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	mapped, err := unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("mmap", err), file.Close())
	}
	return &Board{file, mapped, (*memory)(unsafe.Pointer(&mapped[0]))}, nil
}

// Path names the board to other processes.
func (b *Board) Path() string { return b.file.Name() }

// Close ends this process's view.
func (b *Board) Close() error { return errors.Join(unix.Munmap(b.mapped), b.file.Close()) }

// Number writes a value's lane and number into its first 8 bytes.
func Number(value []byte, lane int, number uint64) {
	binary.BigEndian.PutUint64(value, uint64(lane)<<56|number)
}

// Receive notes a value that reached receiver i of n. It fails the board unless the value is the
// next of a lane that belongs to that receiver.
func (b *Board) Receive(i, n int, value []byte, at time.Duration) {
	if size := int(b.valueSize.Load()); len(value) != size {
		b.Fail(fmt.Errorf("receiver %d got a value of %d bytes instead of %d", i, len(value), size))
		return
	}
	head := binary.BigEndian.Uint64(value)
	switch lane, number := int(head>>56), head&(1<<56-1); {
	case lane >= Dispatched || lane%n != i:
		b.Fail(fmt.Errorf("receiver %d of %d got a value of lane %d", i, n, lane))
	case number != b.Count(lane):
		b.Fail(fmt.Errorf("lane %d got value %d where %d was due", lane, number, b.Count(lane)))
	default:
		b.Note(lane, at)
	}
}

// Note counts one more in the lane.
func (b *Board) Note(lane int, at time.Duration) {
	l := &b.lanes[lane]
	count := l.count.Load()
	l.times[count%Kept] = at
	l.count.Store(count + 1)
}

// Count returns how many values the lane has received.
func (b *Board) Count(lane int) uint64 { return b.lanes[lane].count.Load() }

// Time returns when one of the lane's last Kept values was received.
func (b *Board) Time(lane int, number uint64) time.Duration { return b.lanes[lane].times[number%Kept] }

// Fail keeps the first failure of any process.
func (b *Board) Fail(err error) {
	if b.failed.CompareAndSwap(0, 1) {
		text := err.Error()
		b.failure[0] = byte(copy(b.failure[1:], text))
		b.failed.Store(2)
	}
}

// Err returns that failure.
func (b *Board) Err() error {
	if b.failed.Load() != 2 {
		return nil
	}
	return errors.New(string(b.failure[1:][:b.failure[0]]))
}
