package connector

import (
	"errors"

	"github.com/logplayer/logplayer/span"
)

// An AtLeastOnce is a target that cannot commit a position together with what it is sent. The log keeps its progress
// instead, so only the log's writer feeds it, and what was under way at a crash is sent again. Its store must be a
// ProgressUser.
//
// The progress belongs to the target's first place, which must hold no secret. A place that has none takes over that
// of the target's name. So the progress outlasts a new name or a new URL, but not both at once.
type AtLeastOnce interface {
	DeliversAtLeastOnce()
}

// IsAtLeastOnce reports whether a target is an AtLeastOnce.
func IsAtLeastOnce(t Target) bool {
	_, ok := t.(AtLeastOnce)
	return ok
}

// A ProgressUser is the store of an AtLeastOnce.
type ProgressUser interface {
	// UseProgress is called before the store's first use.
	UseProgress(ProgressKeeper)
}

// TargetProgress is how much of a log a receiver has accepted. Values compare with ==.
type TargetProgress struct {
	Position span.Position
	// Partial is the position of the next entry, if the receiver has a part of that: the mutations whose ordinals are
	// below NextOrdinal.
	Partial     span.Position
	NextOrdinal int
}

// A ProgressKeeper keeps one target's progress in the log. Its methods return ErrStandby on any daemon but the writer.
type ProgressKeeper interface {
	Load() (TargetProgress, error)
	// Save returns ErrMoved unless the progress was from. It works when the log is full too.
	Save(from, to TargetProgress) error
}

// ErrStandby means that it is another daemon's turn to feed a target.
var ErrStandby = errors.New("only the log's writer feeds it")
