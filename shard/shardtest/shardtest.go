// Package shardtest checks that a [shard.Store] keeps its contract.
//
// It makes up records, each with a key of its own, applies them in spans that fit and spans that
// do not, and compares the keys that the store holds with its position. It asks nothing about how
// the store keeps a record: a row, a line in a file and a count will all do.
//
// docs/shards.md says what each check can and cannot see.
package shardtest

import (
	"context"
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/testkit/scratchlog"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// Options tell Check how to handle one store. Open, Crash and Keys are required.
type Options[S shard.Store] struct {
	// Open opens the store. It is called many times, always for the same storage, which must be
	// empty at first.
	Open func(ctx context.Context) (S, error)

	// Crash ends a store that Open returned, and frees what the next Open needs. It should write
	// nothing, as a killed process would not: whatever it flushes hides an early acknowledgement.
	Crash func(store S) error

	// Keys reads from the storage the key of every record, in any order. A record that has taken
	// effect twice is listed twice, if the store can tell. Keys that Check did not make up are
	// ignored. It may be called during an Apply.
	Keys func(ctx context.Context, store S) ([]string, error)

	// Mutation returns the mutation for one record, for a store that needs a certain table or
	// shape. The key is short and made of ASCII letters, digits and '_'. The padding is up to
	// nearly 16 MiB of letters, and belongs in the value, once. Check panics on a mutation that a
	// log would refuse.
	//
	// The default is a put under that key in the table "shardtest", with the JSON value
	// {"key":KEY,"padding":PADDING}.
	Mutation func(key, padding string) span.Mutation

	// Bad is a mutation that a log takes and the store must reject. Without one, rejections are
	// not checked.
	Bad span.Mutation

	// Rows reads the rows that readers of a table see, as JSON objects by their keys. It is used only for a store that
	// is shard.Able, and is then required unless that is a shard.Snapshotter or a shard.Getter.
	Rows func(ctx context.Context, store S, table string) (map[string][]byte, error)

	// Shared says that the storage may be open twice at once, as a database server may. Two stores
	// are then raced against each other.
	Shared bool
}

// Check returns nil if the store passes, or else the first breach of the contract that it finds.
// Later releases may check more of that contract. It leaves no store open.
func Check[S shard.Store](ctx context.Context, opts Options[S]) (err error) {
	if opts.Open == nil || opts.Crash == nil || opts.Keys == nil {
		return errors.New("shardtest: the options lack Open, Crash or Keys: set all three")
	}
	if opts.Mutation == nil {
		opts.Mutation = scratchlog.Put
	}
	t := &trial[S]{Options: opts, ledger: scratchlog.New(opts.Mutation), at: map[string]span.Position{firstLog: {}, secondLog: {}}}
	defer func() { err = errors.Join(err, t.crash()) }()
	for _, check := range []struct {
		name string
		run  func(context.Context) error
	}{
		{"an empty store", t.empty},
		{"spans that fit", t.fitting},
		{"spans that do not fit", t.misfits},
		{"markers and moves", t.moves},
		{"a crash after Apply", t.crashes},
		{"an interrupted Apply", t.interruptions},
		{"a position that cannot be stored", t.unstorable},
		{"a bad entry", t.rejection},
		{"a reader during Apply", t.watched},
		{"two logs", t.twoLogs},
		{"two stores racing", t.race},
		{"a snapshot", t.snapshot},
		{"what it is able to take", t.abilities},
		{"large entries", t.large},
		{"emptying", t.emptying},
	} {
		if err := check.run(ctx); err != nil {
			return fmt.Errorf("shardtest: %s: %w", check.name, err)
		}
	}
	return nil
}
