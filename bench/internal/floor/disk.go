package floor

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// block is large enough that a sync's fixed cost hardly counts.
const block = 4 << 20

// Sync times n appends of the size, each with its fdatasync. In a prepared file they go over synced
// zeros, as in LogPlayer's log, which spares the file system a commit of its own.
func Sync(ctx context.Context, dir string, size, rate, n int, prepared bool) (times []time.Duration, err error) {
	err = withFile(dir, size, func(file *os.File, step func() error) error {
		if prepared {
			if err := prepare(file, (warmUp+n)*size); err != nil {
				return err
			}
		}
		times, err = paced(ctx, rate, n, step)
		return err
	})
	return times, err
}

// prepare writes a page at a time. One large write would leave large folios in the page cache, and
// each later sync would pay for a whole one.
func prepare(file *os.File, size int) error {
	page := make([]byte, os.Getpagesize())
	for at := 0; at < size; at += len(page) {
		if _, err := file.WriteAt(page, int64(at)); err != nil {
			return err
		}
	}
	return file.Sync()
}

// Sequential returns the bytes a second of large appends, each with its fdatasync.
func Sequential(ctx context.Context, dir string, d time.Duration) (speed float64, err error) {
	err = withFile(dir, block, func(_ *os.File, step func() error) error {
		began, written := time.Now(), 0.0
		for ; time.Since(began) < d && ctx.Err() == nil; written += block {
			if err := step(); err != nil {
				return err
			}
		}
		speed = written / time.Since(began).Seconds()
		return context.Cause(ctx)
	})
	return speed, err
}

// withFile gives f a new file, and a step that appends random bytes to it and syncs.
func withFile(dir string, size int, f func(file *os.File, step func() error) error) error {
	file, err := os.CreateTemp(dir, "floor-")
	if err != nil {
		return err
	}
	data := make([]byte, size)
	_, _ = rand.Read(data) // never fails
	err = f(file, func() error {
		if _, err := file.Write(data); err != nil {
			return err
		}
		return os.NewSyscallError("fdatasync", unix.Fdatasync(int(file.Fd())))
	})
	return errors.Join(err, file.Close(), os.Remove(file.Name()))
}
