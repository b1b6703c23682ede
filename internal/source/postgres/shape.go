package postgres

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/row/logical"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// A shape is as much of a table's catalog as it takes to notice a migration that sends no rows.
type shape struct {
	OID uint32 `json:"oid"`
	// Membership is the oid of its row in the publication. Another means that it has been out of it.
	Membership uint32   `json:"membership"`
	Key        []string `json:"key"`
	// KeyIndex is the oid of the index that enforces the key.
	KeyIndex uint32      `json:"key_index,omitempty"`
	Columns  []attribute `json:"columns"`
	// HasTypes is false in a shape from before its columns had NotNull and Native, and its key an index.
	HasTypes bool `json:"has_types,omitempty"`
	// Width is the highest number that a column has had.
	Width int `json:"width"`
	// Leaves are the table itself, or its partitions.
	Leaves []leaf `json:"leaves"`
	// ByLeaf means that the stream has a partition's changes and truncates under that one's own name.
	ByLeaf bool `json:"by_leaf,omitempty"`
	structure
}

type attribute struct {
	Number   int    `json:"number"`
	Name     string `json:"name"`
	Type     uint32 `json:"type"`
	Modifier int32  `json:"modifier"`
	// Version changes with any ALTER of the column.
	Version string `json:"version"`
	// Labels are those of an enum, each after its oid.
	Labels  []string   `json:"labels,omitempty"`
	NotNull bool       `json:"not_null,omitempty"`
	Native  nativeType `json:"native"`
	// Inputs are the numbers of the columns that it is generated from.
	Inputs []int `json:"inputs,omitempty"`
}

type leaf struct {
	OID uint32 `json:"oid"`
	// File changes with a rewrite, a TRUNCATE and a VACUUM FULL.
	File uint32 `json:"file"`
	// Attached names the transactions that tied a partition into the table.
	Attached string `json:"attached,omitempty"`
	// Toast is the oid of the table for its large values, if it has one. Of those three, only a rewrite changes it.
	Toast uint32 `json:"toast,omitempty"`
	// Membership is set for a partition that is published by itself.
	Membership uint32 `json:"membership,omitempty"`
}

// upgraded fills in what the shapes of earlier releases lack. What they could not notice is taken to be as it is now.
func (s shape) upgraded(now *catalogTable) shape {
	if s.HasTypes || now == nil {
		return s
	}
	s.HasTypes, s.KeyIndex, s.Columns = true, now.shape().KeyIndex, slices.Clone(s.Columns)
	for i := range s.Columns {
		old := &s.Columns[i]
		old.Native = nativeType{Base: "text"} // for one that has been dropped or retyped since
		if c, ok := now.column(old.Number); ok && (c.Type == old.Type || isWidening(*old, c.attribute)) {
			old.NotNull = c.NotNull
			old.Native, _ = now.types.native(c.Type)
		}
	}
	return s
}

// allColumns has the generated ones that are not sent too.
func (s shape) allColumns() []attribute {
	columns := slices.Clip(s.Columns)
	for _, c := range s.Unsent {
		columns = append(columns, c.attribute)
	}
	return columns
}

func (s shape) leaf(oid uint32) (leaf, bool) {
	i, ok := slices.BinarySearchFunc(s.Leaves, oid, func(l leaf, oid uint32) int { return cmp.Compare(l.OID, oid) })
	if !ok {
		return leaf{}, false
	}
	return s.Leaves[i], true
}

func (s shape) column(number int) (attribute, bool) {
	i, ok := slices.BinarySearchFunc(s.Columns, number, func(a attribute, number int) int { return a.Number - number })
	if !ok {
		return attribute{}, false
	}
	return s.Columns[i], true
}

func (f *catalogTable) column(number int) (catalogColumn, bool) {
	i, ok := slices.BinarySearchFunc(f.Columns, number, func(c catalogColumn, number int) int { return c.Number - number })
	if !ok {
		return catalogColumn{}, false
	}
	return f.Columns[i], true
}

// numbersOf returns the numbers of some columns, with 0 for one that it lacks.
func (s shape) numbersOf(names ...string) (numbers []int) {
	for _, name := range names {
		number := 0
		if i := slices.IndexFunc(s.Columns, func(a attribute) bool { return a.Name == name }); i >= 0 {
			number = s.Columns[i].Number
		}
		numbers = append(numbers, number)
	}
	return numbers
}

// splitLabel returns the oid and the name of one of an attribute's labels.
func splitLabel(label string) (oid, name string) {
	oid, name, _ = strings.Cut(label, " ")
	return oid, name
}

// schemaOf returns the schema of a table with some columns. Money gets the scale, if there is one.
func schemaOf(table string, columns []attribute, key []string, moneyScale *int) (span.Schema, error) {
	described := &pb.Schema{Table: table, Key: key}
	for _, a := range columns {
		described.Columns = append(described.Columns, a.describe(moneyScale))
		for _, need := range a.Native.Needs {
			isListed := func(t *pb.PostgresType) bool { return t.GetSchema() == need.Schema && t.GetName() == need.Name }
			if slices.ContainsFunc(described.GetPostgresTypes(), isListed) {
				continue
			}
			t := &pb.PostgresType{Schema: need.Schema, Name: need.Name, IsEnum: need.IsEnum, Base: need.Base, BaseModifier: need.Modifier, Extension: need.Extension}
			for i := 0; need.IsEnum && i < len(a.Labels); i++ {
				_, name := splitLabel(a.Labels[i])
				t.Labels = append(t.Labels, name)
			}
			described.PostgresTypes = append(described.PostgresTypes, t)
		}
	}
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(described)
	if err != nil {
		return span.Schema{}, err
	}
	return span.DecodeSchema(encoded)
}

func (a attribute) describe(moneyScale *int) *pb.Column {
	c := &pb.Column{
		Name: a.Name, Id: uint32(a.Number), Required: a.NotNull,
		PostgresType: a.Native.Base, PostgresModifier: *cmp.Or(a.Native.Modifier, &a.Modifier), PostgresDomain: a.Native.Domain,
	}
	if moneyScale != nil && pg.IsMoney(c.GetPostgresType()) {
		c.PostgresModifier = int32(*moneyScale)
	}
	c.LogicalType = logical.FromPostgres(c.GetPostgresType(), c.GetPostgresModifier())
	if a.Native.Enum != 0 && !a.Native.IsArray {
		c.LogicalType = logical.Enum
	}
	return c
}
