// Package backend is the one interface behind which the embedded, the remote and the Kafka log stand. What only
// some of them can do is in optional interfaces.
package backend

import (
	"context"

	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/storage/archive"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/wal"
)

// A Backend is a log as one daemon has it.
type Backend interface {
	txlog.Log
	// Run does the log's own work until ctx ends, such as trimming it or standing for its election.
	Run(ctx context.Context, host Host)
	// CurrentWriter returns nil unless this daemon writes the log now.
	CurrentWriter() *writer.Writer
	// AwaitWriter returns the writer, or tells a producer why that is not here. It may wait for an election.
	AwaitWriter(ctx context.Context) (*writer.Writer, error)
	// Role is what status calls this daemon: writer, standby or player.
	Role() string
	// Failure returns why the log takes no appends although it should, or nil.
	Failure() error
	// NoWriter returns the error for a request that needs the writer, on a daemon that has none.
	NoWriter(ctx context.Context, request error) error
	Close() error
}

// The roles.
const (
	Writer  = "writer"
	Standby = "standby"
	Player  = "player"
)

// A Host is the daemon, as a log needs it whose writer changes.
type Host interface {
	// Address is where operators reach the daemon.
	Address() string
	// Prepare is called with a new writer before anybody else gets it. Producers wait for it, so it must be quick.
	Prepare(*writer.Writer) error
	// WriterChanged is called after CurrentWriter has changed. Calls do not overlap, and its error becomes the log's Failure.
	WriterChanged(ctx context.Context) error
}

// A Keeper is a log that lies on the daemon's own disk, and that holds keep from being trimmed.
type Keeper interface {
	Info() wal.Info
	// Holds returns the index of each hold. The map must not be changed.
	Holds() map[string]uint64
	HeldBytes(index uint64) int64
	MaxBytes() int64
	Full() bool
	AwaitHolds(ctx context.Context, index uint64, counts func(name string) bool) error
	Drain(ctx context.Context) (end uint64, err error)
	Undrain()
	Draining() bool
	BackUp(parts []archive.Part, send func([]byte) error) error
}

// A Relay is a log that another daemon keeps.
type Relay interface {
	// Addr returns that daemon's address.
	Addr() string
}

// An Expirer is a log that has no holds, and deletes entries by their age or size alone.
type Expirer interface {
	// AdviseOnRetention adds to a target's status how near that is to what the target lacks.
	AdviseOnRetention(ctx context.Context, target *pb.TargetStatus, entriesPerSecond float64)
}
