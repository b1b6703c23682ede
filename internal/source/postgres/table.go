package postgres

import (
	"cmp"
	"fmt"
	"slices"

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
	Signature     string
	KeyParts      []keyPart `json:"key_parts"`
	Columns       []catalogColumn
	structure
	// Publication is the oid of the source's, if that has the right options.
	Publication uint32
	ByLeaf      bool `json:"by_leaf"`
	Leaves      []catalogLeaf
	types       types
	// Its Children and Parents have their names in the log, and these the database's own.
	logName     pg.Name
	ownChildren []pg.Name
	moneyScale  *int // nil if it cannot be told, or has not been asked for
}

type catalogLeaf struct {
	leaf
	Name, Identity     string
	Logged             bool
	HasIdentity        bool `json:"has_identity"`
	CreatedAsPartition bool `json:"created_as_partition"`
	// WasTruncated means that its file was made by a TRUNCATE. It may be false although it was.
	WasTruncated bool `json:"was_truncated"`
}

// A keyPart is a column of the key, with the oid of the key's index and the schema of that one's operators.
type keyPart struct {
	Name, Operators string
	Index           uint32
}

type catalogColumn struct {
	attribute
	Toastable bool
	// Missing has the value that rows which were there show in a column that was added with a default. Partitions
	// may disagree.
	Missing []string
}

const identityFull = "f"

func (f *catalogTable) key() (names []string) {
	for _, part := range f.KeyParts {
		names = append(names, part.Name)
	}
	return names
}

// children and allAttributes may be called on nil.
func (f *catalogTable) children() []pg.Name {
	if f == nil {
		return nil
	}
	return f.ownChildren
}

func (f *catalogTable) allAttributes() (all []*attribute) {
	for i := 0; f != nil && i < len(f.Columns); i++ {
		all = append(all, &f.Columns[i].attribute)
	}
	for i := 0; f != nil && i < len(f.Unsent); i++ {
		all = append(all, &f.Unsent[i].attribute)
	}
	return all
}

// name is the table's in the log, and ownName that in the database.
func (f *catalogTable) name() pg.Name    { return f.logName }
func (f *catalogTable) ownName() pg.Name { return pg.Name{Schema: f.Schema, Table: f.Table} }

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
		return problem.Errorf("there is no such table").Fix("Names are taken as they are spelled, with their case. If it is gone for good, take it out of the source's `tables`")
	case f.Kind != "r" && f.Kind != "p":
		return problem.Errorf("it is not a table").Fix("List the tables that it is made from")
	case f.IsPartition:
		return problem.Errorf("it is a partition").Fix("List its parent")
	case max(len(f.logName.Schema), len(f.logName.Table)) > pg.MaxName:
		return problem.Errorf("its name in the log would have a part of more than %d bytes", pg.MaxName).Fix("List %v with a shorter `as`", f.ownName())
	case f.unreadable() != nil:
		return f.unreadable()
	case p.Column != "" && !f.has(p.Column):
		return fmt.Errorf("it has no column %q to shard by, or that is a generated one", p.Column)
	case slices.ContainsFunc(f.key(), func(column string) bool { return !f.has(column) }):
		return problem.Errorf("its key has a generated column, which this PostgreSQL does not send").Fix("Leave the table out")
	}
	for _, l := range f.Leaves {
		if !l.Logged {
			return problem.Errorf("%s is unlogged or foreign, so it writes no WAL", l.Name).Fix("Leave the table out, or have it rewritten. Run: ALTER TABLE %s SET LOGGED", l.Name)
		}
	}
	return cmp.Or(f.lacksIdentity(p), f.wrongMoney(f.moneyScale))
}

// unreadable returns why the source's user cannot read every row.
func (f *catalogTable) unreadable() error {
	switch {
	case !f.Readable:
		return fixedBy(problem.Errorf("the source's user may not read it"),
			"GRANT USAGE ON SCHEMA "+pg.Quote(f.Schema)+" TO "+f.User, "GRANT SELECT ON "+f.ownName().SQL()+" TO "+f.User)
	case f.HasPolicy:
		return fixedBy(problem.Errorf("row security would hide rows from the copy"), "ALTER ROLE "+f.User+" BYPASSRLS")
	}
	return nil
}

// unlistedChildren tells which tables have rows of this one that the source does not follow.
func (f *catalogTable) unlistedChildren(found map[string]foundTable) error {
	var missing []string
	for _, child := range f.Children {
		if found[child.String()].catalogTable == nil {
			missing = append(missing, child.String())
		}
	}
	if missing == nil {
		return nil
	}
	return problem.Errorf("it also shows the rows of %s, which the source does not follow", words.List(missing)).
		Fix("Stop leaving those out in the source's `tables`, and run: logplayer reload")
}

// unsent returns what the table shows that PostgreSQL does not send, less the columns with some numbers, or nil.
func (f *catalogTable) unsent(hidden []int) *connector.Unsent {
	if f.Unsent == nil && f.Children == nil {
		return nil
	}
	u := &connector.Unsent{Remedy: "Leave the table out of that target, or make the column STORED on PostgreSQL 18 or later"}
	for _, c := range f.Unsent {
		if slices.Contains(hidden, c.Number) {
			continue
		}
		u.Columns = append(u.Columns, c.Name)
		if c.IsPortable {
			u.Portable = append(u.Portable, c.Name)
		}
	}
	for _, child := range f.Children {
		u.Children = append(u.Children, child.String())
	}
	return u
}

// lacksIdentity returns why PostgreSQL would not send enough of an old row.
func (f *catalogTable) lacksIdentity(p connector.Placement) error { return f.lacksFull(f.needsFull(p)) }

// lacksWholeRows returns why an update would leave out a large value that a target needs. It asks needs only if one can.
func (f *catalogTable) lacksWholeRows(needs func() string) error {
	hasToast := false
	for _, l := range f.Leaves {
		hasToast = hasToast || l.Toast != 0 && l.Identity != identityFull
	}
	i := slices.IndexFunc(f.Columns, func(c catalogColumn) bool { return c.Toastable && !slices.Contains(f.key(), c.Name) })
	if !hasToast || i < 0 {
		return nil
	}
	if why := needs(); why != "" {
		return f.lacksFull(fmt.Sprintf("column %q can hold a large value, which an update that leaves it alone would not send, and %s", f.Columns[i].Name, why))
	}
	return nil
}

// lacksFull returns a reason for REPLICA IDENTITY FULL, which may be "", as a problem with the statements to run.
func (f *catalogTable) lacksFull(why string) error {
	if f.HasVirtual && (why != "" || f.anyFull()) {
		return problem.Errorf("it has a virtual generated column, so with REPLICA IDENTITY FULL, PostgreSQL would refuse its updates once it is published").
			Fix("Make the column STORED")
	}
	var lacking []string
	if f.Identity != identityFull && f.Kind == "p" {
		lacking = append(lacking, f.ownName().SQL())
	}
	for _, l := range f.Leaves {
		if l.Identity != identityFull {
			lacking = append(lacking, l.Name)
		}
	}
	if why == "" || lacking == nil {
		return nil
	}
	for i, table := range lacking {
		lacking[i] = "ALTER TABLE " + table + " REPLICA IDENTITY FULL"
	}
	return fixedBy(problem.Errorf("%s", why), lacking...)
}

// needsFull returns the reason, if there is one.
func (f *catalogTable) needsFull(p connector.Placement) string {
	switch {
	case f.KeyParts == nil:
		return "it has no primary key that can be a replica identity"
	case f.Identity == "n" || f.breaksWrites():
		return "it has no replica identity"
	case p.Column != "" && !slices.Contains(f.key(), p.Column):
		return fmt.Sprintf("it is sharded by %q, which is not in its key", p.Column)
	}
	for _, l := range f.Leaves {
		// PostgreSQL labels an old row by the parent's identity, and fills it by the partition's.
		if l.Identity != f.Identity && l.Identity != identityFull {
			return "its partitions have another replica identity than it has"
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
		if l.Identity != identityFull && !l.HasIdentity && f.follows(l) {
			return true
		}
	}
	return f.HasVirtual && f.anyFull()
}

// sendsPartialOldRows reports whether the stream would label old rows as whole although a partition sends only their keys.
func (f *catalogTable) sendsPartialOldRows(p connector.Placement) bool {
	return !f.ByLeaf && f.Identity == identityFull && f.lacksIdentity(p) != nil
}

// needsPublishingSingly reports whether each partition must be published by itself. A new partition of a table with no
// key has no replica identity, so PostgreSQL would refuse its updates if it were published through the table.
func (f *catalogTable) needsPublishingSingly() bool { return f.Kind == "p" && f.KeyParts == nil }

func (f *catalogTable) isPublishedSingly() bool {
	return f.needsPublishingSingly() && f.Membership == 0
}

// follows reports whether the stream has a leaf's changes, if it has the table's.
func (f *catalogTable) follows(l catalogLeaf) bool {
	return !f.isPublishedSingly() || l.Membership != 0
}

// membership changes whenever the table has been out of the publication, and is 0 while it is.
func (f *catalogTable) membership() uint32 {
	if f.isPublishedSingly() {
		return f.Publication
	}
	return f.Membership
}

func (f *catalogTable) shape() shape {
	s := shape{OID: f.OID, Membership: f.membership(), Key: f.key(), Width: f.Width, HasTypes: true, ByLeaf: f.ByLeaf && f.Kind == "p", structure: f.structure}
	if f.KeyParts != nil {
		s.KeyIndex = f.KeyParts[0].Index
	}
	for _, c := range f.Columns {
		s.Columns = append(s.Columns, c.attribute)
	}
	for _, l := range f.Leaves {
		if !f.isPublishedSingly() {
			l.Membership = 0
		}
		if f.follows(l) {
			s.Leaves = append(s.Leaves, l.leaf)
		}
	}
	s.Partitions = withLeaves(s.Partitions, s.Leaves)
	return s
}

// only names the table's own rows, and not those of tables that inherit from it.
func (f *catalogTable) only() string {
	if f.Kind == "p" {
		return f.ownName().SQL()
	}
	return "ONLY " + f.ownName().SQL()
}

func (f *catalogTable) leafOIDs() []int64 {
	oids := []int64{}
	for _, l := range f.Leaves {
		oids = append(oids, int64(l.OID))
	}
	return oids
}
