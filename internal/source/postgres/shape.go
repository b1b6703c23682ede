package postgres

import (
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/driver/pg"
)

// A shape is as much of a table's catalog as it takes to notice a migration that sends no rows.
type shape struct {
	OID uint32 `json:"oid"`
	// Membership is the oid of its row in the publication. Another means that it has been out of it.
	Membership uint32      `json:"membership"`
	Key        []string    `json:"key"`
	Columns    []attribute `json:"columns"`
	// Width is the highest number that a column has had.
	Width int `json:"width"`
	// Leaves are the table itself, or its partitions.
	Leaves []leaf `json:"leaves"`
}

type attribute struct {
	Number   int    `json:"number"`
	Name     string `json:"name"`
	Type     uint32 `json:"type"`
	Modifier int32  `json:"modifier"`
	// Version changes with any ALTER of the column.
	Version string `json:"version"`
	// Labels are those of an enum, each after its oid.
	Labels []string `json:"labels,omitempty"`
}

type leaf struct {
	OID uint32 `json:"oid"`
	// File changes with a rewrite, a TRUNCATE and a VACUUM FULL.
	File uint32 `json:"file"`
	// Attached names the transactions that tied a partition into the table.
	Attached string `json:"attached,omitempty"`
}

// unseen stands for a column that came and went between two surveys.
const unseen = ""

// follow returns the state as of the present catalog, which is nil if the table is gone.
func (p tableState) follow(name pg.Name, now *catalogTable) tableState {
	if p.Diverged == "" {
		p.Diverged = p.migration(name, now)
	}
	if p.Diverged != "" {
		return p
	}
	present := map[string]bool{}
	for _, c := range now.Columns {
		present[c.Name] = true
	}
	for _, old := range p.Shape.Columns {
		if !present[old.Name] {
			p.Retired = append(slices.Clip(p.Retired), old.Name)
		}
	}
	if now.LastDropped > p.Shape.Width {
		p.Retired = append(slices.Clip(p.Retired), unseen)
	}
	p.Shape = now.shape()
	return p
}

// migration returns a change since the stored shape that the stream does not show, or "".
func (p tableState) migration(name pg.Name, now *catalogTable) string {
	switch {
	case now == nil:
		return "it was dropped"
	case now.name() != name:
		return "it was renamed to " + now.name().String()
	case now.breaksWrites():
		return "it lost its replica identity, so it is taken out of the publication to keep its updates working"
	case now.Membership != p.Shape.Membership:
		return "it was taken out of the publication, or the publication was changed"
	case now.sendsPartialOldRows(p.Placement):
		return "a partition lacks REPLICA IDENTITY FULL, so its old rows arrive in part"
	}
	if err := now.wrongMoney(p.MoneyScale); err != nil {
		return err.Error()
	}
	rewritten, why := p.partitions(now)
	if why == "" {
		why = p.columns(now, rewritten)
	}
	if why == "" && !slices.Equal(now.Key, p.Shape.Key) {
		why = "its key was changed"
	}
	if why == "" && p.Placement.Column != "" && !now.has(p.Placement.Column) {
		why = "the column that it is sharded by was dropped"
	}
	return why
}

func (p tableState) partitions(now *catalogTable) (rewritten bool, why string) {
	files := map[uint32]leaf{}
	for _, l := range p.Shape.Leaves {
		files[l.OID] = l
	}
	for _, l := range now.Leaves {
		was, known := files[l.OID]
		if !known && !l.CreatedAsPartition || known && was.Attached != l.Attached {
			return false, fmt.Sprintf("the partition %s was attached with the rows that it had", l.Name)
		} else if !l.Logged {
			return false, l.Name + " is unlogged or foreign"
		}
		rewritten = rewritten || known && was.File != l.File
		delete(files, l.OID)
	}
	if len(files) > 0 {
		return false, "a partition was detached or dropped with its rows"
	}
	return rewritten, ""
}

func (p tableState) columns(now *catalogTable, rewritten bool) string {
	for _, c := range now.Columns {
		i, known := slices.BinarySearchFunc(p.Shape.Columns, c.Number, func(a attribute, number int) int { return a.Number - number })
		if !known {
			if c.Filled || rewritten {
				return fmt.Sprintf("column %q was added with a default", c.Name)
			}
			if slices.Contains(p.Retired, c.Name) || slices.ContainsFunc(p.Shape.Columns, func(a attribute) bool { return a.Name == c.Name }) {
				return fmt.Sprintf("column %q was dropped and added again", c.Name)
			}
			if now.LastDropped > p.Shape.Width || slices.Contains(p.Retired, unseen) {
				return fmt.Sprintf("column %q may have the name of one that came and went unseen, whose values targets still have", c.Name)
			}
			continue
		}
		switch old := p.Shape.Columns[i]; {
		case old.Name != c.Name:
			return fmt.Sprintf("column %q was renamed to %q", old.Name, c.Name)
		case old.Type != c.Type || old.Modifier != c.Modifier:
			return fmt.Sprintf("the type of column %q was changed", c.Name)
		case old.Version != c.Version && rewritten:
			return fmt.Sprintf("column %q was altered, and the table rewritten", c.Name)
		case !slices.Equal(old.Labels, c.Labels) && slices.ContainsFunc(old.Labels, func(label string) bool { return !slices.Contains(c.Labels, label) }):
			return fmt.Sprintf("a label of the enum in column %q was renamed", c.Name)
		}
	}
	return ""
}
