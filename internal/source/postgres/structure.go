package postgres

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/driver/pg"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// A structure is what a PostgreSQL target needs to make a table, besides its schema.
type structure struct {
	// PartitionKey is nil for a plain table. Partitions has each after its parent.
	PartitionKey *partitionKey `json:"partition_key,omitempty"`
	Partitions   []partition   `json:"partitions,omitempty"`
	// Unsent are the generated columns that PostgreSQL leaves out of the stream.
	Unsent []generatedColumn `json:"unsent,omitempty"`
	// Children inherit from the table. Their rows show in it, and are sent under their own names.
	Children []pg.Name `json:"children,omitempty"`
	Parents  []pg.Name `json:"parents,omitempty"`
	// Indexes are the valid ones besides the primary key.
	Indexes []index `json:"indexes,omitempty"`
	// Collations are as in a PostgresTable, but by the columns' numbers.
	Collations map[int]string `json:"collations,omitempty"`
}

// A partitionKey has the numbers of its columns in the whole table, so that it outlasts a rename. An expression is 0.
type partitionKey struct {
	Strategy string `json:"strategy"`
	Columns  []int  `json:"columns"`
}

type partition struct {
	OID    uint32        `json:"oid"`
	Parent uint32        `json:"parent,omitempty"`
	Schema string        `json:"schema"`
	Table  string        `json:"table"`
	Bound  string        `json:"bound"`
	Key    *partitionKey `json:"key,omitempty"`
}

type generatedColumn struct {
	attribute
	// Definition is the oid of its expression, which only a survey reads.
	Definition uint32 `json:"definition"`
	Expression string `json:"expression"`
	IsVirtual  bool   `json:"is_virtual,omitempty"`
	IsPortable bool   `json:"is_portable,omitempty"`
}

type index struct {
	OID  uint32 `json:"oid"`
	Name string `json:"name"`
	// Definition is as in a PostgresIndex. Only a survey reads it.
	Definition   string `json:"definition"`
	IsUnique     bool   `json:"is_unique,omitempty"`
	IsConstraint bool   `json:"is_constraint,omitempty"`
	// Uses are the numbers of its columns, and Extensions those that its operators come from.
	Uses       []int        `json:"uses"`
	Extensions []neededType `json:"extensions,omitempty"`
}

// partitionedBy reports whether any partition key has a column. With 0 it asks for an expression.
func (s structure) partitionedBy(column int) bool {
	has := func(k *partitionKey) bool { return k != nil && slices.Contains(k.Columns, column) }
	return has(s.PartitionKey) || slices.ContainsFunc(s.Partitions, func(p partition) bool { return has(p.Key) })
}

// hasPortablePartitions reports whether a target can tell which rows each partition has.
func (s structure) hasPortablePartitions() bool { return s.PartitionKey != nil && !s.partitionedBy(0) }

// withLeaves returns the partitions that are among some leaves, or above one.
func withLeaves(partitions []partition, leaves []leaf) []partition {
	kept := map[uint32]bool{}
	for _, l := range leaves {
		kept[l.OID] = true
	}
	for _, p := range slices.Backward(partitions) {
		kept[p.Parent] = kept[p.Parent] || kept[p.OID]
	}
	partitions = slices.DeleteFunc(slices.Clone(partitions), func(p partition) bool { return !kept[p.OID] })
	if len(partitions) == 0 {
		return nil
	}
	return partitions
}

var strategies = map[string]string{"l": "LIST", "r": "RANGE", "h": "HASH"}

func (s shape) spell(k *partitionKey) string {
	if k == nil {
		return ""
	}
	var names []string
	for _, number := range k.Columns {
		c, _ := s.column(number)
		names = append(names, pg.Quote(c.Name))
	}
	return strategies[k.Strategy] + " (" + strings.Join(names, ", ") + ")"
}

// Structure implements connector.Structured.
func (d *tableDetail) Structure() []byte {
	s, table := d.Shape, &pb.PostgresTable{Source: d.Source}
	if s.hasPortablePartitions() {
		table.PartitionKey = s.spell(s.PartitionKey)
		for _, p := range s.Partitions {
			name := pg.Name{Schema: p.Schema, Table: p.Table}.String()
			table.Partitions = append(table.Partitions, &pb.PostgresPartition{Id: p.OID, Parent: p.Parent, Name: name, Bound: p.Bound, PartitionKey: s.spell(p.Key)})
		}
	}
	isHidden := func(number int) bool { return slices.Contains(d.Hidden, number) }
	table.Collations = map[string]string{}
	for _, c := range s.allColumns() {
		if collation := s.Collations[c.Number]; collation != "" && !isHidden(c.Number) {
			table.Collations[c.Name] = collation
		}
	}
	for _, x := range s.Indexes {
		if slices.ContainsFunc(x.Uses, isHidden) {
			continue
		}
		described := &pb.PostgresIndex{Id: x.OID, Name: x.Name, Definition: x.Definition, IsUnique: x.IsUnique, IsConstraint: x.IsConstraint}
		for _, e := range x.Extensions {
			described.Extensions = append(described.Extensions, &pb.PostgresType{Schema: e.Schema, Extension: e.Extension})
		}
		table.Indexes = append(table.Indexes, described)
	}
	for _, c := range s.Unsent {
		if isHidden(c.Number) {
			continue
		}
		table.Generated = append(table.Generated, &pb.PostgresGenerated{Column: c.describe(nil), Expression: c.Expression, IsVirtual: c.IsVirtual, Version: c.Definition})
	}
	for _, name := range s.Parents {
		table.Parents = append(table.Parents, name.String())
	}
	for _, name := range s.Children {
		table.Children = append(table.Children, name.String())
	}
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(table) // its text has come through JSON, and so is UTF-8
	return encoded
}

// addExpressions reads those of a table's generated columns and indexes. That takes a lock, for which it hardly waits.
func (c *catalog) addExpressions(ctx context.Context, cache *tableCache, t *catalogTable) error {
	if (t.Unsent == nil || t.Unsent[0].Expression != "") && (t.Indexes == nil || t.Indexes[0].Definition != "") {
		return nil
	}
	var expressions map[uint32]string
	err := c.queryJSON(ctx, &expressions, `SELECT json_object_agg(oid, expression) FROM set_config('lock_timeout', '50ms', true) limited, LATERAL (
		SELECT oid, pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = $1::oid AND limited <> ''
		UNION ALL SELECT indexrelid, `+pg.IndexDefinitionSQL+` FROM pg_index WHERE indrelid = $1::oid AND limited <> '') found (oid, expression)`, int64(t.OID))
	if err != nil {
		return err
	}
	for i := range t.Unsent {
		t.Unsent[i].Expression = expressions[t.Unsent[i].Definition]
	}
	for i := range t.Indexes {
		t.Indexes[i].Definition = expressions[t.Indexes[i].OID]
	}
	cached := *t
	cache.put(&cached)
	return nil
}
