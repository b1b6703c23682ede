package verify

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"strconv"

	"github.com/logplayer/logplayer/internal/row/kv"
	"github.com/logplayer/logplayer/span"
)

type name struct{ table, key string }

// A state is one key on both sides. A nil value means that the key is absent.
type state struct {
	actual, expected   []byte
	known              bool // expected does not depend on trimmed entries
	impossible         bool // the store should have rejected a mutation
	isTwice, isCounted bool
	// If expected is a whole row, it is as of the mutation with a count.
	isRow bool
	count uint64
}

// compareAll compares one chunk of the keys at a time, and last those between which rows have moved.
func (c *comparison) compareAll(ctx context.Context) error {
	var moved []record
	for chunk := range c.spill.chunks() {
		keys := keyStates{comparison: c, states: map[name]*state{}}
		err := chunk(func(r record) {
			if !c.moved[string(r.key)] {
				keys.take(r)
				return
			}
			r.key, r.value = bytes.Clone(r.key), bytes.Clone(r.value)
			moved = append(moved, r)
		})
		if err := errors.Join(context.Cause(ctx), err); err != nil {
			return err
		}
		keys.check()
	}
	slices.SortFunc(moved, func(a, b record) int { return cmp.Compare(a.count, b.count) })
	keys := keyStates{comparison: c, states: map[name]*state{}}
	for _, r := range moved {
		keys.take(r)
	}
	keys.check()
	return nil
}

// keyStates are those of some keys.
type keyStates struct {
	*comparison
	states map[name]*state
	// deleted is the row that the latest delete has removed, with that one's count.
	deleted state
}

// versionOf returns the one that a table shows at the end.
func (k *keyStates) versionOf(table string) tableVersion {
	if version, exists := k.shown[table]; exists {
		return k.versions[version]
	}
	return tableVersion{isKnown: k.Start == Empty}
}

func (k *keyStates) take(r record) {
	if r.count != 0 {
		r.table = k.versions[r.version].table
	}
	if r.table == "" {
		return
	}
	n, version := name{r.table, string(r.key)}, k.versionOf(r.table)
	s := k.states[n]
	if s == nil {
		s = &state{known: version.isKnown}
		k.states[n] = s
	}
	if r.kind == counted {
		s.takeCounted(r)
		return
	}
	if r.count == 0 {
		s.isTwice, s.actual = s.actual != nil, append([]byte{}, r.value...)
		return
	}
	s.alterUpTo(r.count, version)
	switch {
	case r.op == span.OpDelete:
		k.deleted = *s
		s.expected, s.known = nil, true
	case r.kind == movedRow && k.deleted.count+1 != r.count:
		s.expected, s.known = nil, false
	case r.kind == movedRow:
		s.merge(k.deleted, r.value)
	case r.kind == partialRow:
		s.merge(*s, r.value)
	case r.op == span.OpPut:
		s.expected, s.known, s.isRow = append([]byte{}, r.value...), true, r.kind == wholeRow
	case s.known:
		sum, err := kv.Add(s.expected, r.delta)
		s.expected, s.impossible = sum, s.impossible || err != nil
	}
}

// takeCounted keeps the counts as text, and nil for none. A delete of a row that is not there does nothing.
func (s *state) takeCounted(r record) {
	s.isCounted = true
	side := &s.expected
	if r.count == 0 {
		side = &s.actual
	}
	n, _ := kv.Integer(*side)
	*side = nil
	if n+r.delta > 0 {
		*side = strconv.AppendInt(nil, n+r.delta, 10)
	}
}

// merge does nothing with a row that a copy has not come to yet.
func (s *state) merge(base state, partial []byte) {
	switch {
	case !base.known:
		s.expected, s.known = nil, false
	case base.expected != nil:
		row, err := kv.Merge(base.expected, partial)
		s.expected, s.known, s.isRow, s.impossible = row, true, true, s.impossible || err != nil
	}
}

func (s *state) alterUpTo(count uint64, version tableVersion) {
	first := sort.Search(len(version.alters), func(i int) bool { return version.alters[i].count > s.count })
	for _, alter := range version.alters[first:] {
		if alter.count > count || !s.isRow || s.expected == nil {
			break
		}
		row, err := alter.convert(s.expected)
		s.expected, s.impossible = row, s.impossible || err != nil
	}
	s.count = count
}

func (k *keyStates) check() {
	for n, s := range k.states {
		s.alterUpTo(math.MaxUint64, k.versionOf(n.table))
		if s.isRow {
			s.expected = digest(s.expected)
		}
		k.checkKey(n, s)
	}
}

func (c *comparison) checkKey(n name, s *state) {
	problem := Wrong
	switch {
	case c.Incomparable[n.table] != nil:
		return
	case s.isCounted && !s.known:
		c.Unchecked++
		return
	case s.isTwice && (c.Moves == 0 || c.receiver.Migrates): // a store of changes gets them again after a seek
		problem = Twice
	case s.actual == nil && (s.expected != nil || !s.known): // even an add to an unknown value leaves a key
		problem = Missing
	case !s.known:
		c.Unchecked++
		return
	case s.impossible:
	case s.actual == nil:
		return
	case s.expected == nil:
		problem = Extra
	case bytes.Equal(s.actual, s.expected) && s.isCounted:
		times, _ := kv.Integer(s.actual)
		c.Equal += int(times)
		return
	case bytes.Equal(s.actual, s.expected):
		c.Equal++
		return
	case s.isCounted:
		problem = fmt.Sprintf("is there %s times instead of %s", s.actual, s.expected)
	}
	if s.isCounted {
		n.key = shownOf(n.key)
	}
	c.Different++
	c.Differs(n.table, []byte(n.key), problem)
}
