package postgres

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// A catalogTable is what shapes.sql finds about a table.
type catalogTable struct {
	OID           uint32
	Schema, Table string
	Kind          string
	IsPartition   bool `json:"is_partition"`
	Identity      string
	Readable      bool
	Owned         bool
	Owner         string // quoted, and empty for a superuser
	User          string // the source's, quoted
	HasPolicy     bool   `json:"has_policy"`
	HasVirtual    bool   `json:"has_virtual"`
	Rows          uint64
	Width         int
	LastDropped   int `json:"last_dropped"`
	Membership    uint32
	Key           []string
	Columns       []struct {
		attribute
		Toastable bool
		// Filled means that it was added with a default, which rows that were there now show.
		Filled bool
	}
	// Unsent are the generated columns that PostgreSQL leaves out of the stream.
	Unsent []attribute
	// Children inherit from the table. Their rows show in it, and are sent under their own names.
	Children []pg.Name
	money    moneyFacts
	Leaves   []struct {
		leaf
		Name, Identity     string
		Logged             bool
		HasToast           bool `json:"has_toast"`
		HasIdentity        bool `json:"has_identity"`
		CreatedAsPartition bool `json:"created_as_partition"`
	}
}

const identityFull = "f"

func (f *catalogTable) name() pg.Name { return pg.Name{Schema: f.Schema, Table: f.Table} }

func (f *catalogTable) has(column string) bool {
	for i := range f.Columns {
		if f.Columns[i].Name == column {
			return true
		}
	}
	return false
}

// unfit returns why a table cannot be copied and followed. The receiver is nil for one that does not exist.
func (f *catalogTable) unfit(p connector.Placement) error {
	switch {
	case f == nil:
		return problem.Errorf("there is no such table").Fix("Names are taken as they are spelled, with their case")
	case f.Kind != "r" && f.Kind != "p":
		return problem.Errorf("it is not a table").Fix("List the tables that it is made from")
	case f.IsPartition:
		return problem.Errorf("it is a partition").Fix("List its parent")
	case f.unreadable() != nil:
		return f.unreadable()
	case p.Column != "" && !f.has(p.Column):
		return fmt.Errorf("it has no column %q to shard by, or that is a generated one", p.Column)
	case slices.ContainsFunc(f.Key, func(column string) bool { return !f.has(column) }):
		return problem.Errorf("its key has a generated column, which this PostgreSQL does not send").Fix("Leave the table out")
	}
	for _, l := range f.Leaves {
		if !l.Logged {
			return problem.Errorf("%s is unlogged or foreign, so it writes no WAL", l.Name).Fix("Run: ALTER TABLE %s SET LOGGED", l.Name)
		}
	}
	return cmp.Or(f.lacksIdentity(p), f.wrongMoney(f.money.scale))
}

// unreadable returns why the source's user cannot read every row.
func (f *catalogTable) unreadable() error {
	switch {
	case !f.Readable:
		return problem.Errorf("the source's user may not read it").
			Fix("Run: GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT ON %s TO %[2]s", pg.Quote(f.Schema), f.User, f.name().SQL())
	case f.HasPolicy:
		return problem.Errorf("row security would hide rows from the copy").Fix("Run: ALTER ROLE %s BYPASSRLS", f.User)
	}
	return nil
}

// unlistedChildren tells which tables have rows of this one that the source does not follow.
func (f *catalogTable) unlistedChildren(listed map[pg.Name]bool) error {
	var missing []string
	for _, child := range f.Children {
		if !listed[child] {
			missing = append(missing, child.String())
		}
	}
	if missing == nil {
		return nil
	}
	return problem.Errorf("it also shows the rows of %s, which the source does not follow", words.List(missing)).
		Fix("Add each to the source's `tables`, and run: logplayer reload")
}

// unsent returns what the table shows that PostgreSQL does not send, or nil.
func (f *catalogTable) unsent() *connector.Unsent {
	if f.Unsent == nil && f.Children == nil {
		return nil
	}
	u := &connector.Unsent{Remedy: "Leave the table out of that target, or make the column STORED on PostgreSQL 18 or later"}
	for _, c := range f.Unsent {
		u.Columns = append(u.Columns, c.Name)
	}
	for _, child := range f.Children {
		u.Children = append(u.Children, child.String())
	}
	return u
}

// lacksIdentity returns why PostgreSQL would not send enough of an old row.
func (f *catalogTable) lacksIdentity(p connector.Placement) error {
	why := f.needsFull(p)
	if f.HasVirtual && (why != "" || f.anyFull()) {
		return problem.Errorf("it has a virtual generated column, so with REPLICA IDENTITY FULL, PostgreSQL would refuse its updates once it is published").
			Fix("Make the column STORED")
	}
	var lacking []string
	if f.Identity != identityFull && f.Kind == "p" {
		lacking = append(lacking, f.name().SQL())
	}
	for _, l := range f.Leaves {
		if l.Identity != identityFull {
			lacking = append(lacking, l.Name)
		}
	}
	if why == "" || lacking == nil {
		return nil
	}
	return problem.Errorf("%s", why).
		Fix("Run: ALTER TABLE %s REPLICA IDENTITY FULL;", strings.Join(lacking, " REPLICA IDENTITY FULL; ALTER TABLE "))
}

// needsFull returns the reason, if there is one.
func (f *catalogTable) needsFull(p connector.Placement) string {
	switch {
	case f.Key == nil:
		return "it has no primary key that can be a replica identity"
	case f.Identity == "n" || f.breaksWrites():
		return "it has no replica identity"
	case p.Column != "" && !slices.Contains(f.Key, p.Column):
		return fmt.Sprintf("it is sharded by %q, which is not in its key", p.Column)
	}
	hasToast := false
	for _, l := range f.Leaves {
		// PostgreSQL labels an old row by the parent's identity, and fills it by the partition's.
		if l.Identity != f.Identity && l.Identity != identityFull {
			return "its partitions have another replica identity than it has"
		}
		hasToast = hasToast || l.HasToast
	}
	for _, c := range f.Columns {
		if hasToast && c.Toastable && !slices.Contains(f.Key, c.Name) {
			return fmt.Sprintf("column %q can hold a large value, which an update that leaves it alone would not send", c.Name)
		}
	}
	return ""
}

func (f *catalogTable) anyFull() bool {
	for _, l := range f.Leaves {
		if l.Identity == identityFull {
			return true
		}
	}
	return false
}

// breaksWrites reports whether PostgreSQL refuses updates and deletes while the table is published.
func (f *catalogTable) breaksWrites() bool {
	for _, l := range f.Leaves {
		if l.Identity != identityFull && !l.HasIdentity {
			return true
		}
	}
	return f.HasVirtual && f.anyFull()
}

// sendsPartialOldRows reports whether the stream would label old rows as whole although a partition sends only their keys.
func (f *catalogTable) sendsPartialOldRows(p connector.Placement) bool {
	return f.Identity == identityFull && f.lacksIdentity(p) != nil
}

func (f *catalogTable) shape() shape {
	s := shape{OID: f.OID, Membership: f.Membership, Key: f.Key, Width: f.Width}
	for _, c := range f.Columns {
		s.Columns = append(s.Columns, c.attribute)
	}
	for _, l := range f.Leaves {
		s.Leaves = append(s.Leaves, l.leaf)
	}
	return s
}
