// Package system says what a benchmark needs of a system that it compares.
package system

import (
	"context"
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/logplayer/logplayer/bench/internal/board"
	"github.com/logplayer/logplayer/bench/internal/load"
	"github.com/logplayer/logplayer/bench/internal/usage"
)

// A System can be set up afresh for each turn.
type System struct {
	Name string
	// Syncs means that what it acknowledges should be on disk.
	Syncs bool
	// Start starts what the session's shape needs, and fills in the session.
	Start func(ctx context.Context, s *Session) error
}

// A Shape is the load that a session is for.
type Shape struct {
	Shards int
	Size   int // of a value
	// Bulk asks for the system's settings for throughput, instead of those for latency.
	Bulk bool
}

// A Session is an empty system with a producer, and a receiver for each shard.
type Session struct {
	Shape
	Dir   string // empty at first, and deleted at the end
	Board *board.Board

	Producer  load.Producer
	Processes usage.Processes
	// JVM means that the server compiles itself as it runs.
	JVM bool
	// LogFiles are patterns for the files that hold what was acknowledged. Each must match some.
	LogFiles []string

	undo []func() error
}

// Defer adds a step to the session's end. The steps run last first.
func (s *Session) Defer(f func() error) { s.undo = append(s.undo, f) }

// DeferStop is Defer for a step that cannot fail.
func (s *Session) DeferStop(f func()) { s.Defer(func() error { f(); return nil }) }

// Load returns a load over all the shards.
func (s *Session) Load() *load.Load { return load.New(s.Producer, s.Board, 0, s.Shards, s.Size) }

// Run gives f a session in a new folder under dir, and leaves nothing behind.
func (sys System) Run(ctx context.Context, dir string, shape Shape, f func(*Session) error) (err error) {
	s := &Session{Shape: shape}
	defer func() {
		for _, undo := range slices.Backward(s.undo) {
			err = errors.Join(err, undo())
		}
	}()
	s.Dir, err = os.MkdirTemp(dir, "turn-")
	if err != nil {
		return err
	}
	s.Defer(func() error { return errors.Join(os.RemoveAll(s.Dir), Quiet(dir)) })
	s.Board, err = board.New(shape.Size)
	if err != nil {
		return err
	}
	// The receivers are gone by then, so this also sees a value that came after the last one due.
	s.Defer(func() error { return errors.Join(s.Board.Err(), s.Board.Close()) })
	if err := sys.Start(ctx, s); err != nil {
		return err
	}
	return f(s)
}

// Quiet syncs the folder's file system, so that no turn pays for the writes of the one before.
func Quiet(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(file.Fd())))
}
