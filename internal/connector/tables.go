package connector

import (
	"context"

	"github.com/logplayer/logplayer/span"
)

// A TableState is what the log keeps of a table.
type TableState struct {
	Placement Placement
	// Schema is the id of the schema that its changes have. It is 0 in a state from before that was stored.
	Schema uint64
	// Stale is why its changes no longer apply to what targets have. They are left out until a copy begins.
	Stale string
	// NeedsCopy means that it waits for a call of Copy.
	NeedsCopy bool
	// IsCopying means that a copy of it, or of a part, is queued or has begun.
	IsCopying bool
	// Diverged is why targets may differ from the table, although its changes flow. A copy clears it.
	Diverged string
	Detail   TableDetail
	// Partition is set while a copy is of that partition alone.
	Partition uint32
	// StalePartitions are those whose copies have yet to end.
	StalePartitions []StalePartition
}

// A TableDetail is a source's own part of a table's state. It must encode as a JSON object, and not change once stored.
type TableDetail interface {
	// KeyColumns is for status.
	KeyColumns() []string
}

// A Folding is a TableDetail whose table places its rows by some columns' text as sqlrow.AppendFolded gives it.
type Folding interface {
	FoldedColumns() []string
}

// A Structured is a TableDetail that tells targets more than its table's schema.
type Structured interface {
	// Structure is span.Alteration's Postgres.
	Structure() []byte
}

// StructureOf returns nil for a detail that has none.
func StructureOf(d TableDetail) []byte {
	if structured, ok := d.(Structured); ok {
		return structured.Structure()
	}
	return nil
}

// A Definition is a table as its source has it at one place in the stream.
type Definition struct {
	// Schema names the table. It must have been given to AddSchemas.
	Schema span.Schema
	Detail TableDetail
}

// A Migration is a change to a table that the source can describe exactly, at the place in the stream where it happened.
type Migration struct {
	// Table is the name that it had. If the definition has another, no table may have that.
	Table string
	Definition
	// Before stands in for a state's Schema that is 0. It must have been given to AddSchemas.
	Before span.Schema
	// Defaults and Relabels are as in span.Alteration.
	Defaults []byte
	Relabels []span.Relabel
	// ChangesRows is why a store that ignores the migration has wrong rows afterwards, or "".
	ChangesRows string
	// Removed are the partitions that have left with their rows, and Stale those whose rows the stream has not brought.
	Removed []uint32
	Stale   []StalePartition
}

// A StalePartition needs a copy of its own. Its changes are left out until that begins.
type StalePartition struct {
	ID    uint32 `json:"id"`
	Cause string `json:"cause"`
	// IsNew means that targets have none of its rows.
	IsNew bool `json:"is_new,omitempty"`
}

// Tables holds the states of a source's tables. A change to one is stored with the entry that it belongs to.
type Tables interface {
	// Any goroutine may call these.

	Table(name string) (TableState, bool)
	TableStates() map[string]TableState
	// AddSchemas lets later mutations name the schemas. It may fail with ErrNoRoomForSchemas.
	AddSchemas(schemas ...span.Schema) error
	// NeedsWholeRows returns why a table's updates must not be partial, or "".
	NeedsWholeRows(ctx context.Context, table string, p Placement) string
	// WantsOrigins reports whether a table's changes should have a span.Origin. It is quick enough to ask for each.
	WantsOrigins(table string) bool
	// Between calls f in its turn, between two transactions of the stream, and appends what that has done.
	Between(ctx context.Context, f func() error) error
	// Survey has a source look at its catalog, to find its tables and what it cannot learn from its stream. The runner
	// shows what look finds. It then calls settle, which brings the states up to date and clears Unsettled where it
	// could. Calls must not overlap.
	Survey(ctx context.Context, look func() (Survey, error), settle func(Survey) error) error
	// SurveyWanted rings when a survey should begin at once. A source that calls it promises to survey. It must do so
	// before StartAfresh and Connected, or a wait could end before it has found its tables.
	SurveyWanted() <-chan struct{}
	// RunCopies carries out the copies, beside the stream, until something fails or ctx ends.
	RunCopies(ctx context.Context, copier Copier) error

	// These need the turn. Within a transaction, before is as for Add.

	// Copy has a table copied as it is now defined. Replaced means that it is not the table that had its name before.
	Copy(d Definition, p Placement, replaced bool)
	// Migrate gives a table its next definition. Targets are told if its schema or its rows change.
	Migrate(ctx context.Context, before uint64, m Migration) error
	// EmptyPartitions truncates some of a table's partitions. If a target could not follow that, it invalidates the table.
	EmptyPartitions(ctx context.Context, before uint64, table string, partitions []uint32) error
	// AddToPartition is Add for a change to one of a table's partitions.
	AddToPartition(ctx context.Context, before uint64, partition uint32, mutations []span.Mutation) error
	// Invalidate says that a table has changed in a way that only a copy can bring to targets.
	Invalidate(table, cause string)
	// Diverge marks a table whose row with a key, which may be nil, has been left out. It keeps an earlier cause.
	Diverge(table string, key []byte, cause string)
	// Remove forgets a table. If it was dropped, and not merely taken out of the config, targets are told.
	Remove(ctx context.Context, table string, dropped bool) error
}

// A Survey is what a source has found of each table that it is to follow, by name.
type Survey map[string]TableSurvey

// A TableSurvey is one table as its database's catalog has it now.
type TableSurvey struct {
	Placement Placement
	// Unsettled means that its state is not yet that of the catalog.
	Unsettled bool
	// ChangedRows is for doctor. It is as in Migration, for all that has happened since its stored state.
	ChangedRows string
	// Problem keeps it from being copied. For a table that needs no copy, it is a warning.
	Problem error
	// Warning keeps it from nothing.
	Warning error
	// Missing is why targets lack some of what the table shows, whatever they do.
	Missing error
	Unsent  *Unsent
}

// A Copier reads tables for their copies.
type Copier interface {
	// OpenCopy returns once each transaction that the stream has brought for the table is visible to all later reads.
	// If that takes long, it tells waiting why. The copy holds nothing between its calls, which may run side by side.
	OpenCopy(ctx context.Context, table string, state TableState, waiting func(why string)) (TableCopy, error)
	// Fence is as for a Source. The stream must bring a transaction that ends after the offset, or advance past it.
	Fence(ctx context.Context) (Offset, error)
}

// A TableCopy reads one table, in the schema of its state. A key is that of a row's put.
type TableCopy interface {
	// Estimate is about how many rows the table has.
	Estimate() uint64
	// KeyAt returns the nth key after another, or from the start if that is nil. It returns nil if there are fewer.
	KeyAt(ctx context.Context, after []byte, n int) ([]byte, error)
	// Read calls f for each row of a range, from one snapshot, in the order of their keys. A row lasts only for the call.
	// It returns what the snapshot has seen, even if f has failed. It fails if the table no longer fits its state,
	// and with ErrUnfit at a row that it can never get past.
	Read(ctx context.Context, r KeyRange, f func(Row) error) (Visibility, error)
}

// A KeyRange is the rows after one key and up to another, where nil is no bound. If it lists keys, it is only those.
type KeyRange struct {
	After, Through []byte
	Keys           [][]byte
}

// A Visibility reports whether a snapshot has the effects of a transaction, by the id that Begin was given.
type Visibility func(id uint64) bool
