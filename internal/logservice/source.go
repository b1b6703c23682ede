package logservice

import (
	"context"
	"fmt"

	"github.com/logplayer/logplayer/internal/limit"
	"github.com/logplayer/logplayer/internal/rpc"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// SourcePrefix starts the producer name of each source.
const SourcePrefix = "source:"

// Each segment starts with all schemas and all sources' states, so those are bounded.
const (
	maxSchemaBytes = 16 << 20
	maxStateBytes  = 8 << 20
)

// AddSchema lets later appends name a schema. It is durable no later than they are, and is kept for ever.
func (w *Writer) AddSchema(schema span.Schema) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	old := *w.schemas.Load()
	next := old.With(schema)
	if next == old {
		return nil
	}
	if w.schemaBytes+len(schema.Bytes()) > maxSchemaBytes {
		return exhausted(fmt.Errorf("the log's schemas have reached their limit of %s", limit.Size(maxSchemaBytes)))
	}
	if _, err := w.note(wal.Note{Key: fmt.Sprintf("%s%016x", schemaPrefix, schema.ID()), Value: schema.Bytes()}); err != nil {
		return err
	}
	w.schemaBytes += len(schema.Bytes())
	w.schemas.Store(&next)
	return nil
}

// SourceState returns what a source has stored beside its checkpoint, or nil.
func (w *Writer) SourceState(name string) []byte { return w.log.Note(statePrefix + name) }

// SetSourceState returns once the state, and all that was appended before it, is durable. It works
// when the log is full too.
func (w *Writer) SetSourceState(name string, state []byte) error {
	if len(state) > maxStateBytes {
		return exhausted(fmt.Errorf("what the source must remember of its tables is over the limit of %s", limit.Size(maxStateBytes)))
	}
	return w.commit(wal.Note{Key: statePrefix + name, Value: state})
}

// MaxEntry returns the size of the largest transaction that the log takes with a checkpoint.
func (w *Writer) MaxEntry() int { return w.maxEntry }

// AppendWhenRoom is Append, but waits at a full log as a remote producer does.
func (st *Stream) AppendWhenRoom(ctx context.Context, batch rpc.Batch) (receipt Receipt, err error) {
	err = st.writer.room.untilRoom(ctx, func() error {
		receipt, err = st.Append(batch)
		return err
	})
	return receipt, err
}
