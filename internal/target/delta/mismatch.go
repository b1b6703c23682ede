package delta

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/shard"
)

// Parts of remedies.
const (
	orNewTable    = "Or set the target's url to a new table, and reload"
	ownTargets    = "each table a target and a Delta table of its own, with `tables`"
	changeColumns = "Change the Delta table's columns with the engine that made it, and the target goes on by itself. " + orNewTable
)

// A schemaMismatch means that the Delta table's columns cannot hold those of a record's table. Skipping the
// entry would not help, since every later one has the same columns.
type schemaMismatch struct {
	error
	table      *definition
	fromSource bool
}

func (m *schemaMismatch) Unwrap() error { return m.error }

// Remedy is shown by the player in place of its advice to skip the entry.
func (m *schemaMismatch) Remedy(target string) string {
	const ownTarget = "If the column is another table's, give " + ownTargets
	switch {
	case !m.table.reseedDropsColumns():
		return changeColumns
	case m.fromSource:
		return ownTarget + ". If its type has changed in the source, rebuild the Delta table: logplayer target reseed " + target
	}
	// A reseed from the log would meet the same two types again.
	return ownTarget + ". Otherwise set the target's url to a new table, and reload"
}

// A lastingError is the cause of a rejection that the entries after it would meet too, so that a skip is no remedy.
type lastingError struct {
	error
	remedy string
}

// Remedy is shown by the player in place of its advice to skip the entry.
func (e lastingError) Remedy(target string) string {
	return strings.ReplaceAll(e.remedy, connector.TargetName, target)
}

const reseedIt = "To rebuild the Delta table: logplayer target reseed " + connector.TargetName

func needsReseed(format string, args ...any) error {
	return lastingError{fmt.Errorf(format, args...), reseedIt}
}

func otherMode(has, wanted string) error {
	return lastingError{fmt.Errorf("the Delta table holds %s, and the target's `rows` asks for %s", has, wanted),
		"Set that back, or set the url to a new table. " + reseedIt}
}

// unfitPartition returns the cause for rejecting a row that has no partition.
func unfitPartition(err error) error {
	return lastingError{err, "Take the column out of the target's partition_by, and reload. A table of changes then needs a reseed"}
}

// withOwnRemedy makes a lastingError of a problem.
func withOwnRemedy(err error) error {
	cause, remedy := problem.Split(err)
	return lastingError{errors.New(cause), cmp.Or(remedy, reseedIt)}
}
func reject(table string, err error) error {
	return shard.Reject(fmt.Errorf("table %q: %w", table, err))
}
