package postgres

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/driver/pg"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// A table here has its source's partitions wherever it is partitioned by the same key. They are matched by their bounds,
// since a name may be taken. In any other table, the rows of a source's partition are found by its constraint.

// A node is a table, or a partition of one.
type node struct {
	name     pg.Name
	parent   *node
	key      string           // as in a PostgresTable
	children map[string]*node // by their bounds
}

func (t *transaction) readTree(root pg.Name) (*node, error) {
	rows, err := query(t.ctx, t.conn, `SELECT c.oid, parentrelid::oid, nspname, relname, pg_get_expr(relpartbound, 0), (
			SELECT CASE partstrat WHEN 'l' THEN 'LIST' WHEN 'r' THEN 'RANGE' ELSE 'HASH' END
				|| ' (' || string_agg('"' || replace(coalesce(attname, ''), '"', '""') || '"', ', ' ORDER BY place) || ')'
			FROM pg_partitioned_table, unnest(partattrs::int2[]) WITH ORDINALITY k(number, place) LEFT JOIN pg_attribute ON attrelid = c.oid AND attnum = number
			WHERE partrelid = c.oid GROUP BY partstrat)
		FROM pg_partition_tree($1::regclass) JOIN pg_class c ON c.oid = relid JOIN pg_namespace n ON n.oid = relnamespace ORDER BY level`, root.SQL())
	top, byOID := &node{name: root}, map[string]*node{}
	for i, row := range rows {
		n := &node{pg.Name{Schema: string(row[2]), Table: string(row[3])}, byOID[string(row[1])], string(row[5]), map[string]*node{}}
		byOID[string(row[0])] = n
		if i == 0 {
			top = n
		} else {
			n.parent.children[string(row[4])] = n
		}
	}
	return top, err
}

const defaultBound = "DEFAULT"

// A match pairs a source's partitions with a table's, by the source's ids. The table itself has the id 0.
type match struct {
	source map[uint32]*pb.PostgresPartition
	nodes  map[uint32]*node
	counts map[uint32]int // of each one's partitions at the source
}

func matchPartitions(top *node, s *pb.PostgresTable) match {
	m := match{map[uint32]*pb.PostgresPartition{0: {PartitionKey: s.GetPartitionKey()}}, map[uint32]*node{0: top}, map[uint32]int{}}
	for _, p := range s.GetPartitions() {
		m.source[p.GetId()] = p
		m.counts[p.GetParent()]++
		if parent := m.parentOf(p); parent != nil {
			m.nodes[p.GetId()] = parent.children[p.GetBound()]
		}
	}
	return m
}

// parentOf returns where a partition belongs, or nil if the table is partitioned in another way.
func (m match) parentOf(p *pb.PostgresPartition) *node {
	if parent := m.nodes[p.GetParent()]; parent != nil && parent.key == m.source[p.GetParent()].GetPartitionKey() {
		return parent
	}
	return nil
}

// exact returns the node that has the rows of a partition and no others, or nil. A default one has those only if its
// siblings are the source's too.
func (m match) exact(id uint32) *node {
	for p := m.source[id]; m.nodes[id] != nil && p.GetId() != 0; p = m.source[p.GetParent()] {
		if p.GetBound() == defaultBound && !m.hasSameSiblings(p) {
			return nil
		}
	}
	return m.nodes[id]
}

func (m match) hasSameSiblings(p *pb.PostgresPartition) bool {
	for id, other := range m.source {
		if other.GetParent() == p.GetParent() && m.nodes[id] == nil {
			return false
		}
	}
	return len(m.nodes[p.GetParent()].children) == m.counts[p.GetParent()]
}

// clearLivePartitions empties or removes the partitions that a definition names.
func (t *transaction) clearLivePartitions(tab *table, to definition) error {
	kind, err := kindOf(t.ctx, t.conn, tab.name)
	if kind == "" {
		return err
	}
	if _, err := t.lockLive(tab, kind); err != nil {
		return err
	}
	if err := cmp.Or(t.claim(tab), t.send()); err != nil {
		return err
	}
	return t.clearPartitions(tab.name, to)
}

func (t *transaction) clearPartitions(name pg.Name, to definition) error {
	top, err := t.readTree(name)
	if err != nil {
		return err
	}
	m := matchPartitions(top, to.structure)
	var removed []*node // last, since they bound the rows of a default partition
	for _, id := range to.Partitions {
		switch n := m.exact(id); {
		case n == nil:
			err = t.withCondition(name, m, id, func(condition string) error {
				_, err := query(t.ctx, t.conn, "DELETE FROM "+only(name, top.key != "")+" WHERE "+condition)
				return err
			})
		case to.Kind == span.RemovePartitions:
			removed = append(removed, n)
		default:
			err = t.truncateAll([]string{n.name.SQL()})
		}
		if err != nil {
			return err
		}
	}
	return t.removePartitions(removed)
}

// removePartitions sets them aside, or drops those of a copy.
func (t *transaction) removePartitions(nodes []*node) (err error) {
	for _, n := range nodes {
		if strings.HasPrefix(n.name.Table, pg.CopyPrefix) {
			err = run(t.ctx, t.conn, "DROP TABLE "+n.name.SQL())
		} else {
			err = cmp.Or(run(t.ctx, t.conn, "ALTER TABLE "+n.parent.name.SQL()+" DETACH PARTITION "+n.name.SQL()), t.moveAside(n.name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// withCondition calls f with the condition that the rows of a source's partition meet. If the table lacks that partition,
// it makes an empty one for the time being, so that the server works the condition out.
func (t *transaction) withCondition(name pg.Name, m match, id uint32, f func(condition string) error) (err error) {
	n, scratch := m.exact(id), pg.Name{Schema: ownSchema, Table: t.copyNames(name)[0].Table + "_bounds"}
	if n == nil {
		n, err = t.makeScratchPartition(scratch, name, m, id)
		if err != nil {
			return err
		}
	}
	condition, err := queryValue(t.ctx, t.conn, "SELECT coalesce(pg_get_partition_constraintdef($1::regclass), 'true')", n.name.SQL())
	if err == nil {
		err = f(condition)
	}
	if err != nil {
		return err
	}
	return run(t.ctx, t.conn, "DROP TABLE IF EXISTS "+scratch.SQL())
}

// makeScratchPartition makes one partition of a table that is like another, with only the others that bound its rows.
func (t *transaction) makeScratchPartition(scratch, like pg.Name, m match, id uint32) (*node, error) {
	if m.source[id] == nil {
		return nil, reject(like, "its alter names the partition %d, and does not describe it", id)
	}
	needed := &pb.PostgresTable{PartitionKey: m.source[0].GetPartitionKey()}
	for p := m.source[id]; p.GetId() != 0; p = m.source[p.GetParent()] {
		for _, other := range m.source {
			if other == p || p.GetBound() == defaultBound && other.GetId() != 0 && other.GetParent() == p.GetParent() {
				needed.Partitions = slices.Insert(needed.Partitions, 0, other)
			}
		}
	}
	_, err := query(t.ctx, t.conn, fmt.Sprintf("CREATE TABLE %s (LIKE %s) PARTITION BY %s", scratch.SQL(), like.SQL(), needed.GetPartitionKey()))
	if err == nil {
		m, err = t.makePartitions(scratch, needed)
	}
	if err == nil && m.nodes[id] == nil {
		return nil, reject(like, "the bounds of its source's partition %s do not fit its columns here. Reseed the target", m.source[id].GetName())
	}
	return m.nodes[id], err
}

// dropPartitions removes those that the source had and no longer has. It comes before any column is renamed.
func (r *reshaping) dropPartitions() error {
	if len(r.recorded.structure.GetPartitions()) == 0 {
		return nil
	}
	top, err := r.readTree(r.tab.name)
	if err != nil {
		return err
	}
	paths := map[string]bool{"": true}
	for _, path := range boundPaths(r.structure) {
		paths[path] = true
	}
	m, had := matchPartitions(top, r.recorded.structure), boundPaths(r.recorded.structure)
	var removed []*node
	for _, p := range r.recorded.structure.GetPartitions() {
		if n := m.exact(p.GetId()); n != nil && !paths[had[p.GetId()]] && paths[had[p.GetParent()]] {
			removed = append(removed, n)
		}
	}
	return r.removePartitions(removed)
}

// boundPaths returns the bounds that lead to each partition, and whether it has partitions of its own.
func boundPaths(s *pb.PostgresTable) map[uint32]string {
	paths := map[uint32]string{}
	for _, p := range s.GetPartitions() {
		strategy, _, _ := strings.Cut(p.GetPartitionKey(), " ")
		paths[p.GetId()] = paths[p.GetParent()] + "\x00" + p.GetBound() + strategy
	}
	return paths
}

func (r *reshaping) addPartitions() error {
	if !r.tab.partitioned || r.structure.GetPartitionKey() == "" {
		return nil
	}
	m, err := r.makePartitions(r.tab.name, r.structure)
	if err != nil {
		return err
	}
	return cmp.Or(r.namePartitions(m, r.recorded.structure), r.exec("SELECT")) // so that the table is described again
}

// makePartitions gives a table those that it lacks, under names for the time being. One that the user's own are in the
// way of is left out.
func (t *transaction) makePartitions(name pg.Name, s *pb.PostgresTable) (match, error) {
	top, err := t.readTree(name)
	m := matchPartitions(top, s)
	prefix := t.copyNames(name)[0].Table
	for _, p := range s.GetPartitions() {
		parent := m.parentOf(p)
		if err != nil || parent == nil || m.nodes[p.GetId()] != nil {
			continue
		}
		n := &node{parent: parent, key: p.GetPartitionKey(), children: map[string]*node{}}
		n.name, err = t.freeName(pg.Name{Schema: name.Schema, Table: prefix}, fmt.Sprint("_", p.GetId()))
		var made bool
		if err == nil {
			made, err = t.makePartition(n, p.GetBound())
		}
		if made {
			m.nodes[p.GetId()], parent.children[p.GetBound()] = n, n
		}
	}
	return m, err
}

// makePartition takes the partition's rows out of the default one, which may have some during a repair.
func (t *transaction) makePartition(n *node, bound string) (made bool, err error) {
	create := fmt.Sprintf("CREATE TABLE %s PARTITION OF %s %s", n.name.SQL(), n.parent.name.SQL(), bound)
	if n.key != "" {
		create += " PARTITION BY " + n.key
	}
	made, err = t.try(create)
	fallback := n.parent.children[defaultBound]
	if made || err != nil || fallback == nil {
		return made, err
	}
	parent := "ALTER TABLE " + n.parent.name.SQL()
	err = run(t.ctx, t.conn, parent+" DETACH PARTITION "+fallback.name.SQL())
	if err == nil {
		made, err = t.try(create)
	}
	if made {
		err = t.takeRows(n, fallback)
	}
	if err != nil {
		return false, err
	}
	return made, run(t.ctx, t.conn, parent+" ATTACH PARTITION "+fallback.name.SQL()+" DEFAULT")
}

// takeRows moves the rows that belong in a new partition. One with partitions of its own has no room for them yet, and
// gets them from the copy that is under way.
func (t *transaction) takeRows(to, from *node) error {
	rows, err := query(t.ctx, t.conn, `SELECT pg_get_partition_constraintdef($1::regclass), string_agg(quote_ident(attname), ', ')
		FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''`, to.name.SQL())
	if err != nil {
		return err
	}
	statement := fmt.Sprintf("DELETE FROM %s WHERE %s", from.name.SQL(), rows[0][0])
	if to.key == "" {
		statement = fmt.Sprintf("WITH moved AS (%s RETURNING *) INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %[3]s FROM moved", statement, to.name.SQL(), rows[0][1])
	}
	return run(t.ctx, t.conn, statement)
}
