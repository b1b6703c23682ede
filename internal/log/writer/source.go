package writer

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/wal"
)

// SourcePrefix starts the producer name of each source.
const SourcePrefix = "source:"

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
	notes := stateNotes(name, changes)
	return w.changeStates(notes, func() error { return w.Commit(notes...) })
}

// changeStates calls write, which appends the notes. Meanwhile the schemas of both the old and the new states are kept.
func (w *Writer) changeStates(notes []wal.Note, write func() error) error {
	if len(notes) == 0 {
		return write()
	}
	needs := make([][]need, len(notes))
	for i, n := range notes {
		needs[i] = needsOfState(n.Key, n.Value)
	}
	err := w.keep(slices.Concat(needs...))
	if err != nil {
		return err
	}
	err = write()
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, n := range notes {
		ended := needs[i]
		if err == nil {
			ended = w.use.byState[n.Key]
			w.use.byState[n.Key] = needs[i]
		}
		if err == nil && n.Value == nil {
			delete(w.use.byState, n.Key)
		}
		w.use.count(ended, -1)
	}
	return err
}

// keep refuses a new need for a schema that the log lacks.
func (w *Writer) keep(needs []need) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, n := range needs {
		if n.id != 0 && w.use.needs[n] == 0 && !w.KnownSchemas().Has(n.id) {
			return errNoSchema(n.id)
		}
	}
	w.use.count(needs, 1)
	return nil
}

// needsOfState reads a source's note. The writer does that itself, since the source may have left the config.
// A table's state that names no schema, as in format 1, or that cannot be read, keeps all schemas of its table.
func needsOfState(key string, value []byte) (needs []need) {
	if value == nil {
		return nil
	}
	var state struct {
		Schema uint64 `json:"schema"`
		Shown  uint64 `json:"shown"`
		// Tables is in a source's own state of format 1.
		Tables map[string]struct{} `json:"tables"`
	}
	err := json.Unmarshal(value, &state)
	_, table, isTable := strings.Cut(strings.TrimPrefix(key, statePrefix), "/")
	if isTable && (err != nil || state.Schema == 0) {
		needs = append(needs, need{table: table})
	}
	for _, id := range []uint64{state.Schema, state.Shown} {
		if id != 0 {
			needs = append(needs, need{id: id})
		}
	}
	for table := range state.Tables {
		needs = append(needs, need{table: table})
	}
	return needs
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
	err = st.writer.changeStates(notes, func() error {
		return st.writer.space.UntilRoom(ctx, func() error {
			receipt, err = st.appendWith(batch, notes)
			return err
		})
	})
	return receipt, err
}
