package connector

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector/exam"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// An Offset is a place in a source's history, such as PostgreSQL's LSN. Offsets rise along that history, and start above 0.
type Offset uint64

// A Source is a database to follow, as a config describes it.
//
// It is a producer whose checkpoint is its place in that database. Delivery is exactly once if it keeps two promises:
// it goes on from the checkpoint that its feed gives it, and it lets the database forget only what the feed calls durable.
// The runner in package source does the rest, and sourcetest checks both promises.
type Source interface {
	Endpoint
	// Validate is called once the config has filled in the keys. It is given the sources that the config lists before this one.
	Validate(earlier []Source) error
	// Tables returns the tables that the config names.
	Tables() []SourceTable
	// NewTableDetail returns a pointer into which a stored TableState.Detail can be decoded.
	NewTableDetail() TableDetail
	// Follow appends changes, keeps the tables' states up to date and runs the copies, until something fails or ctx ends.
	// It never returns nil, and has stopped using the feed when it returns. The runner calls it again after a backoff.
	Follow(ctx context.Context, feed Feed) error
	// Fence returns an offset before which lies all that has committed by now. The runner retries any error but a halt.
	Fence(ctx context.Context) (Offset, error)
	// Check looks for what would keep the source from being followed, and changes nothing.
	Check(ctx context.Context, e *SourceExam)
}

// A Matcher is a source that also follows whatever tables match its patterns.
type Matcher interface {
	// Patterns are as in a span.Selector. They may match more than the source takes.
	Patterns() []string
	// Matches reports whether it takes a table with a name in the log.
	Matches(table string) bool
}

// A SourceTable is one that a source follows.
type SourceTable struct {
	// Name is the table's in the log.
	Name string
	// ShortName, if set, is what a user may take its name to be.
	ShortName string
	Placement
}

// A Placement says which targets get what of a table: its `shard_by`, and its filters. The zero Placement hashes the key, or without one means partition 0.
type Placement struct {
	Column     string `json:"column,omitempty"`
	Everywhere bool   `json:"everywhere,omitempty"`
	// Filter stands for the keys that keep columns or rows from every target, or is 0.
	Filter uint64 `json:"filter,omitempty"`
}

// PartitionOf returns the number that places a row by the text form of a value. It is the same as a key's hash,
// so a table that is sharded by a reference lies with the table that it refers to.
func PartitionOf(text []byte) uint64 { return xxhash.Sum64(text) }

// Unsent is what a table shows that its database does not send as part of it.
type Unsent struct {
	// Columns are generated ones, and Children are the tables that inherit from it.
	Columns, Children []string
	// Portable are those columns that any database of the source's kind can compute.
	Portable []string
	// Remedy is for a target that cannot compute those columns.
	Remedy string
}

// LackedColumns returns the problem of a target that does not have some of those columns.
func LackedColumns(target string, columns []string, remedy string) error {
	return problem.Errorf("target %s lacks the generated column %s, which its source does not send", target, strings.Join(columns, " and the generated column ")).
		Fix("%s", remedy)
}

// A Break is an error of Follow after which the source cannot go on from its checkpoint. It halts the source, and the
// remedy is to start over.
type Break struct {
	Cause error
	// Lasting means that the database may stop showing the cause, so the halt is stored until an operator acts.
	Lasting bool
}

// LastingBreakf returns a Break that is Lasting, as one in the history that the log has followed is.
func LastingBreakf(format string, args ...any) error {
	return Break{Cause: fmt.Errorf(format, args...), Lasting: true}
}

func (b Break) Error() string { return b.Cause.Error() }
func (b Break) Unwrap() error { return b.Cause }

// A SourceExam is what doctor gives a source's check.
type SourceExam struct {
	exam.Report
	// All are the config's sources, in its order. This one is among them.
	All []Source
	// NewLog means that the daemon would make a new log.
	NewLog bool
	// Phase and Tables are what the log has stored of the source. They are zero unless its daemon is stopped.
	Phase  Phase
	Tables map[string]TableState
	// NeedsWholeRows is as in Tables.
	NeedsWholeRows func(table string, p Placement) string
	// Surveyed takes what a survey would find now, and reports the tables that are diverged or incomplete, or have a warning.
	Surveyed func(Survey)
}

// A RecordSource appends records as a producer does. They have no copy, so the runner keeps no state of their table.
type RecordSource interface {
	RecordTable() string
	// StartOverEffect says what it appends after an operator has had it start over.
	StartOverEffect() string
}

// A Rebased is a source whose offsets can be told only from its checkpoint, as after a failover to a server with other files.
type Rebased interface {
	// At returns the source for Fence and Snapshot, given the checkpoint as the log has it.
	At(checkpoint []byte) (Source, error)
}

// A Namer is a source whose tables can be spelled in more than one way.
type Namer interface {
	// TableName returns the name in the log of a table that a user has typed.
	TableName(text string) (string, error)
}

// A Describer is a source that has more to say in its status.
type Describer interface {
	// Describe is given the durable offset, or 0.
	Describe(status *pb.SourceStatus, durable Offset)
}

// A Dropper is a source that keeps objects of its own in its database.
type Dropper interface {
	// Objects names those for people.
	Objects() string
	// Drop removes them. The source is not running.
	Drop(ctx context.Context) error
}

// A Snapshotter is a source from which a target can be rebuilt, and with which one can be compared.
type Snapshotter interface {
	// Snapshot takes one of some tables, with the states that the log has of them, while Follow goes on. With
	// withUnsent, rows also have the columns that the stream lacks. It may fail with ErrAltered.
	Snapshot(ctx context.Context, tables map[string]TableState, withUnsent bool) (Snapshot, error)
}

// ErrAltered means that a table no longer fits its state.
var ErrAltered = errors.New("it has been altered")

// A Snapshot has tables as they were with exactly the transactions that commit before an offset.
type Snapshot interface {
	Offset() Offset
	Tables() []TableReader
	Close()
}

// A TableReader reads one table of a snapshot.
type TableReader interface {
	Schema() span.Schema
	// Estimate is about how many rows it has.
	Estimate() uint64
	// Each calls f for each row, which lasts only for the call. It fails with ErrUnfit at a row that it can never get past.
	Each(ctx context.Context, f func(Row) error) error
}

// A Row is one of a table that is being read.
type Row struct {
	Put span.Mutation
	// Flaw, if set, is why the row could not be read as it is. The put is then good only for its key and partition.
	Flaw error
	// Name names the row for people.
	Name func() string
}

// PatternsOverlap reports whether a name can match two patterns that each have a *. Only their ends can rule that out.
func PatternsOverlap(a, b string) bool {
	startA, _, _ := strings.Cut(a, "*")
	startB, _, _ := strings.Cut(b, "*")
	endA, endB := a[strings.LastIndex(a, "*")+1:], b[strings.LastIndex(b, "*")+1:]
	return (strings.HasPrefix(startA, startB) || strings.HasPrefix(startB, startA)) && (strings.HasSuffix(endA, endB) || strings.HasSuffix(endB, endA))
}

// A DatabaseNamer is a source that can name its database, for the span.Origin of a copied row.
type DatabaseNamer interface {
	DatabaseName() string
}
