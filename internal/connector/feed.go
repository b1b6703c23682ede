package connector

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/span"
)

// A Feed is the way from one call of Source.Follow into the log.
type Feed interface {
	Appender
	StateStore
	Progress
}

// An Appender turns a source's transactions into entries. It batches them, cuts one that is too large into parts, and
// stores the checkpoint with each batch. It is for one goroutine at a time.
type Appender interface {
	// Checkpoint returns where the log stands, with all that has been appended.
	Checkpoint() Checkpoint
	// ReadDetail decodes the source's own part of the checkpoint as it was stored when Follow was called, and returns
	// the format that it was stored in, or 0 if there is none.
	ReadDetail(into any) (format int, err error)
	// SetDetail gives the source's own part of later checkpoints. It must encode as a JSON object, and not change afterwards.
	SetDetail(detail any)
	// AddSchemas lets later mutations name the schemas. It may fail with ErrNoRoomForSchemas.
	AddSchemas(schemas ...span.Schema) error

	// Begin starts the transaction that commits at an offset. It returns how many of its changes the log has from an
	// earlier try, which the source must pass over.
	Begin(commit Offset) (known uint64)
	// Add adds the mutations of one change, before which so many came in the transaction. They stay in one entry.
	// If no entry can hold them, it fails with ErrUnfit, and the transaction may go on.
	Add(ctx context.Context, before uint64, mutations []span.Mutation) error
	// End ends the transaction, after which the log has all that commits before an offset.
	End(ctx context.Context, next Offset) error
	// Advance stores, with an empty entry, that nothing more for the log commits before an offset.
	Advance(ctx context.Context, next Offset) error
	// Flush appends what has been batched. Call it before waiting for the database. It waits for room as long as it takes.
	Flush(ctx context.Context) error

	// Copy appends a table as a truncate and its rows, and then stores its state with the detail. The log must have
	// exactly the transactions that commit before the snapshot's offset. Rows that the log cannot hold are left out,
	// and the table is then marked as diverged.
	Copy(ctx context.Context, snapshot Offset, table TableReader, detail TableDetail) error
}

// The errors of an Appender that concern one table, and not the whole source.
var (
	ErrUnfit            = errors.New("the log cannot take it")
	ErrNoRoomForSchemas = fmt.Errorf("the log's schemas have reached their limit of %s", limit.Size(limit.Schemas))
)

// A Checkpoint is how far the log has a source.
type Checkpoint struct {
	// The log has every transaction that commits before Offset. It is 0 if the source must start afresh.
	Offset Offset `json:"lsn"`
	// Of the transaction that commits at Commit, it has the first Changes, in so many Parts.
	Commit  Offset `json:"commit,omitempty"`
	Changes uint64 `json:"changes,omitempty"`
	Parts   uint32 `json:"parts,omitempty"`
}

// A Phase is a stage of a source's life.
type Phase string

// The phases, in their order.
const (
	// Fresh has touched nothing in its database, so an object there with its name is somebody else's.
	Fresh Phase = ""
	// Creating may have made its objects, and has taken nothing from them.
	Creating  Phase = "creating"
	Following Phase = "following"
	// Dropped stays still until an operator has it start over.
	Dropped Phase = "dropped"
)

// A TableState is what the log keeps of a table whose copy it has. A table with none is still to be copied.
type TableState struct {
	Placement Placement
	// Diverged is why targets may differ from the table. Its changes still flow, as far as they can.
	Diverged string
	Detail   TableDetail
}

// A TableDetail is a source's own part of a table's state. It must encode as a JSON object, and not change once stored.
type TableDetail interface {
	// KeyColumns is for status.
	KeyColumns() []string
}

// A StateStore holds a source's phase and its tables' states. Each change is durable when its call returns. Unless a
// method says otherwise, any goroutine may call it.
type StateStore interface {
	Phase() Phase
	// StartAfresh forgets the checkpoint and every table, and calls create to make the source's objects in its database.
	// That returns the offset to follow from. Call it, as the Appender's goroutine, unless the phase is Following.
	StartAfresh(ctx context.Context, create func() (Offset, error)) error
	// TableStates returns a map that the caller may keep.
	TableStates() map[string]TableState
	// Diverge marks a table whose copy is in the log, unless it has a cause already.
	Diverge(table, cause string) error
	// Survey has a source look at its catalog, to find what it cannot learn from its stream. It calls look with the
	// tables' states, and stores and shows what that finds. Calls must not overlap. A source that has surveyed once must
	// do so again whenever SurveyWanted asks.
	Survey(ctx context.Context, look func(map[string]TableState) (Survey, error)) error
	SurveyWanted() <-chan struct{}
}

// A Survey is what a source has found of each of its tables, by name.
type Survey map[string]TableSurvey

// A TableSurvey is one table as its database's catalog has it now.
type TableSurvey struct {
	// State is the stored state brought up to date. It is nil for a table that is still to be copied, or must be again.
	State *TableState
	// Problem keeps a table with no state from being copied. For one with a state it is a warning.
	Problem error
	// Gone means that the table which was copied is dropped, or has another name.
	Gone bool
	// Missing is why targets lack some of what the table shows, whatever they do.
	Missing error
	Unsent  *Unsent
}

// Progress is what a source and those who wait for it tell each other. Any goroutine may call it.
type Progress interface {
	// Durable returns the offset before which the log durably has everything. The database may forget that much, and no more.
	// If wanted is past it, somebody waits for that offset, and the source should Advance as soon as it has seen that far.
	Durable() (durable, wanted Offset)
	// Hurry rings when wanted has risen.
	Hurry() notify.Bell
	// Connected says that the source has found nothing that keeps it from going on.
	Connected()
	// SetHead tells where the database's history ends now, for the lag.
	SetHead(Offset)
	// SetDelay says why tables that are still to be copied have to wait, or with "" that they do not.
	SetDelay(why string)
	// LeftOut logs a row that the log does not get. The caller must also mark its table.
	LeftOut(table, row string, cause error)
	// Logger is for any other warning.
	Logger() *slog.Logger
}
