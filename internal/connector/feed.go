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
//
// The source's stream, its surveys and the runner's copies all append, and take turns to do so. The stream has the
// turn from Begin to End, and a survey has it within Between.
type Feed interface {
	Appender
	Tables
	Progress
}

// An Appender turns a source's transactions into entries. It batches them, cuts one that is too large into parts, and
// stores the checkpoint with each batch. It is for the one goroutine that reads the stream.
type Appender interface {
	// Phase returns the source's phase.
	Phase() Phase
	// StartAfresh forgets the checkpoint, has every table copied, and calls create to make the source's objects in
	// its database. That returns the offset to follow from. Call it first, unless the phase is Following.
	StartAfresh(ctx context.Context, create func() (Offset, error)) error
	// Checkpoint returns where the log stands, with all that has been appended.
	Checkpoint() Checkpoint
	// ReadDetail decodes the source's own part of the checkpoint as it was stored when Follow was called, and returns
	// the format that it was stored in, or 0 if there is none.
	ReadDetail(into any) (format int, err error)
	// SetDetail gives the source's own part of later checkpoints. It must encode as a JSON object, and not change
	// afterwards. Call it before Connected or within a transaction, unless the source has neither copies nor surveys.
	SetDetail(detail any)

	// Begin starts the transaction that commits at an offset. Its id is what a Visibility knows it by. Begin returns how
	// many of its changes the log has from an earlier try, which the source must pass over.
	Begin(commit Offset, id uint64) (known uint64)
	// Add adds the mutations of one change to one table, before which so many changes came in the transaction. They stay
	// in one entry. If no entry can hold them and a target takes no pieces, it fails with ErrUnfit, and the transaction may go on.
	Add(ctx context.Context, before uint64, mutations []span.Mutation) error
	// End ends the transaction, after which the log has all that commits before an offset.
	End(ctx context.Context, next Offset) error
	// Advance stores, with an empty entry, that nothing more for the log commits before an offset.
	Advance(ctx context.Context, next Offset) error
	// Flush appends what has been batched. Call it before waiting for the database. It waits for room as long as it takes.
	Flush(ctx context.Context) error
}

// The errors of a Feed that concern one table, and not the whole source.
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

// Progress is what a source and those who wait for it tell each other. Any goroutine may call it.
type Progress interface {
	// Durable returns the offset before which the log durably has everything. The database may forget that much, and no more.
	// If wanted is past it, somebody waits for that offset, and the source should Advance as soon as it has seen that far.
	Durable() (durable, wanted Offset)
	// Hurry rings when wanted has risen.
	Hurry() notify.Bell
	// Connected says that the source has found nothing that keeps it from going on. Copies wait for that. A source
	// that does not survey must have named its tables by then, or a wait could end before they are copied.
	Connected()
	// Await returns once the source is connected, and its stream has ended or advanced past an offset.
	Await(ctx context.Context, offset Offset) error
	// SetHead tells where the database's history ends now, for the lag.
	SetHead(Offset)
	// SetPlace is SetHead for a source whose offsets count no bytes.
	SetPlace(Place)
	// SetDelay says why tables that are still to be copied have to wait, or with "" that they do not.
	SetDelay(why string)
	// LeftOut logs a row that the log does not get. The caller must also mark its table.
	LeftOut(table, row string, cause error)
	// Logger is for any other warning.
	Logger() *slog.Logger
}

// A Place is how far the log has a source, as status shows it.
type Place struct {
	Position string
	// A lag is nil if it is not known.
	LagBytes, LagRecords *uint64
	// Warning is a problem that will halt the source unless somebody acts, or nil.
	Warning error
}
