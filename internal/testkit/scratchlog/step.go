package scratchlog

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/logplayer/logplayer/internal/base/wire"
	"github.com/logplayer/logplayer/span"
)

// Rows are those of one table, as JSON objects by their keys.
type Rows = map[string][]byte

// A Step is one entry, and what readers must see after it.
type Step struct {
	// What names the entry, and Rule says what a store must do with it.
	What, Rule string
	// DuringCopy marks the step after which a store has most to lose in a crash.
	DuringCopy bool

	mutations []span.Mutation
	schemas   span.Schemas
	want      map[string]Rows // by table
}

// Batch returns the span that has the step as the entry after a position.
func (s Step) Batch(from span.Position) Batch {
	var draft span.Draft
	if err := draft.Add(s.mutations...); err != nil {
		panic(err)
	}
	to := Ahead(from, 1)
	encoded := wire.AppendEntry(nil, to.Index(), to.Timeline(), time.Now().UnixNano(), draft.Take(0, false).Bytes())
	return Batch{Span: must(span.Decode(from, to, encoded)).WithSchemas(s.schemas)}
}

// Compare tells how the tables differ from what they must be after the step. Two spellings of one JSON value are equal.
func (s Step) Compare(read func(table string) (Rows, error), withValues bool) error {
	for _, table := range slices.Sorted(maps.Keys(s.want)) {
		held, err := read(table)
		if err != nil {
			return err
		}
		want := s.want[table]
		if !maps.EqualFunc(held, want, func(a, b []byte) bool { return !withValues || sameJSON(a, b) }) {
			return fmt.Errorf("after %s, table %q has %s instead of %s. %s", s.What, table, describe(held), describe(want), s.Rule)
		}
	}
	return nil
}

func describe(rows Rows) string {
	if len(rows) == 0 {
		return "no rows"
	}
	return fmt.Sprintf("%.300s", rows)[len("map"):]
}

func sameJSON(a, b []byte) bool {
	var values [2]any
	for i, text := range [][]byte{a, b} {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if decoder.Decode(&values[i]) != nil {
			return false
		}
	}
	return reflect.DeepEqual(values[0], values[1])
}
