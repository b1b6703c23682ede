package connector

import (
	"context"
	"errors"
	"time"

	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// A Store is a target that is open, inside the daemon or outside it. Stores compare with ==.
//
// A store inside the daemon need not implement this itself: local.Store wraps a shard.Store.
type Store interface {
	// Connect returns a connection that shares nothing with earlier ones.
	Connect() (Conn, error)
	Close() error
}

// A Conn is one connection to a store.
type Conn interface {
	Position(ctx context.Context, log string) (span.Position, error)
	// Deliver opens a stream that lasts until ctx ends, and must be closed.
	Deliver(ctx context.Context, log string) (Stream, error)
	Snapshot(ctx context.Context, send func(*pb.SnapshotResponse) error) error
	// BackUp sends a backup file in pieces, which send must not keep.
	BackUp(ctx context.Context, send func([]byte) error) error
	// Move and Empty return ErrMoved if the store was elsewhere. After any other error, the
	// outcome is unknown.
	Move(ctx context.Context, log string, move span.Span) error
	Empty(ctx context.Context, log string, move span.Span) error
	// CanEmpty reports whether the store offers Empty. Its error may say why this log must not empty it.
	CanEmpty(ctx context.Context, log string) (bool, error)
	Close() error
}

// A Stream carries spans one way and answers the other. Send and Receive may run side by side.
type Stream interface {
	Send(ctx context.Context, number uint64, s span.Span) error
	Receive(ctx context.Context) (Answer, error)
	Close()
}

// ErrMoved is shard.ErrMoved.
var ErrMoved = errors.New("the stored position is not where the span begins")

// An Answer is a DeliverResponse.
type Answer struct {
	Number      uint64
	Position    span.Position
	Rejection   *Rejection
	WantsMarker bool
}

// A Rejection is an entry that the store will not take.
type Rejection struct {
	Index  uint64
	Reason string
	// Remedy says what to do, if that is not to skip the entry. It has TargetName for the target's name.
	Remedy string
}

// TargetName stands in a remedy for the name of the target, which a store does not know.
const TargetName = "{target}"

// Ability returns what lies behind a Store or a Conn as an optional interface, if it has that.
func Ability[T any](of any) (T, bool) {
	if wrapper, ok := of.(interface{ Unwrap() any }); ok {
		of = wrapper.Unwrap()
	}
	ability, ok := of.(T)
	return ability, ok
}

// An Able is a store, or a connection whose position has been read, that takes more than the four basic ops.
type Able interface {
	Abilities() span.Abilities
}

// AbilitiesOf returns those of a Store or a Conn.
func AbilitiesOf(of any) span.Abilities {
	if able, ok := Ability[Able](of); ok {
		return able.Abilities()
	}
	return span.Abilities{}
}

// A Pacer is a store whose commits are expensive. They begin at least an interval apart, and the player sends it
// few progress markers.
type Pacer interface {
	CommitInterval() time.Duration
}

// A LogLister is a store that can name the logs which have a position in it.
type LogLister interface {
	Logs(ctx context.Context) ([]string, error)
}

// A ReseedChecker is a store that can tell beforehand when a reseed would lose rows for good.
type ReseedChecker interface {
	// CheckReseed returns why the store must not be emptied for a log, and then filled with rows of the schemas.
	CheckReseed(ctx context.Context, log string, schemas ...span.Schema) error
}

// A TableChecker is a store that can tell beforehand whether it would take the records of a registered table.
type TableChecker interface {
	// CheckTable returns why it would not. WasRegistered means that what the store has under the table's name may be from
	// an earlier registration in this log. A store that cannot be reached returns nil.
	CheckTable(ctx context.Context, schema span.Schema, wasRegistered bool) error
}

// A Typer is a store that can give the records from before their table was registered that table's columns.
type Typer interface {
	// UseTables is called before the store's first use, with a function that returns a table's present schema.
	UseTables(registered func(table string) (span.Schema, bool))
}

// A Replacer is a store that takes a whole reseed in one transaction, so that one which fails changes nothing.
type Replacer interface {
	// Replace empties the store if it is told to, makes the move, and applies the spans that fill gives it.
	Replace(ctx context.Context, log string, move span.Span, empty bool, fill func(apply func(span.Span) error) error) error
}

// A CopyPreparer is a store that can do the slow part of a copy's end beforehand, while its other tables go on.
type CopyPreparer interface {
	// PrepareCopy is called once the store has been delivered the copy's rows. It changes nothing that readers see.
	// The structure is span.Alteration's Postgres.
	PrepareCopy(ctx context.Context, log string, schema span.Schema, structure []byte) error
}

// A Marker is a store that may put a mark of its own in place of a position, when it has found that the
// position is untrue.
type Marker interface {
	// ExplainMark returns a problem if a position is such a mark, and otherwise nil. It is given the names of the
	// log and of the target, for its remedy.
	ExplainMark(pos span.Position, log, target string) error
}
