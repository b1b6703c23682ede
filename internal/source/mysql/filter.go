package mysql

import (
	"slices"
	"strconv"
	"strings"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/choose"
)

// isIn reports whether one of a filter's names stands for a column, by its present name or an earlier one.
func (c column) isIn(names []string) bool {
	return hasName(names, c.Name) || slices.ContainsFunc(c.Former, func(name string) bool { return hasName(names, name) })
}

func (c column) treatment(f choose.Filter) choose.Treatment { return f.Treat(c.isIn) }

// refiltered returns the shape for a table whose filter has changed.
func (s shape) refiltered(earlier, f choose.Filter) shape {
	tested, listed := f.Rewritten(earlier)
	s.Columns = slices.Clone(s.Columns)
	for _, name := range tested {
		if i := s.find(name); i >= 0 && i != s.tested(name) {
			s.Tested = with(s.Tested, strings.ToLower(name), &s.Columns[i].ID)
		}
	}
	for i, c := range s.Columns {
		s.Columns[i].Former = nil
		for _, name := range c.Former {
			if !hasName(listed, name) || s.find(name) < 0 {
				s.Columns[i].Former = append(s.Columns[i].Former, name)
			}
		}
	}
	return s
}

// tested returns the place of the column that a name in `where` stands for, which is the first that it has matched, or -1.
func (s shape) tested(name string) int {
	if i := slices.IndexFunc(s.Columns, func(c column) bool { return c.ID == s.Tested[strings.ToLower(name)] }); i >= 0 {
		return i
	}
	if i := slices.IndexFunc(s.Columns, func(c column) bool { return hasName(c.Former, name) }); i >= 0 {
		return i
	}
	return s.find(name)
}

// treatsAlike reports whether a filter would make the same of old rows in another shape.
func treatsAlike(f choose.Filter, old, next shape) bool {
	for _, c := range next.Columns {
		if i := slices.IndexFunc(old.Columns, func(was column) bool { return was.ID == c.ID }); i >= 0 && old.Columns[i].treatment(f) != c.treatment(f) {
			return false
		}
	}
	return !slices.ContainsFunc(f.WhereColumns(), func(name string) bool {
		was, is := old.tested(name), next.tested(name)
		return was < 0 || is < 0 || old.Columns[was].ID != next.Columns[is].ID
	})
}

// matchedIn returns those of a filter's names that stand for a column of a shape, or did so before.
func matchedIn(s shape, f choose.Filter, before []string) (names []string) {
	for _, name := range f.Names() {
		if slices.Contains(before, name) || s.tested(name) >= 0 {
			names = append(names, name)
		}
	}
	return names
}

// unfiltered returns why a filter cannot be applied to a shape.
func (s shape) unfiltered(f choose.Filter, p connector.Placement) error {
	for _, c := range s.Columns {
		if c.treatment(f) == choose.Sent {
			continue
		}
		if slices.Contains(s.Key, c.Name) || c.Name == p.Column {
			return problem.Errorf("its filters hide column %q, by which its rows are found or placed", c.Name).Fix("Send that column as it is, or leave the table out")
		}
		for _, g := range s.Columns {
			if g.treatment(f) == choose.Sent && f.Only == nil && sqlrow.Mentions(strings.ToLower(g.Expression), strings.ToLower(c.Name)) {
				return problem.Errorf("its filters hide column %q, which the generated column %q may give away", c.Name, g.Name).Fix("Hide that too, or list it in `only`")
			}
		}
	}
	return nil
}

// untraced returns why a hidden column may be in the next shape under a name that the source cannot trace to it.
func untraced(f choose.Filter, old, next shape) error {
	lost := slices.IndexFunc(old.Columns, func(c column) bool { return c.treatment(f) != choose.Sent && next.find(c.Name) < 0 })
	found := slices.IndexFunc(next.Columns, func(c column) bool { return c.treatment(f) == choose.Sent && old.find(c.Name) < 0 })
	if lost < 0 || found < 0 {
		return nil
	}
	return problem.Errorf("its hidden column %q is gone, and the new column %q may have those values", old.Columns[lost].Name, next.Columns[found].Name).
		Fix("Hide that too. If it may leave, take the old name out of the filter")
}

// gained returns a warning about the columns that are sent, and that a table has gained since it was given `omit`.
func (d *tableDetail) gained(f choose.Filter) error {
	var names []string
	for _, c := range d.Shape.Columns {
		if f.Omit != nil && c.ID > d.Reviewed && c.treatment(f) == choose.Sent {
			names = append(names, strconv.Quote(c.Name))
		}
	}
	return choose.Gained(names)
}
