package postgres

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/logplayer/logplayer/internal/connector/choose"
	"github.com/logplayer/logplayer/span"
)

// This file decides what the catalog proves. The catalog may be far ahead of the stream, and shows only where several
// migrations have ended. It proves that no stored value has changed as long as the table's file is the same. A column
// is the same for as long as its number is.

// unproved returns why the catalog does not tell exactly what has happened to a table since its stored shape, or "".
func (t tableState) unproved(now *catalogTable) string {
	switch {
	case now == nil:
		return "it was dropped"
	case now.IsPartition:
		return "it became a partition"
	case now.breaksWrites():
		return "it lost its replica identity, so it is taken out of the publication to keep its updates working"
	case now.membership() != t.Shape.Membership || t.Shape.ByLeaf && !now.ByLeaf:
		return "it was taken out of the publication, or the publication was changed"
	case now.sendsPartialOldRows(t.Placement):
		return "a partition lacks REPLICA IDENTITY FULL, so its old rows arrive in part"
	}
	next := now.shape()
	leaves := t.Shape.compareLeaves(now)
	why := cmp.Or(leaves.unproved, t.Shape.narrowedWhileStale(next, slices.Concat(t.StalePartitions, leaves.stale)), t.compareColumns(now, leaves), t.compareFiltered(next))
	switch {
	case why != "":
		return why
	case next.KeyIndex != t.Shape.KeyIndex || !slices.Equal(next.numbersOf(next.Key...), t.Shape.numbersOf(t.Shape.Key...)):
		return "its key was changed, or dropped and made again"
	case !slices.Equal(next.numbersOf(t.Placement.Column), t.Shape.numbersOf(t.Placement.Column)):
		return "the column that it is sharded by was dropped or renamed"
	}
	return ""
}

func (t tableState) compareColumns(now *catalogTable, leaves leafChanges) string {
	numbers := map[string]int{}
	for _, old := range t.Shape.Columns {
		numbers[old.Name] = old.Number
	}
	for _, c := range now.Columns {
		// The stream's descriptions have only names, so each must mean one column.
		if number, used := numbers[c.Name]; used && number != c.Number {
			return fmt.Sprintf("the name %q has passed from one column to another", c.Name)
		}
		why := t.Shape.compareAdded(now, c, leaves)
		if old, known := t.Shape.column(c.Number); known {
			why = t.compareKept(old, c.attribute, leaves.converted)
		}
		if why != "" {
			return why
		}
	}
	return ""
}

func (s shape) compareAdded(now *catalogTable, c catalogColumn, leaves leafChanges) string {
	switch {
	case c.Number <= s.Width:
		return fmt.Sprintf("column %q is no longer generated", c.Name)
	case leaves.rewritten: // which also erases the value that old rows were given
		return fmt.Sprintf("column %q was added, and the table rewritten", c.Name)
	case leaves.removed != nil || leaves.bringsRows:
		return fmt.Sprintf("column %q was added, and a partition came or went", c.Name)
	case len(c.Missing) > 1:
		return fmt.Sprintf("column %q was added with another default in each partition", c.Name)
	case now.LastDropped > s.Width:
		return fmt.Sprintf("column %q may have the name of one that came and went unseen", c.Name)
	}
	// The last columns may have been renamed to this before they were dropped, and would look just like it. So may any
	// column of a partition, since that has an order of its own.
	for _, old := range slices.Backward(s.Columns) {
		_, stays := now.column(old.Number)
		if stays && now.Kind != "p" {
			break
		}
		if !stays && old.Type == c.Type {
			return fmt.Sprintf("column %q has taken the place of %q", c.Name, old.Name)
		}
	}
	return ""
}

func (t tableState) compareKept(old, c attribute, rewritten bool) string {
	switch {
	case old.Version != c.Version && rewritten:
		return fmt.Sprintf("column %q was altered, and the table rewritten", c.Name)
	case (old.Type != c.Type || old.Modifier != c.Modifier) && !isWidening(old, c):
		return fmt.Sprintf("the type of column %q was changed", c.Name)
	case old.Native.Inside != c.Native.Inside:
		return fmt.Sprintf("the definition of the type of column %q was changed", c.Name)
	}
	relabels, ambiguous := compareLabels(old, c)
	if ambiguous || relabels != nil && !t.canRelabel(old) {
		return fmt.Sprintf("a label of the enum in column %q was renamed", c.Name)
	}
	return ""
}

// canRelabel reports whether a store can rename a label in a column by replacing whole values, with no row moving.
func (t tableState) canRelabel(c attribute) bool {
	return !c.Native.IsArray && !slices.Contains(t.Shape.Key, c.Name) && t.Placement.Column != c.Name && !t.Shape.partitionedBy(c.Number) &&
		t.treatment(c) != choose.Hashed && !slices.Contains(t.tested(), c.Number)
}

// isWidening reports whether a change of type that has needed no rewrite has left the text of each value as it was.
func isWidening(old, c attribute) bool {
	isText := func(a attribute) bool { return a.Type == pgtype.TextOID || a.Type == pgtype.VarcharOID }
	return old.Type == c.Type || isText(old) && isText(c)
}

// compareLabels returns those that were renamed. It is ambiguous if a name has passed from one to another.
func compareLabels(old, c attribute) (relabels []span.Relabel, ambiguous bool) {
	if slices.Equal(old.Labels, c.Labels) {
		return nil, false
	}
	names, oids := map[string]string{}, map[string]string{}
	for _, label := range old.Labels {
		oid, name := splitLabel(label)
		names[oid], oids[name] = name, oid
	}
	for _, label := range c.Labels {
		oid, name := splitLabel(label)
		if other, used := oids[name]; used && other != oid {
			return nil, true
		}
		if was, known := names[oid]; known && was != name {
			relabels = append(relabels, span.Relabel{Column: c.Name, From: was, To: name})
		}
	}
	return relabels, false
}

// numbersWith returns the number of the column that has each name, now or in the shape.
func (s shape) numbersWith(now *catalogTable) map[string]int {
	numbers := map[string]int{}
	for _, a := range s.Columns {
		numbers[a.Name] = a.Number
	}
	for _, c := range now.Columns {
		numbers[c.Name] = c.Number
	}
	return numbers
}

// between returns the shape that a description in the stream stands for, on the way from the stored one to the
// catalog's. It reports false if there is none. All between those two must be proved.
func (s shape) between(now *catalogTable, described []describedColumn) (next shape, ok bool) {
	numbers := s.numbersWith(now)
	next = s
	next.Columns, next.Unsent, next.Indexes = nil, nil, nil
	for _, x := range s.Indexes { // one that has gone may have refused the rows that follow
		if slices.ContainsFunc(now.Indexes, func(other index) bool { return other.OID == x.OID }) {
			next.Indexes = append(next.Indexes, x)
		}
	}
	for _, c := range s.Unsent { // one that has gone may have used a column that has
		if i := slices.IndexFunc(now.Unsent, func(other generatedColumn) bool { return other.Definition == c.Definition }); i >= 0 {
			c.NotNull = c.NotNull && c.Version == now.Unsent[i].Version // its values are not sent, so nothing shows a null
			next.Unsent = append(next.Unsent, c)
		}
	}
	for i, d := range described {
		a, known := s.column(numbers[d.name])
		c, stays := now.column(numbers[d.name])
		if !known { // it is never null so far only if its old rows are not
			a, next.Width = c.attribute, c.Number
			a.NotNull = a.NotNull && c.Missing != nil
		}
		if stays && d.oid == c.Type && (d.oid != a.Type || d.modifier != a.Modifier) && d.modifier == c.Modifier {
			a.Type, a.Modifier, a.Native = c.Type, c.Modifier, c.Native
		}
		a.Name = d.name
		if a.Number == 0 || i > 0 && a.Number <= next.Columns[i-1].Number || d.oid != a.Type || d.modifier != a.Modifier {
			return next, false
		}
		next.Columns = append(next.Columns, a)
	}
	for _, c := range now.Columns {
		if _, has := next.column(c.Number); !has && c.Number <= next.Width {
			return next, false
		}
	}
	next.Key = nil
	for _, number := range s.numbersOf(s.Key...) {
		a, _ := next.column(number)
		next.Key = append(next.Key, a.Name)
	}
	return next, true
}
