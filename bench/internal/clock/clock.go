// Package clock is the one clock of every process in a benchmark, and paces load by it.
package clock

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Go's own monotonic readings count from the start of each process. The offset turns them into
// CLOCK_MONOTONIC without a system call for each.
var origin, offset = calibrate()

// calibrate keeps the try that was interrupted least.
func calibrate() (origin time.Time, offset time.Duration) {
	origin = time.Now()
	narrowest := time.Hour
	for range 100 {
		var now unix.Timespec
		before := time.Since(origin)
		if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
			panic(err) // Linux always has this clock
		}
		if width := time.Since(origin) - before; width < narrowest {
			narrowest, offset = width, time.Duration(now.Nano())-before-width/2
		}
	}
	return origin, offset
}

// Now returns CLOCK_MONOTONIC.
func Now() time.Duration { return time.Since(origin) + offset }

// A Pacer waits on a timerfd. Go's own timers can be a millisecond late, and a sleep in a system
// call would hold up the goroutines that the caller has just woken.
type Pacer struct {
	fd   int
	file *os.File
	next time.Duration
	gap  time.Duration
}

// NewPacer returns a pacer for so many turns a second, which must be closed.
func NewPacer(rate int) (*Pacer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	return &Pacer{fd: fd, file: os.NewFile(uintptr(fd), "timerfd"), next: Now(), gap: time.Second / time.Duration(rate)}, nil
}

// Wait waits for the next turn and returns when it was due. A late caller does not move the schedule.
func (p *Pacer) Wait() (due time.Duration, err error) {
	p.next += p.gap
	if p.next <= Now() {
		return p.next, nil
	}
	at := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(p.next))}
	if err := unix.TimerfdSettime(p.fd, unix.TFD_TIMER_ABSTIME, &at, nil); err != nil {
		return 0, os.NewSyscallError("timerfd_settime", err)
	}
	var expirations [8]byte
	_, err = p.file.Read(expirations[:])
	return p.next, err
}

// Behind reports whether the next turn is due already.
func (p *Pacer) Behind() bool { return p.next+p.gap <= Now() }

// Close releases the timer.
func (p *Pacer) Close() error { return p.file.Close() }
