package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/choose"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// A step is what a table's next name and shape mean for targets.
type step struct {
	connector.Migration
	next tableState
}

// stepTo works out a step that the catalog has proved. Only a step that adds columns or changes partitions needs the catalog's table.
func (t tableState) stepTo(name pg.Name, to shape, now *catalogTable) (s step, err error) {
	s.next = t.at(name, to)
	s.Table = t.name.String()
	s.Before, err = t.schema()
	if err == nil {
		s.Schema, err = s.next.schema()
	}
	if err != nil {
		return s, err
	}
	s.Removed, s.Stale = t.Shape.partitionSteps(to, now)
	if name != t.name {
		s.ChangesRows = fmt.Sprintf("it was renamed from %v", t.name)
	}
	defaults, added := make(pg.Row, len(to.Columns)), []int(nil)
	for i, c := range to.Columns {
		old, known := t.Shape.column(c.Number)
		if s.next.treatment(c) == choose.Omitted {
			continue
		}
		if !known {
			added = append(added, i)
			if inCatalog, _ := now.column(c.Number); inCatalog.Missing != nil {
				defaults[i] = []byte(inCatalog.Missing[0])
			}
			s.ChangesRows = cmp.Or(s.ChangesRows, t.effectOfAdding(c.Name, defaults[i] != nil))
			continue
		}
		relabels, _ := compareLabels(old, c)
		s.Relabels = append(s.Relabels, relabels...)
		s.ChangesRows = cmp.Or(s.ChangesRows, effectOfChanging(old, c, relabels != nil))
	}
	for _, old := range t.Shape.Columns {
		if c, _ := to.column(old.Number); c.Name != old.Name && !slices.Contains(t.Retired, old.Name) {
			s.next.Retired = append(slices.Clip(s.next.Retired), old.Name)
		}
	}
	s.Detail = new(s.next.tableDetail)
	if added == nil {
		return s, nil
	}
	p, err := s.next.newProjection(to.Columns)
	if err != nil {
		return s, err
	}
	p.read.convertMoney(defaults)
	s.Defaults = p.Encoder.AppendColumns(nil, p.apply(defaults), p.placesOf(added))
	return s, nil
}

func (t tableState) effectOfAdding(column string, hasDefault bool) string {
	switch {
	case hasDefault:
		return fmt.Sprintf("column %q was added with a default", column)
	case slices.Contains(t.Retired, column) || slices.Contains(t.Retired, ""): // by which an earlier release meant any
		return fmt.Sprintf("column %q was dropped and added again", column)
	}
	return ""
}

func effectOfChanging(old, c attribute, relabelled bool) string {
	switch {
	case old.Name != c.Name:
		return fmt.Sprintf("column %q was renamed to %q", old.Name, c.Name)
	case relabelled:
		return fmt.Sprintf("a label of the enum in column %q was renamed", c.Name)
	case old.describe(nil).GetLogicalType() != c.describe(nil).GetLogicalType():
		return fmt.Sprintf("the type of column %q was changed", c.Name)
	}
	return ""
}

// isAt reports whether a table's stored state has a name and a shape.
func (t tableState) isAt(name pg.Name, s shape) bool {
	return t.Schema != 0 && t.name == name && reflect.DeepEqual(t.Shape, s)
}

// The methods below need the feed's turn.

// migrate takes a table to a name and a shape that the catalog has proved.
func (s *session) migrate(ctx context.Context, before uint64, t tableState, name pg.Name, to shape, now *catalogTable) error {
	if t.isAt(name, to) {
		return nil
	}
	if t.Schema == 0 && t.Diverged != "" { // an earlier release left it so
		s.invalidate(t, t.Diverged)
		return nil
	}
	step, err := t.stepTo(name, to, now)
	if err == nil {
		err = s.feed.AddSchemas(step.Before, step.Schema)
	}
	if err == nil {
		err = s.feed.Migrate(ctx, before, step.Migration)
	} else if step.Schema.ID() == 0 || errors.Is(err, connector.ErrNoRoomForSchemas) {
		s.invalidate(t, fmt.Sprint("it was altered, and ", err))
		return nil
	}
	s.follow(t.Shape.OID, name.String())
	return err
}

func (s *session) invalidate(t tableState, cause string) {
	s.feed.Invalidate(t.name.String(), cause)
	s.follow(t.Shape.OID, t.name.String())
}

// follow has the stream look afresh at a table whose state has changed. With "" for a name it has none.
func (s *session) follow(oid uint32, name string) {
	s.names[oid] = name
	if name == "" {
		delete(s.names, oid)
	}
	for _, described := range append(slices.Collect(maps.Keys(s.partitions[oid])), oid) {
		if r := s.relations[described]; r != nil {
			r.resolved = false
		}
	}
	delete(s.partitions, oid)
	s.touched[oid] = true
}

// followLabel gives every table that uses an enum one label as the catalog has it. They must all get it at once, since
// a target renames it for them all.
func (s *session) followLabel(ctx context.Context, before uint64, enum uint32, label string) error {
	known, err := s.catalog.types(ctx, s.cache, []uint32{enum})
	if err != nil {
		return err
	}
	labels := known[enum].Labels
	i := slices.IndexFunc(labels, func(l string) bool { _, name := splitLabel(l); return name == label })
	if i < 0 {
		return nil
	}
	states := s.feed.TableStates()
	for _, name := range slices.Sorted(maps.Keys(states)) {
		t := s.stateOf(name, states[name], nil)
		to, why := t.withLabel(enum, labels, i)
		if why != "" && t.isFollowed() {
			s.invalidate(t, why)
		} else if t.isFollowed() && t.Shape.HasTypes && err == nil {
			err = s.migrate(ctx, before, t, t.name, to, nil)
		}
	}
	return err
}

// withLabel returns a table's shape with one of an enum's present labels, or why a store could not take that.
func (t tableState) withLabel(enum uint32, labels []string, i int) (to shape, why string) {
	to = t.Shape
	to.Columns = slices.Clone(to.Columns)
	for n, old := range t.Shape.Columns {
		if old.Native.Enum != enum {
			continue
		}
		byOID := map[string]string{}
		for _, label := range append(slices.Clip(old.Labels), labels[i]) {
			oid, _ := splitLabel(label)
			byOID[oid] = label
		}
		c := &to.Columns[n]
		c.Labels = nil
		for _, label := range labels {
			if oid, _ := splitLabel(label); byOID[oid] != "" {
				c.Labels = append(c.Labels, byOID[oid])
			}
		}
		why = cmp.Or(why, t.compareKept(old, *c, false))
	}
	return to, why
}
