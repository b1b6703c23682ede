// Package txlog says what readers need of a transaction log, wherever it is kept.
package txlog

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/span"
)

// DefaultName is the name of a log that was given none.
const DefaultName = "main"

// The keys of the notes that a log's readers or its storage need too. A schema's id follows each prefix, in 16 hex digits.
const (
	NameNote    = "name"
	SchemaNotes = "schema/"
	UnusedNotes = "unused/"
)

// Follow is the end of a range that goes on as the log grows.
const Follow = math.MaxUint64

// A Log shows only what is durable.
type Log interface {
	// Describe returns the log's present extent, and the position of the index.
	Describe(ctx context.Context, index uint64) (Description, error)
	// Read yields touching spans from the position to the index, with the mutations that any of
	// the selectors takes, or all if there are none. It yields every entry or ends with an error.
	Read(ctx context.Context, after span.Position, to uint64, selectors []span.Selector) iter.Seq2[span.Span, error]
	// SetHolds makes the changes durably, all or none.
	SetHolds(ctx context.Context, holds []Hold) error
}

// A Description is a log at one moment.
type Description struct {
	Name      string
	Base, End span.Position
	// At is the position of the index that was asked for. It is empty if that is not on the log.
	At span.Position
	// Wanted is an index that retention will soon want every hold to have reached.
	Wanted uint64
	// LooseBase means that the log no longer knows the timeline of its base, which is at most Base's.
	LooseBase bool
	// MinBaseTimeline is the earliest that the timeline of a loose base can be, if the base was asked for.
	MinBaseTimeline uint64
}

// MayBeBase reports whether a position fits a base whose timeline is not known exactly.
func (d Description) MayBeBase(pos span.Position) bool {
	return d.LooseBase && pos.Index() == d.Base.Index() && d.MinBaseTimeline <= pos.Timeline() && pos.Timeline() < d.Base.Timeline()
}

// A Hold keeps the entries after a position from being trimmed.
type Hold struct {
	Name string
	// At may be empty: a new hold then starts at the base, and one that exists stays.
	At      span.Position
	Release bool
	// OfReader means that it is not meant for a target, and so must not be taken for one's.
	OfReader bool
}

// Check returns why a store at pos cannot go on with this log under the selector. The description
// must have been asked for pos's index, after pos was read.
func (d Description) Check(pos span.Position, selector uint64) error {
	index := pos.Index()
	switch {
	case pos.LogID() == connector.SeedingID:
		return problem.Errorf("a reseed from its source is under way, or was given up").Fix("It goes on once that is through")
	case !pos.IsEmpty() && pos.LogID() != d.End.LogID():
		return problem.Errorf("it was fed by another log named %q (id %x; this one is %x)", d.Name, pos.LogID(), d.End.LogID()).
			Fix("If the log was deleted and made again, bring back the old one. If it is a new log on purpose, give it another log.name")
	case !pos.IsEmpty() && pos.Selector() != selector:
		return problem.Errorf("it was fed with other tables or another partition than it has now").
			Fix("If that is a mistake, put them back")
	case index > d.End.Index():
		return problem.Errorf("it is at index %d, past the log's end at %d", index, d.End.Index()).
			Fix("If the log was restored from a backup, restore a later one")
	case index == 0 && d.Base.Index() > 0:
		return fmt.Errorf("it is empty, but %w %d", ErrTrimmed, d.Base.Index()+1)
	case index < d.Base.Index():
		return fmt.Errorf("it is at index %d, but %w %d", index, ErrTrimmed, d.Base.Index()+1)
	case d.MayBeBase(pos):
	case pos.Timeline() != d.At.Timeline():
		return problem.Errorf("its entry %d is not the one that the log has now, but from another timeline", index).
			Fix("If the log was restored from a backup, bring back the log that fed it")
	}
	return nil
}

// ErrTrimmed is the cause of a failed Check when the log no longer has what the store lacks.
var ErrTrimmed = errors.New("the log now starts at")
