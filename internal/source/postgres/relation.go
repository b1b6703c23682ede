package postgres

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// A relation is a table as the stream has last described it.
type relation struct {
	name      pg.Name
	described []describedColumn
	isFull    bool     // it has REPLICA IDENTITY FULL
	leaves    []uint32 // the partitions that were described with it, since it was last resolved
	resolved  bool

	// table is the oid of the table whose rows it holds. If it is a partition of that, partition is its own.
	table, partition uint32
	// order has the place in the table of each of a partition's columns, unless they are in the same order.
	order []int
	// needsWholeRows means that its table has REPLICA IDENTITY FULL, which targets may count on.
	needsWholeRows bool

	// These are set when it is resolved. The mapper is for its rows as they come. Without one, they do not go into the log.
	*mapper
	out   *projection
	state tableState
	// identified means that an old key, when one is sent, is enough to find both the row and its partition.
	identified bool
	required   []int                   // the columns that the schema says are never null
	labels     map[int]map[string]bool // those that it knows, by column
}

type describedColumn struct {
	name       string
	oid        uint32
	modifier   int32
	isIdentity bool
	place      int // in the stream's rows
}

// describe only keeps a description, since the changes that follow may be ones that the log has already.
func (st *stream) describe(body []byte) error {
	var m pglogrepl.RelationMessage
	if err := m.Decode(body); err != nil {
		return err
	}
	text := func(raw string) string {
		decoded, _ := st.replication.charset.Decode([]byte(raw)) // one that is not text matches nothing in the catalog
		return string(decoded)
	}
	// Where a partition's changes come under its table's name, it is described right after that.
	if root := st.described; root != nil && st.names[m.RelationID] == "" {
		root.leaves = append(root.leaves, m.RelationID)
	}
	r := &relation{name: st.LogName(pg.Name{Schema: text(m.Namespace), Table: text(m.RelationName)}), isFull: m.ReplicaIdentity == identityFull[0]}
	for i, c := range m.Columns {
		r.described = append(r.described, describedColumn{text(c.Name), c.DataType, c.TypeModifier, c.Flags&1 != 0, i})
	}
	st.relations[m.RelationID], st.described = r, r
	return nil
}

// relation returns nil for a table whose changes do not go into the log.
func (st *stream) relation(ctx context.Context, oid uint32) (*relation, error) {
	r := st.relations[oid]
	if r == nil {
		return nil, errMalformed
	}
	if !r.resolved {
		if err := st.resolve(ctx, oid, r); err != nil {
			return nil, err
		}
	}
	if r.mapper == nil {
		return nil, nil
	}
	return r, nil
}

func (st *stream) stateByOID(oid uint32, now *catalogTable) (tableState, bool) {
	stored, exists := st.feed.Table(st.names[oid])
	if !exists {
		return tableState{}, false
	}
	t := st.stateOf(st.names[oid], stored, now)
	return t, t.isFollowed()
}

// resolve migrates a table to the shape that its changes now have, or else has it repaired. PostgreSQL describes a
// table or partition again before its first change after any DDL, so this is the migration's place in the stream.
func (st *stream) resolve(ctx context.Context, oid uint32, r *relation) error {
	now, err := st.findTable(ctx, oid, r)
	if err != nil {
		return err
	}
	if t, isFollowed := st.stateByOID(r.table, now); isFollowed {
		if now == nil || !t.isAt(now.name(), now.shape()) {
			st.touched[r.table] = true
		}
		if r.partition != 0 && now != nil {
			r.name, r.needsWholeRows = t.name, now.Identity == identityFull
			r.sortColumns(t.Shape.numbersWith(now))
		}
		if to, why := st.shapeOf(t, r, now); why != "" {
			st.invalidate(t, why)
		} else if err := st.migrate(ctx, st.changes, t, r.name, to, now); err != nil {
			return err
		}
	}
	r.leaves = nil
	return st.prepare(r)
}

// findTable finds the table whose rows a relation holds, and describes it if it is followed. The changes of a partition
// that has since left its table are passed over, since its rows will go.
func (st *stream) findTable(ctx context.Context, oid uint32, r *relation) (now *catalogTable, err error) {
	r.table, r.partition = oid, 0
	if err := st.awaitVisibility(ctx); err != nil {
		return nil, err
	}
	own, isFollowed := st.stateByOID(oid, nil)
	if isFollowed {
		now, err = st.catalog.describeOne(ctx, st.cache, oid)
		if err != nil || now == nil || !now.IsPartition {
			return now, err
		}
		st.invalidate(own, own.unproved(now))
	}
	err = st.catalog.queryJSON(ctx, &r.table, `WITH RECURSIVE above(oid, depth) AS (SELECT $1::oid, 0 UNION ALL
			SELECT inhparent, depth + 1 FROM above JOIN pg_class c USING (oid) JOIN pg_inherits ON inhrelid = c.oid WHERE relispartition)
		SELECT to_json(oid::bigint) FROM above ORDER BY depth DESC LIMIT 1`, int64(oid))
	if err != nil || r.table == oid {
		return nil, err
	}
	r.partition = oid
	if _, isFollowed := st.stateByOID(r.table, nil); !isFollowed {
		return nil, nil
	}
	return st.catalog.describeOne(ctx, st.cache, r.table)
}

// sortColumns puts a partition's columns in the order of its table's.
func (r *relation) sortColumns(numbers map[string]int) {
	slices.SortFunc(r.described, func(a, b describedColumn) int { return numbers[a.name] - numbers[b.name] })
	r.order = make([]int, len(r.described))
	for i, c := range r.described {
		r.order[c.place] = i
	}
	if slices.IsSorted(r.order) {
		r.order = nil
	}
}

// awaitVisibility lets the catalog show the present transaction, which may have altered a table itself. A commit is
// streamed before it is visible, and for long if it waits for a standby. The next survey then notices any doubt.
func (st *stream) awaitVisibility(ctx context.Context) error {
	for began := time.Now(); !st.isVisible && time.Since(began) < time.Second; {
		v, err := st.catalog.visibility(ctx)
		st.isVisible = v.sees(st.transaction)
		if err == nil && !st.isVisible {
			err = retry.Sleep(ctx, time.Millisecond, nil)
		}
		if err != nil {
			return err
		}
	}
	st.isVisible = true
	return nil
}

// shapeOf returns the shape that a description stands for, or why that is in doubt.
func (st *stream) shapeOf(t tableState, r *relation, now *catalogTable) (to shape, why string) {
	if why := t.unproved(now); why != "" {
		return to, why
	}
	if r.name != t.name && (r.name != now.name() || !st.canRename(t, r.name)) {
		return to, fmt.Sprint("it was renamed to ", r.name)
	}
	if now.Kind == "p" && r.partition == 0 && t.Shape.ByLeaf {
		return to, "the publication was changed"
	}
	for _, oid := range r.leaves {
		if now.Kind == "p" && r.partition == 0 && !slices.Contains(now.leafOIDs(), int64(oid)) {
			return to, "a partition was made, written and removed"
		}
	}
	to, ok := t.Shape.between(now, r.described)
	if !ok || !slices.Equal(to.numbersOf(t.Placement.Column), t.Shape.numbersOf(t.Placement.Column)) {
		return to, "it was written while its columns were other than they are now"
	}
	// A partition that has been written must be known, so that it is missed when it goes.
	switch {
	case r.partition != 0:
		return to.withPartitions(now, []uint32{r.partition}), ""
	case now.Kind == "p":
		return to.withPartitions(now, r.leaves), ""
	}
	return to, ""
}

// canRename reports whether a table can keep its rows under a new name.
func (s *session) canRename(t tableState, name pg.Name) bool {
	own, selected := s.OwnName(name)
	p, _ := s.Selects(own)
	_, isTaken := s.feed.Table(name.String())
	return selected && p == t.Placement && !isTaken
}

// prepare gives a relation what its changes need, by its table's state.
func (st *stream) prepare(r *relation) error {
	t, isFollowed := st.stateByOID(r.table, nil)
	r.resolved, r.mapper = true, nil
	if r.partition != 0 {
		if st.partitions[r.table] == nil {
			st.partitions[r.table] = map[uint32]bool{}
		}
		st.partitions[r.table][r.partition] = true
		_, isKnown := t.Shape.leaf(r.partition)
		isFollowed = isFollowed && isKnown
	}
	if !isFollowed {
		return nil
	}
	out, err := t.newProjection(t.Shape.Columns)
	if err != nil {
		return err
	}
	r.state, r.mapper, r.out, r.required, r.labels = t, out.read, out, nil, map[int]map[string]bool{}
	// Under FULL there is always an old row, unless a partition lacks it.
	r.identified = r.Keyed() && !r.isFull
	for i, a := range t.Shape.Columns {
		r.identified = r.identified && (!r.Places(i) || r.described[i].isIdentity)
		if a.NotNull && !slices.Contains(out.unused, i) {
			r.required = append(r.required, i)
		}
		if a.Native.Enum != 0 {
			r.labels[i] = map[string]bool{}
		}
		for j := 0; a.Native.Enum != 0 && j < len(a.Labels); j++ {
			_, name := splitLabel(a.Labels[j])
			r.labels[i][name] = true
		}
	}
	return nil
}

// admit migrates a table so that its schema allows the present change's rows. Neither a change to an enum nor the place of a
// DROP NOT NULL shows in a description.
func (st *stream) admit(ctx context.Context, r *relation) (err error) {
	for err == nil && r.mapper != nil {
		nullable := slices.IndexFunc(r.required, func(i int) bool {
			return st.new.present && st.new.row[i] == nil && !slices.Contains(st.new.unchanged, i)
		})
		column, label := r.unknownLabel(&st.new)
		if column < 0 {
			column, label = r.unknownLabel(&st.old)
		}
		switch {
		case nullable >= 0:
			to := r.state.Shape
			to.Columns = slices.Clone(to.Columns)
			to.Columns[r.required[nullable]].NotNull = false
			t, _ := st.stateByOID(r.table, nil)
			err = st.migrate(ctx, st.changes, t, t.name, to, nil)
		case column >= 0:
			err = st.followLabel(ctx, st.changes, r.state.Shape.Columns[column].Native.Enum, label)
			if err == nil && r.resolved { // the catalog no longer has it
				st.invalidate(r.state, fmt.Sprintf("a label of the enum in column %q was renamed", r.described[column].name))
			}
		default:
			return nil
		}
		err = cmp.Or(err, st.prepare(r))
	}
	return err
}

var arrayElement = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[^{},"]+`)

// unknownLabel returns a column and a label in it that the schema lacks, or -1.
func (r *relation) unknownLabel(t *tuple) (column int, label string) {
	if !t.present {
		return -1, ""
	}
	for i, known := range r.labels {
		switch value := t.row[i]; {
		case value == nil:
		case !r.state.Shape.Columns[i].Native.IsArray:
			if !known[string(value)] {
				return i, string(value)
			}
		default:
			for _, element := range arrayElement.FindAllString(string(value[max(bytes.IndexByte(value, '{'), 0):]), -1) {
				if label := unquoteElement(element); element != "NULL" && !known[label] {
					return i, label
				}
			}
		}
	}
	return -1, ""
}

func unquoteElement(element string) string {
	if !strings.HasPrefix(element, `"`) {
		return element
	}
	return strings.NewReplacer(`\\`, `\`, `\"`, `"`).Replace(element[1 : len(element)-1])
}
