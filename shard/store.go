// Package shard turns a store into a target that LogPlayer delivers to exactly once.
//
// Implement the two methods of [Store] and call [Serve]. The package drops what is sent twice,
// refuses what would leave a gap, commits in groups, and finds the entry behind a rejection.
package shard

import (
	"context"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/row/kv"
	"github.com/logplayer/logplayer/span"
)

// A Store keeps data, and beside it one position for each log that feeds it.
//
// Delivery is exactly once if the store keeps one promise: a span's effects and its position
// become durable together or not at all. Effects outside that transaction, such as a mail that
// is sent, may happen more than once.
//
// This interface will never gain a method.
type Store interface {
	// Position returns the durable position for the log, or the zero Position if there is none.
	// It must ask the storage and not a cache, since it is also the probe that notices a store
	// that hangs or was restored from a backup. It may be called during an Apply.
	Position(ctx context.Context, log string) (span.Position, error)

	// Apply does three things in one transaction. It compares the log's stored position with
	// s.From(), and returns ErrMoved if they differ. It applies the span's entries, of which there
	// may be none. It stores s.To(), whatever that is: an operator may move a store backwards, or
	// to another log. It returns nil only once all is durable.
	//
	// For data that it will never take, Apply changes nothing and returns an error made by Reject.
	// Any other error is transient, and may leave the outcome unknown: the position is read again.
	//
	// Calls for one log do not overlap within a process. The store may keep the span's bytes, and
	// must not change them.
	Apply(ctx context.Context, log string, s span.Span) error
}

// ErrMoved is returned by Apply when the stored position is not where the span begins.
var ErrMoved = connector.ErrMoved

// Reject marks an error of Apply as bad data. Everything before the bad entry is then applied,
// and this target alone halts, showing the error. The entry is offered again every few seconds.
func Reject(err error) error {
	if err == nil {
		return nil
	}
	return apply.Rejected{Err: err}
}

// A Snapshotter is a Store that `logplayer dump` and `logplayer verify` can read.
type Snapshotter interface {
	// Snapshot reads one consistent state. It calls begin once, with the position of every log,
	// and then record for each key. It stops at the first error and returns it. The bytes need
	// only last for the call.
	Snapshot(ctx context.Context, begin func(positions map[string]span.Position) error,
		record func(table string, key, value []byte) error) error
}

// A Getter is a Store that `logplayer get` can read.
type Getter interface {
	// Get returns the value under a key.
	Get(ctx context.Context, table string, key []byte) (value []byte, found bool, err error)
}

// An Emptier is a Store that `logplayer target reseed` can rebuild.
type Emptier interface {
	// Empty is Apply for a span with no entries, and in the same transaction it removes all data
	// and the positions of all other logs. It may be called while another log is being applied.
	Empty(ctx context.Context, log string, move span.Span) error
}

// An Able store takes more than the four basic ops. It then follows a source's migrations with nobody's help, and
// its tables need no REPLICA IDENTITY FULL for their large values. MergeRow and AlterRow do the work on rows.
type Able interface {
	// Abilities must always return the same.
	Abilities() span.Abilities
}

// MergeRow returns a stored row with the value of a partial put laid over it.
func MergeRow(stored, partial []byte) ([]byte, error) { return kv.Merge(stored, partial) }

// AlterRow returns a function that turns a stored row into one of the schema that a span.ChangeTable gives its
// table. The function is nil if rows stay as they are. Keys always do.
func AlterRow(a span.Alteration, after span.Schema) (func(row []byte) ([]byte, error), error) {
	return kv.Alter(a, after)
}
