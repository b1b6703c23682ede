package writer

import (
	"context"
	"fmt"
	"strings"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// SourcePrefix starts the producer name of each source.
const SourcePrefix = "source:"

// ErrNoRoomForSchemas means that the log's schemas have reached their limit.
var ErrNoRoomForSchemas = rpc.Exhausted(fmt.Errorf("the log's schemas have reached their limit of %s", limit.Size(limit.Schemas)))

// AddSchemas lets later appends name the schemas. They are durable no later than those appends, and are
// kept for ever. Each call that adds any copies the set of all, so add many at once.
func (w *Writer) AddSchemas(schemas ...span.Schema) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	old, size := *w.schemas.Load(), w.schemaBytes
	var notes []wal.Note
	for _, schema := range schemas {
		if _, known := old.Get(schema.ID()); !known {
			notes = append(notes, wal.Note{Key: fmt.Sprintf("%s%016x", schemaPrefix, schema.ID()), Value: schema.Bytes()})
			size += len(schema.Bytes())
		}
	}
	if len(notes) == 0 {
		return nil
	}
	if size > limit.Schemas {
		return ErrNoRoomForSchemas
	}
	if _, err := w.note(notes...); err != nil {
		return err
	}
	w.schemaBytes = size
	w.schemas.Store(new(old.With(schemas...)))
	return nil
}

// SourceState returns what a source has stored beside its checkpoint: its own state under "", and
// each table's under the table's name.
func (w *Writer) SourceState(name string) map[string][]byte {
	state := map[string][]byte{}
	for key, value := range w.log.Notes() {
		rest, isState := strings.CutPrefix(key, statePrefix)
		if source, table, _ := strings.Cut(rest, "/"); isState && source == name {
			state[table] = value
		}
	}
	return state
}

// SetSourceState changes parts of a source's state at once, and removes those that are nil. It returns
// once they, and all that was appended before them, are durable. It works when the log is full too.
func (w *Writer) SetSourceState(name string, changes map[string][]byte) error {
	return w.Commit(stateNotes(name, changes)...)
}

func stateNotes(name string, changes map[string][]byte) (notes []wal.Note) {
	for table, value := range changes {
		key := statePrefix + name
		if table != "" {
			key += "/" + table
		}
		notes = append(notes, wal.Note{Key: key, Value: value})
	}
	return notes
}

// MaxEntry returns the size of the largest transaction that the log takes with a checkpoint.
func (w *Writer) MaxEntry() int { return w.maxEntry }

// AppendWhenRoom is Append, but waits at a full log as a remote producer does.
func (st *Stream) AppendWhenRoom(ctx context.Context, batch rpc.Batch) (Receipt, error) {
	return st.AppendWithState(ctx, batch, nil)
}

// AppendWithState is AppendWhenRoom for a source, whose state changes in the same atomic write.
func (st *Stream) AppendWithState(ctx context.Context, batch rpc.Batch, changes map[string][]byte) (receipt Receipt, err error) {
	notes := stateNotes(strings.TrimPrefix(st.Name, SourcePrefix), changes)
	err = st.writer.space.UntilRoom(ctx, func() error {
		receipt, err = st.appendWith(batch, notes)
		return err
	})
	return receipt, err
}
