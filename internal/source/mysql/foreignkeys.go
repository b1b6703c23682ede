package mysql

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
)

// An action is what a foreign key does to a row whose parent is deleted, or gets another key.
type action uint8

const (
	noAction action = iota
	cascade
	setNull
)

type foreignKey struct {
	parent              sqlrow.Name
	columns, referenced []string
	onDelete, onUpdate  action
}

// A cause is a change to another table that may cascade to one of the log's, directly or through others. It is stored, since
// the catalog may be far ahead of the stream.
type cause struct {
	Database string `json:"database"`
	Table    string `json:"table"`
	// OnUpdate is for updates of the Columns.
	Columns  []string `json:"columns"`
	OnDelete bool     `json:"on_delete,omitempty"`
	OnUpdate bool     `json:"on_update,omitempty"`
}

func (c cause) parent() sqlrow.Name { return sqlrow.Name{Schema: c.Database, Table: c.Table} }

// isWithin reports whether all changes that it stands for are another's too, or were while their columns had other names.
func (c cause) isWithin(other cause) bool {
	return c.parent() == other.parent() && len(c.Columns) == len(other.Columns) && (!c.OnDelete || other.OnDelete) && (!c.OnUpdate || other.OnUpdate)
}

// causesOf returns all that may cascade to a table.
func (c *catalog) causesOf(own sqlrow.Name) (causes []cause) {
	// visit adds what may delete a table's rows, if that is wanted, or change some of their columns.
	var visit func(own sqlrow.Name, wantsDeletes bool, isWanted func(column string) bool)
	visit = func(own sqlrow.Name, wantsDeletes bool, isWanted func(string) bool) {
		for i := 0; c.described[own] != nil && i < len(c.described[own].foreignKeys); i++ {
			key := c.described[own].foreignKeys[i]
			touches := slices.ContainsFunc(key.columns, isWanted)
			found := cause{
				Database: key.parent.Schema, Table: key.parent.Table, Columns: key.referenced,
				OnDelete: key.onDelete == cascade && wantsDeletes || key.onDelete == setNull && touches, OnUpdate: key.onUpdate != noAction && touches,
			}
			if (found.OnDelete || found.OnUpdate) && !slices.ContainsFunc(causes, func(other cause) bool { return reflect.DeepEqual(other, found) }) {
				causes = append(causes, found)
				visit(key.parent, found.OnDelete, func(column string) bool { return found.OnUpdate && hasName(key.referenced, column) })
			}
		}
	}
	visit(own, true, func(string) bool { return true })
	return causes
}

// unseenCause returns why more may cascade to a table than its causes have, or nil.
func (c *catalog) unseenCause(causes []cause) error {
	for _, one := range causes {
		if t := c.described[one.parent()]; t != nil && t.shape.Columns == nil {
			return fmt.Errorf("%v cascades to it, and the source cannot tell what cascades to that: %w", one.parent(), t.unfit)
		}
	}
	return nil
}

// A graph has the tables that take part in cascades to the log's. It never changes.
type graph struct {
	tables map[sqlrow.Name]graphTable
	// children has the foreign keys that refer to each table.
	children map[sqlrow.Name][]reference
	// causes has those that it explains, by the names of the log's tables.
	causes map[string][]cause
}

// explains reports whether following the graph finds all that a cause does to its table. It may not if the table could
// not be described when the graph was made, or was not there yet.
func (g *graph) explains(d dependent) bool {
	return g != nil && slices.ContainsFunc(g.causes[d.table], d.isWithin)
}

type graphTable struct {
	shape       shape
	foreignKeys []foreignKey
	isUnfit     bool
}

type reference struct {
	child sqlrow.Name
	foreignKey
}

// graph returns nil if nothing cascades.
func (c *catalog) graph() *graph {
	g := &graph{tables: map[sqlrow.Name]graphTable{}, children: map[sqlrow.Name][]reference{}, causes: map[string][]cause{}}
	for _, own := range slices.SortedFunc(maps.Keys(c.described), func(a, b sqlrow.Name) int { return strings.Compare(a.String(), b.String()) }) {
		for i := 0; c.described[own] != nil && i < len(c.described[own].foreignKeys); i++ {
			key := c.described[own].foreignKeys[i]
			g.children[key.parent] = append(g.children[key.parent], reference{own, key})
			for _, name := range []sqlrow.Name{own, key.parent} {
				g.tables[name] = graphTable{isUnfit: true}
				if t := c.described[name]; t != nil && t.unfit == nil {
					g.tables[name] = graphTable{shape: t.shape, foreignKeys: t.foreignKeys}
				}
			}
		}
	}
	if len(g.tables) == 0 {
		return nil
	}
	for name, own := range c.tables {
		if causes := c.causesOf(own); causes != nil {
			g.causes[name] = causes
		}
	}
	return g
}
