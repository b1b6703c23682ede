package postgres

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/connector"
)

// leafChanges are what has happened to the files that hold a table's rows, since its stored shape.
type leafChanges struct {
	// rewritten means that one has been replaced, and converted that its values may have changed with that.
	rewritten, converted bool
	// removed are the partitions that have left, and stale those with rows that the stream has not brought.
	removed []uint32
	stale   []connector.StalePartition
	// bringsRows means that a partition has come with rows from before it was one, or from before it was published.
	bringsRows bool
	// unproved is why the whole table must be copied, or "".
	unproved string
}

func (s shape) compareLeaves(now *catalogTable) (c leafChanges) {
	stays := map[uint32]bool{}
	for _, l := range now.Leaves {
		if !l.Logged {
			return leafChanges{unproved: l.Name + " is unlogged or foreign"}
		}
		was, isKnown := s.leaf(l.OID)
		if isKnown && now.isPublishedSingly() && l.Membership == 0 {
			return leafChanges{unproved: fmt.Sprintf("the partition %s was taken out of the publication", l.Name)}
		}
		stays[l.OID] = isKnown && was.Attached == l.Attached
		if now.follows(l) {
			c.compareLeaf(s, was, l, now)
		}
	}
	for _, l := range s.Leaves {
		if !stays[l.OID] {
			c.removed = append(c.removed, l.OID)
		}
	}
	// When rows come to belong in a default partition, PostgreSQL does not describe that one's own partitions again.
	hasNestedDefault := slices.ContainsFunc(s.Partitions, func(p partition) bool { return p.Bound == "DEFAULT" && p.Key != nil })
	if !s.ByLeaf || !s.hasPortablePartitions() || !now.hasPortablePartitions() || c.removed != nil && hasNestedDefault {
		c.unproved = c.cause()
	}
	return c
}

// compareLeaf is given the zero leaf for one that is new.
func (c *leafChanges) compareLeaf(s shape, was leaf, l catalogLeaf, now *catalogTable) {
	isNew, rewritten := was.OID == 0, l.File != cmp.Or(was.File, l.OID) // a table's first file has its oid
	converted := rewritten && (l.Toast == 0 || l.Toast != was.Toast)
	c.rewritten, c.converted = c.rewritten || rewritten, c.converted || converted
	var cause string
	switch {
	case now.Kind != "p":
	case isNew && !l.CreatedAsPartition || !isNew && was.Attached != l.Attached:
		cause, isNew = "was attached with the rows that it had", true
	case now.isPublishedSingly() && l.Membership != was.Membership:
		cause = "could be written before it was published"
	case rewritten && !s.ByLeaf:
		cause = "was truncated or rewritten"
	case converted && !l.WasTruncated && !now.isPublishedSingly(): // one that is published by itself cannot be unlogged
		cause = "was rewritten, and may have been written while it was unlogged"
	}
	if cause != "" {
		c.stale = append(c.stale, connector.StalePartition{ID: l.OID, Cause: fmt.Sprintf("the partition %s %s", l.Name, cause), IsNew: isNew})
		c.bringsRows = c.bringsRows || isNew
	}
}

// cause returns "" if the stream has brought all that has happened to the table's rows.
func (c leafChanges) cause() string {
	switch {
	case c.stale != nil:
		return c.stale[0].Cause
	case c.removed != nil:
		return "a partition was detached or dropped with its rows"
	}
	return ""
}

// narrowedWhileStale returns why the copy of a stale partition is not enough, or "". A new partition takes some values
// from the default one beside it. If that is stale, targets may still have rows with those values, which its copy
// would no longer replace.
func (s shape) narrowedWhileStale(next shape, stale []connector.StalePartition) string {
	stale = slices.DeleteFunc(slices.Clone(stale), func(p connector.StalePartition) bool { return p.IsNew })
	if len(stale) == 0 {
		return ""
	}
	known, gainsPartition := map[uint32]partition{}, map[uint32]bool{}
	for _, p := range s.Partitions {
		known[p.OID] = p
	}
	for _, p := range next.Partitions {
		if was := known[p.OID]; was.Parent != p.Parent || was.Bound != p.Bound {
			gainsPartition[p.Parent] = true
		}
	}
	for _, leaf := range stale {
		for p := known[leaf.ID]; p.OID != 0; p = known[p.Parent] {
			if p.Bound == "DEFAULT" && gainsPartition[p.Parent] {
				return leaf.Cause + ", and a new partition has taken some of its values"
			}
		}
	}
	return ""
}

// withPartitions returns the shape with some partitions as the catalog has them, because the stream has come to a change
// of those. Those that have gone go here too, since their rows may now belong in another: in a new one, or in the
// default one, which PostgreSQL then describes again.
func (s shape) withPartitions(now *catalogTable, oids []uint32) shape {
	next, changes := now.shape(), s.compareLeaves(now)
	leaves := slices.DeleteFunc(slices.Clone(s.Leaves), func(l leaf) bool { return slices.Contains(changes.removed, l.OID) })
	for _, oid := range oids {
		l, isFollowed := next.leaf(oid)
		was, isKnown := s.leaf(oid)
		isStale := slices.ContainsFunc(changes.stale, func(p connector.StalePartition) bool { return p.ID == oid })
		if !isFollowed || isKnown && !isStale {
			continue
		}
		if !isKnown && !isStale { // a rewrite is judged once the stream has passed it
			l.File = l.OID
		}
		if !isKnown || was.Attached != l.Attached {
			s.Partitions = next.Partitions
		}
		leaves = append(slices.DeleteFunc(leaves, func(old leaf) bool { return old.OID == oid }), l)
	}
	slices.SortFunc(leaves, func(a, b leaf) int { return cmp.Compare(a.OID, b.OID) })
	s.Leaves, s.Partitions = leaves, withLeaves(s.Partitions, leaves)
	return s
}

// partitionSteps returns the partitions that leave or are stale on the way from one shape to the next.
func (s shape) partitionSteps(to shape, now *catalogTable) (removed []uint32, stale []connector.StalePartition) {
	if now == nil {
		return nil, nil
	}
	changes := s.compareLeaves(now)
	isPending := func(oid uint32) bool {
		was, _ := s.leaf(oid)
		l, _ := to.leaf(oid)
		return was == l
	}
	for _, oid := range changes.removed {
		if !isPending(oid) {
			removed = append(removed, oid)
		}
	}
	for _, p := range changes.stale {
		if !isPending(p.ID) {
			stale = append(stale, p)
		}
	}
	return removed, stale
}
