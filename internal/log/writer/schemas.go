package writer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// A source's schemas are collected in two steps. One that no state or reservation needs is marked as unused, with the
// log's last index. It is removed once the log has been trimmed up to there.
//
// A mark says that no later entry names the schema, so an append that does removes the mark in the same atomic write.
// Marks and removals follow the changes of state that allowed them, so every prefix of the log is consistent.
//
// Registered tables' schemas stay, since a producer may name any that it was ever given.

// ErrNoRoomForSchemas means that the log's schemas have reached their limit.
var ErrNoRoomForSchemas = rpc.Exhausted(fmt.Errorf("the log's schemas have reached their limit of %s", limit.Size(limit.Schemas)))

// A need keeps the schema with an id, or else all schemas of a table.
type need struct {
	id    uint64
	table string
}

// schemaUse is what decides which schemas are collected. It is as of the latest append, and needs the writer's mu.
type schemaUse struct {
	bytes, maxBytes int
	needs           map[need]int      // how many states and reservations have each
	byState         map[string][]need // by the key of the state's note
	unusedAfter     map[uint64]uint64 // the marks, by schema
	// A collection has nothing to do while the base is that of the last one, and nothing has changed.
	base    uint64
	changed bool
}

func (u *schemaUse) count(needs []need, by int) {
	for _, n := range needs {
		u.needs[n] += by
		if u.needs[n] == 0 {
			delete(u.needs, n)
			u.changed = true
		}
	}
}

func (u *schemaUse) loadMark(hexID string, index []byte) error {
	id, err := strconv.ParseUint(hexID, 16, 64)
	if err != nil || len(index) != 8 {
		return errors.New("it is not an index under a schema's id")
	}
	u.unusedAfter[id] = binary.BigEndian.Uint64(index)
	return nil
}

func schemaKey(prefix string, id uint64) string { return fmt.Sprintf("%s%016x", prefix, id) }

func errNoSchema(id uint64) error { return fmt.Errorf("the log has no schema %016x", id) }

// ReserveSchemas lets later appends and sources' states name the schemas. They are durable no later than those, and
// after release they stay only while a state or a retained entry names them. Each call that adds any copies the set of
// all, so add many at once.
func (w *Writer) ReserveSchemas(schemas ...span.Schema) (release func(), err error) {
	needs := make([]need, len(schemas))
	for i, schema := range schemas {
		needs[i].id = schema.ID()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.use.count(needs, 1) // first, or making room for some could remove the others
	if err := w.addSchemas(schemas); err != nil {
		w.use.count(needs, -1)
		return nil, err
	}
	return sync.OnceFunc(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.use.count(needs, -1)
	}), nil
}

// addSchemas needs mu.
func (w *Writer) addSchemas(schemas []span.Schema) error {
	var notes []wal.Note
	size, added := 0, map[uint64]bool{}
	for _, schema := range schemas {
		if !w.KnownSchemas().Has(schema.ID()) && !added[schema.ID()] {
			notes = append(notes, wal.Note{Key: schemaKey(schemaPrefix, schema.ID()), Value: schema.Bytes()})
			size, added[schema.ID()] = size+len(schema.Bytes()), true
		}
	}
	if len(notes) == 0 {
		return nil
	}
	if w.use.bytes+size > w.use.maxBytes {
		if err := w.collect(); err != nil {
			return err
		}
	}
	if w.use.bytes+size > w.use.maxBytes {
		return ErrNoRoomForSchemas
	}
	if _, err := w.note(notes...); err != nil {
		return err
	}
	w.use.bytes += size
	w.schemas.Store(new(w.KnownSchemas().With(schemas...)))
	return nil
}

// marksOf returns the marked schemas that transactions name. It fails if they name one that the log lacks, which may
// have been collected since they were validated. It needs mu.
func (w *Writer) marksOf(transactions []span.Transaction) (marked map[uint64]bool, err error) {
	var previous uint64
	for i := range transactions {
		for _, id := range transactions[i].SchemaIDs() {
			if id == previous {
				continue
			}
			previous = id
			if !w.KnownSchemas().Has(id) {
				return nil, rpc.Invalid(errNoSchema(id))
			}
			if _, isMarked := w.use.unusedAfter[id]; !isMarked {
				continue
			}
			if marked == nil {
				marked = map[uint64]bool{}
			}
			marked[id] = true
		}
	}
	return marked, nil
}

// withoutMarks adds the removal of marks to an append's notes.
func withoutMarks(marked map[uint64]bool, notes func(last uint64) []wal.Note) func(last uint64) []wal.Note {
	return func(last uint64) []wal.Note {
		all := notes(last)
		for id := range marked {
			all = append(all, wal.Note{Key: schemaKey(unusedPrefix, id)})
		}
		return all
	}
}

// collect marks the schemas that nothing needs, and removes those whose entries are all trimmed. It needs mu.
func (w *Writer) collect() error {
	u, base := &w.use, w.log.Info().Base.Index()
	if !u.changed && (base == u.base || len(u.unusedAfter) == 0) {
		return nil
	}
	var unused, unmarked, removed []uint64
	freed := 0
	for schema := range w.KnownSchemas().All() {
		id := schema.ID()
		after, isMarked := u.unusedAfter[id]
		isNeeded := schema.Registered() || u.needs[need{id: id}] > 0 || u.needs[need{table: schema.Table()}] > 0
		switch {
		case isMarked && isNeeded:
			unmarked = append(unmarked, id)
		case isMarked && after <= base:
			unmarked, removed, freed = append(unmarked, id), append(removed, id), freed+len(schema.Bytes())
		case !isMarked && !isNeeded:
			unused = append(unused, id)
		}
	}
	var end uint64
	_, err := w.log.Append(nil, func(last uint64) (notes []wal.Note) {
		end = last
		for _, id := range unused {
			notes = append(notes, wal.Note{Key: schemaKey(unusedPrefix, id), Value: binary.BigEndian.AppendUint64(nil, last)})
		}
		for _, id := range unmarked {
			notes = append(notes, wal.Note{Key: schemaKey(unusedPrefix, id)})
		}
		for _, id := range removed {
			notes = append(notes, wal.Note{Key: schemaKey(schemaPrefix, id)})
		}
		return notes
	})
	if err != nil {
		return err
	}
	for _, id := range unused {
		u.unusedAfter[id] = end
	}
	for _, id := range unmarked {
		delete(u.unusedAfter, id)
	}
	u.bytes, u.base = u.bytes-freed, base
	w.schemas.Store(new(w.KnownSchemas().Without(removed...)))
	u.changed = unused != nil && end <= base // in a log with no entries, the new marks are due at once
	if u.changed {
		return w.collect()
	}
	return nil
}
