package connector

import (
	"context"
	"errors"

	"github.com/logplayer/logplayer/span"
)

// A Preparer is a source that can tell what its database needs, and give it that.
type Preparer interface {
	// Needs changes nothing. More may show once those are met. With full, every table is to send whole old rows.
	Needs(ctx context.Context, tables map[string]TableState, needsWholeRows func(string, Placement) string, full bool) (needs []Need, advice string, err error)
	// Meet runs a need's statements, and waits only briefly for a lock.
	Meet(ctx context.Context, need Need) error
}

// A Need is something that a source's database lacks. One with no statements has its remedy in its cause.
type Need struct {
	Cause      string
	Statements []string
}

// A Predecessor is a source whose database a target can replace.
type Predecessor interface {
	Activity(ctx context.Context) (Activity, error)
	// SetReadOnly also ends the sessions that could still write.
	SetReadOnly(ctx context.Context, readOnly bool) error
}

// Activity is what a database does that its stream does not show.
type Activity struct {
	// Open describes the transactions that may yet commit a change, and Writing those of them that have made one.
	Open, Writing []string
	// Counters changes when a sequence moves.
	Counters   string
	IsReadOnly bool
}

// A Hider is a TableDetail that knows which columns its filters omit or hash.
type Hider interface {
	HiddenColumns() []string
}

// A Successor is a target whose database can take the place of its source's.
type Successor interface {
	// Succeed changes nothing. It returns nil if the target has been cut over already.
	Succeed(ctx context.Context, c Cutover) (Handover, error)
}

// A Cutover is what a Successor is told.
type Cutover struct {
	Source Source
	Log    string
	// Tables are those that the target takes, and Selector tells which of the shards it is.
	Tables   map[string]TableState
	Selector span.Selector
	NoOwner  bool
	// Say tells the operator something.
	Say func(text string)
}

// ErrWritten means that a source has changed since a Handover last looked. The step may be tried again.
var ErrWritten = errors.New("it is still written to")

// A Handover is one target's cutover. Each of its steps may be repeated.
type Handover interface {
	// Plan says what the others would do, and returns what it can tell to stand in the way.
	Plan(ctx context.Context) (obstacles []error, err error)
	// Build does all that can be done while the target is fed. It returns what stands in the way of the rest.
	Build(ctx context.Context) (obstacles []error, err error)
	// Finish does the rest, and has the store refuse every log from then on. None of that takes effect unless check,
	// which comes last, returns nil. Its time does not grow with the rows.
	Finish(ctx context.Context, check func() error) error
	Close()
}
