package source

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/pg"
	"github.com/logplayer/logplayer/internal/words"
)

// Facts are what shapes.sql finds about a table.
type facts struct {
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
		Name, Identity string
		Logged         bool
		HasToast       bool `json:"has_toast"`
		HasIdentity    bool `json:"has_identity"`
		BornHere       bool `json:"born_here"`
	}
}

const identityFull = "f"

func (f *facts) name() pg.Name { return pg.Name{Schema: f.Schema, Table: f.Table} }

func (f *facts) has(column string) bool {
	for i := range f.Columns {
		if f.Columns[i].Name == column {
			return true
		}
	}
	return false
}

// unfit tells why a table cannot be copied and followed. The facts are nil if it does not exist.
func (f *facts) unfit(p Placement) error {
	switch {
	case f == nil:
		return errors.New("there is no such table. Names are taken as they are spelled, with their case")
	case f.Kind != "r" && f.Kind != "p":
		return errors.New("it is not a table. List the tables that it is made from")
	case f.IsPartition:
		return errors.New("it is a partition. List its parent")
	case f.unreadable() != nil:
		return f.unreadable()
	case p.Column != "" && !f.has(p.Column):
		return fmt.Errorf("it has no column %q to shard by, or that is a generated one", p.Column)
	case slices.ContainsFunc(f.Key, func(column string) bool { return !f.has(column) }):
		return errors.New("its key has a generated column, which this PostgreSQL does not send. Leave the table out")
	}
	for _, l := range f.Leaves {
		if !l.Logged {
			return fmt.Errorf("%s is unlogged or foreign, so it writes no WAL. Run: ALTER TABLE %[1]s SET LOGGED", l.Name)
		}
	}
	return cmp.Or(f.lacksIdentity(p), f.wrongMoney(f.money.scale))
}

// unreadable tells why the source's user cannot read every row.
func (f *facts) unreadable() error {
	switch {
	case !f.Readable:
		return fmt.Errorf("the source's user may not read it. Run: GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT ON %s TO %[2]s", pg.Quote(f.Schema), f.User, f.name().SQL())
	case f.HasPolicy:
		return fmt.Errorf("row security would hide rows from the copy. Run: ALTER ROLE %s BYPASSRLS", f.User)
	}
	return nil
}

// unlistedChildren tells which tables have rows of this one that the source does not follow.
func (f *facts) unlistedChildren(listed map[pg.Name]bool) error {
	var missing []string
	for _, child := range f.Children {
		if !listed[child] {
			missing = append(missing, child.String())
		}
	}
	if missing == nil {
		return nil
	}
	return fmt.Errorf("it also shows the rows of %s, which the source does not follow. Add each to the source's `tables`, and run: logplayer reload", words.List(missing))
}

// noteUnsent adds the table to a map, if it shows anything that PostgreSQL does not send.
func (f *facts) noteUnsent(name string, unsent map[string]pg.Unsent) {
	u := pg.Unsent{Children: f.Children}
	for _, c := range f.Unsent {
		u.Columns = append(u.Columns, c.Name)
	}
	if u.Columns != nil || u.Children != nil {
		unsent[name] = u
	}
}

// lacksIdentity tells why PostgreSQL would not send enough of an old row.
func (f *facts) lacksIdentity(p Placement) error {
	why := f.needsFull(p)
	if f.HasVirtual && (why != "" || f.anyFull()) {
		return errors.New("it has a virtual generated column, so with REPLICA IDENTITY FULL, PostgreSQL would refuse its updates once it is published. Make the column STORED")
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
	return fmt.Errorf("%s. Run: ALTER TABLE %s REPLICA IDENTITY FULL;", why, strings.Join(lacking, " REPLICA IDENTITY FULL; ALTER TABLE "))
}

// needsFull returns the reason, if there is one.
func (f *facts) needsFull(p Placement) string {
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

func (f *facts) anyFull() bool {
	for _, l := range f.Leaves {
		if l.Identity == identityFull {
			return true
		}
	}
	return false
}

// breaksWrites tells whether PostgreSQL refuses updates and deletes while the table is published.
func (f *facts) breaksWrites() bool {
	for _, l := range f.Leaves {
		if l.Identity != identityFull && !l.HasIdentity {
			return true
		}
	}
	return f.HasVirtual && f.anyFull()
}

// misleads tells whether old rows would pass for whole when they are not.
func (f *facts) misleads(p Placement) bool {
	return f.Identity == identityFull && f.lacksIdentity(p) != nil
}

func (f *facts) shape() shape {
	s := shape{OID: f.OID, Membership: f.Membership, Key: f.Key, Width: f.Width}
	for _, c := range f.Columns {
		s.Columns = append(s.Columns, c.attribute)
	}
	for _, l := range f.Leaves {
		s.Leaves = append(s.Leaves, l.leaf)
	}
	return s
}
